"""Objectives of the form `risk + penalty_weight * penalty`."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from feedlight import modules
from feedlight.data.environments import assign_given_environments
from tests.modules.helpers import compute_risk, create_network, fit_with_sgd, take_sgd_step
from tests.support.helpers import (
    SyntheticDataModule,
    create_trainer,
)


@pytest.mark.parametrize(("warmup", "weight"), [(0, 7), (5, 1)])
def test_vrex_adds_risk_variance(objective_arguments, warmup, weight):
    logits, batch, _ = objective_arguments
    risks = [compute_risk(logits, batch, batch.environment == index) for index in range(3)]
    loss = modules.VREx(7, warmup).objective(*objective_arguments)["loss"].item()
    assert loss == pytest.approx(np.mean(risks) + weight * np.var(risks))


def test_rescale_divides_loss_after_warmup(objective_arguments):
    for warmup, divisor in [(0, 7), (5, 1)]:
        unscaled = modules.VREx(7, warmup).objective(*objective_arguments)["loss"]
        rescaled = modules.VREx(7, warmup, after_warmup="rescale").objective(*objective_arguments)[
            "loss"
        ]
        assert rescaled.item() == pytest.approx(unscaled.item() / divisor)


def test_irm_penalty_matches_finite_differences(objective_arguments):
    logits, batch, _ = objective_arguments
    risks, gradients = [], []
    for rows in (batch.environment == index for index in range(3)):
        risks.append(compute_risk(logits, batch, rows))
        gradients.append(
            (compute_risk(logits * 1.001, batch, rows) - compute_risk(logits * 0.999, batch, rows))
            * 500
        )
    expected = np.mean(risks) + 7 * np.mean(np.square(gradients))
    assert modules.IRM(7).objective(*objective_arguments)["loss"].item() == pytest.approx(
        expected, rel=1e-5
    )


def test_optimizer_state_resets_after_warmup():
    data = SyntheticDataModule(batch_size=50)
    assign_given_environments(data)
    trainer = create_trainer(max_steps=8)
    trainer.fit(modules.VREx(penalty_warmup_steps=5), data)
    assert {int(state["step"]) for state in trainer.optimizers[0].state.values()} == {3}


def test_l2_is_added_to_loss_without_cell_balancing():
    network = create_network()
    model = modules.VREx(0, balance_cells=False, l2=0.05, network=copy.deepcopy(network))
    (batch,) = fit_with_sgd(model, SyntheticDataModule(batch_size=600))
    assert sorted(batch.sample_index.tolist()) == list(range(600))
    losses = F.cross_entropy(network(batch.inputs), batch.target, reduction="none")
    risk = sum(losses[batch.environment == index].mean() for index in (0, 1)) / 2
    take_sgd_step(
        network, risk + 0.05 * nn.utils.parameters_to_vector(network.parameters()).norm() ** 2
    )
    torch.testing.assert_close(model.network.state_dict(), network.state_dict())
