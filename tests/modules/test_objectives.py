"""Objectives compared with independent implementations."""

import copy
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import log_softmax, softmax

from feedlight import modules
from feedlight.data import Batch
from feedlight.data.environments import assign_given_environments
from feedlight.groups import Groups
from tests.modules.helpers import compute_risk, create_network, fit_with_sgd, take_sgd_step
from tests.support.helpers import (
    SyntheticDataModule,
    create_trainer,
)


def test_erm_ignores_environments(objective_arguments):
    assert modules.ERM().objective(*objective_arguments)["loss"].item() == pytest.approx(
        compute_risk(*objective_arguments[:2], ...)
    )


def test_balanced_erm_samples_groups_equally():
    options = {"first_class_fraction": 0.8}
    labels = torch.cat(
        [
            batch.target
            for batch in fit_with_sgd(modules.ClassBalancedERM(), SyntheticDataModule(**options))
        ]
    )
    assert labels.bincount().tolist() == [300, 300]
    batches = fit_with_sgd(modules.GroupBalancedERM(), SyntheticDataModule(**options))
    assert (
        torch.cat([2 * batch.environment + batch.target for batch in batches]).bincount().tolist()
        == [150] * 4
    )


def test_spectral_decoupling_adds_mean_squared_logit():
    logits, target = torch.randn(30, 3), torch.randint(3, (30,))
    batch = Batch(torch.empty(0), target, torch.arange(30), torch.zeros_like(target))
    terms = modules.SpectralDecoupling(0.3).objective(logits, batch, Groups(batch.environment, 1))
    z = logits.numpy()
    expected = -log_softmax(z, 1)[range(30), target].mean() + 0.3 * np.mean(z**2)
    assert terms["loss"].item() == pytest.approx(expected)


def test_group_dro_matches_exponentiated_gradient(objective_arguments):
    logits, batch, environments = objective_arguments
    cells = [(batch.environment == e) & (batch.target == y) for e in range(3) for y in range(2)]
    model, weights = modules.GroupDRO(step_size=0.5), np.ones(6)
    for scale in (1, -2, 3):
        risks = np.array([compute_risk(scale * logits, batch, rows) for rows in cells])
        weights *= np.exp(0.5 * risks)
        weights /= weights.sum()
        loss = model.objective(scale * logits, batch, environments)["loss"].item()
        assert loss == pytest.approx(weights @ risks)


def test_group_dro_size_adjustment_upweights_small_cells():
    network = create_network()
    model = modules.GroupDRO(0.5, size_adjustment=2, network=copy.deepcopy(network))
    (batch,) = fit_with_sgd(model, limit_train_batches=1)
    cells = model.partition.cells()
    losses = F.cross_entropy(network(batch.inputs), batch.target, reduction="none")
    scores = [
        losses[cells[batch.sample_index] == cell].mean().item()
        + 2 / np.sqrt(int((cells == cell).sum()))
        for cell in range(4)
    ]
    assert model.group_log_weights.exp().tolist() == pytest.approx(
        softmax(0.5 * np.array(scores)), 1e-4
    )


@pytest.mark.parametrize("attribute_source", ["prediction", "environment"])
def test_logit_adjustment_adds_log_prior_of_inferred_attribute(
    objective_arguments, attribute_source
):
    data, model = SyntheticDataModule(size=200), modules.LogitAdjustment()
    assign_given_environments(data)
    train = data.splits["train"]
    attributes = train.given_environments
    if attribute_source == "prediction":
        attributes = train.attributes
        train.partition.assign((attributes != train.labels).long(), 2, torch.rand(200), attributes)
    create_trainer(max_steps=1).fit(model, data)

    logits, batch, losses = objective_arguments[0], train[range(60)], []
    for row, label, value in zip(logits.tolist(), batch.target, attributes[:60], strict=True):
        counts = [int(((attributes == value) & (train.labels == y)).sum()) + 1 for y in (0, 1)]
        odds = [count * math.exp(logit) for count, logit in zip(counts, row, strict=True)]
        losses.append(-math.log(odds[label] / sum(odds)))
    loss = model.objective(logits, batch, Groups(batch.environment, 3))["loss"].item()
    assert loss == pytest.approx(np.mean(losses))


def test_fish_matches_inner_loop_on_copy():
    network = create_network()
    model = modules.Fish(0.3, network=copy.deepcopy(network))
    batches = fit_with_sgd(model)
    for pair in zip(batches[::2], batches[1::2], strict=True):
        assert sorted(batch.environment.unique().item() for batch in pair) == [0, 1]
        inner = copy.deepcopy(network)
        for batch in pair:
            take_sgd_step(inner, F.cross_entropy(inner(batch.inputs), batch.target))
        for outer, updated in zip(network.parameters(), inner.parameters(), strict=True):
            outer.data += 0.3 * (updated.data - outer.data)
    torch.testing.assert_close(model.network.state_dict(), network.state_dict())


def test_lff_matches_manual_loop():
    main = create_network()
    biased, model = copy.deepcopy(main), modules.LfF(0.6, 0.7, network=copy.deepcopy(main))
    batches = fit_with_sgd(model, SyntheticDataModule(batch_size=600), max_epochs=1, lr=0.5)
    averages = torch.zeros(2, 600)
    for x, y, indices, _ in batches:
        losses = [F.cross_entropy(network(x), y, reduction="none") for network in (biased, main)]
        averages[:, indices] = 0.7 * averages[:, indices] + 0.3 * torch.stack(losses).detach()
        normalized = averages[:, indices]
        for label in (0, 1):
            normalized[:, y == label] /= normalized[:, y == label].amax(1, keepdim=True)
        take_sgd_step(main, (normalized[0] / normalized.sum(0) * losses[1]).mean(), 0.5)
        take_sgd_step(biased, ((1 - (-losses[0]).exp() ** 0.6) / 0.6).mean(), 0.5)
    torch.testing.assert_close(model.average_losses.T, averages)
    torch.testing.assert_close(model.network.state_dict(), main.state_dict())
    torch.testing.assert_close(model.biased.state_dict(), biased.state_dict())


def test_lff_weights_samples_by_relative_difficulty():
    model = modules.LfF(decay=0.5)
    model.average_losses = torch.tensor([[4.0, 1.0], [1.0, 3.0]])
    model.class_maxima = torch.tensor([[5.0, 2.0], [1e-8, 1e-8]])
    batch = Batch(torch.empty(0), torch.tensor([0]), torch.tensor([0]), torch.tensor([0]))
    terms = model.objective(torch.zeros(2, 1, 2), batch, Groups(batch.environment, 1))
    biased, main = (4 + np.log(2)) / 2 / 5, (1 + np.log(2)) / 2 / 2
    assert terms["weighted_risk"].item() == pytest.approx(biased / (biased + main) * np.log(2))


@pytest.mark.parametrize("repeats", [None, 1, 30])
def test_jtt_upsamples_errors_by_repeats(repeats):
    model = modules.JTT(repeats)
    environments = torch.cat(
        [batch.environment for batch in fit_with_sgd(model, SyntheticDataModule(3000))]
    )
    error_count = int(model.partition.environments.sum())
    repeated_count = error_count * (repeats or round((3000 - error_count) / error_count))
    assert environments.float().mean() == pytest.approx(
        repeated_count / (repeated_count + 3000 - error_count), abs=0.02
    )
