"""The discovery rules other than FEED, alone and combined with the objectives."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

from examples.own_project import Model, make_data
from feedlight.callbacks import EIIL, GEORGE, XRM, ErrorSet
from feedlight.errors import FeedlightError
from feedlight.modules import Reference
from tests.support.helpers import (
    DISCOVERY_RULES,
    OBJECTIVES,
    SyntheticDataModule,
    assert_same_weights,
    create_trainer,
)

SOURCES = [
    *(f"--discovery.partitioner={rule}" for rule in DISCOVERY_RULES),
    *(f"--environments={source}" for source in ("random", "true_groups")),
]


@pytest.mark.parametrize("class_count", [2, 5])
def test_eiil_matches_gradient_ascent_on_soft_assignments(class_count):
    logits, labels = 2 * torch.randn(200, class_count), torch.randint(class_count, (200,))
    scales = torch.ones(200, 1, requires_grad=True)
    loss = F.cross_entropy(logits * scales, labels, reduction="sum")
    gradients = torch.autograd.grad(loss, scales)[0][:, 0]
    assignment_logits = torch.randn(200, requires_grad=True)
    optimizer = torch.optim.Adam([assignment_logits], 0.1, eps=1e-12, maximize=True)
    for _ in range(500):
        optimizer.zero_grad()
        assignments = assignment_logits.sigmoid()
        (
            (assignments * gradients).mean() ** 2 + ((1 - assignments) * gradients).mean() ** 2
        ).backward()
        optimizer.step()
    agreement = (EIIL().assign(logits, labels) == (assignment_logits > 0)).float().mean()
    assert agreement in (0, 1)  # The order of the environments is arbitrary.


def test_eiil_equals_error_set_for_two_classes_at_high_confidence():
    logits, labels = 30 * torch.randn(2000, 2) + 100, torch.randint(2, (2000,))
    expected = [int(row[y] < row[1 - y]) for row, y in zip(logits.tolist(), labels, strict=True)]
    assert EIIL().assign(logits, labels).tolist() == expected
    assert ErrorSet().assign(logits, labels).tolist() == expected


def test_xrm_assigns_errors_of_either_twin_to_e2():
    predictions = torch.tensor([[0, 0], [0, 2], [1, 0], [1, 2]])
    outputs, labels = F.one_hot(predictions, 3).float(), torch.zeros(4, dtype=torch.long)
    assert XRM().assign(outputs, labels).tolist() == [0, 1, 1, 1]
    assert XRM().extract_logits(outputs, labels).argmax(1).tolist() == [0, 2, 1, 1]


def test_george_recovers_clusters_in_order_of_size():
    def generate_samples(sample_count):
        labels = torch.randint(2, (sample_count,))
        clusters = torch.multinomial(torch.tensor([0.6, 0.3, 0.1]), sample_count, True)
        features = 20 * F.one_hot((clusters + labels) % 3, 6) + torch.randn(sample_count, 6)
        return george.compute_outputs(nn.Linear(6, 2), features).detach(), labels, clusters

    george = GEORGE()
    george.fit(*generate_samples(600)[:2])
    outputs, labels, clusters = generate_samples(100)
    assert george.assign(outputs, labels).equal(clusters)


@pytest.mark.slow
@pytest.mark.parametrize("rule", DISCOVERY_RULES)
def test_rule_detects_high_variance_shortcut_without_attribute(run, rule):
    options = [f"--discovery.partitioner={rule}", "--discovery.reference.lr=0.0003"]
    original = run.fit(*options)
    assert original.results["partition"]["sufficiency_gap"] > 0.9
    assert original.results["partition"]["method"] == rule
    assert original.options.discovery.reference.q == 0
    shuffled = run.fit(*options, "--data.attribute=shuffled", "--data.test_seed=1")
    expected, actual = original.run.output_directory, shuffled.run.output_directory
    assert_same_weights(expected, actual)
    assert (expected / "partition.csv").read_text() == (actual / "partition.csv").read_text()


# One source per objective, which covers each source about twice.
@pytest.mark.slow
@pytest.mark.parametrize(("objective", "source"), list(zip(OBJECTIVES, itertools.cycle(SOURCES))))
def test_objective_trains_on_any_environment_source(run, objective, source):
    results = run.fit(f"--model={objective}", source, "--trainer.max_epochs=2").results
    assert min(results["partition"]["sizes"]) > 0
    cells = results["validation"]["cells"]
    assert {cell["environment"] for cell in cells} == set(range(len(results["partition"]["sizes"])))


@pytest.mark.parametrize("rule", [EIIL, ErrorSet])
def test_rule_works_with_plain_dataloader(rule):
    dataset, is_conflicting = make_data(3000)
    callback = rule(dataset)
    create_trainer(max_epochs=3, callbacks=[callback]).fit(Model(), DataLoader(dataset, 250))
    assert (callback.partition.environments == is_conflicting).float().mean() > 0.95


def test_data_module_rejects_two_discovery_callbacks():
    trainer = create_trainer(max_epochs=1, callbacks=[EIIL(), ErrorSet()])
    message = r"Expected at most one discovery callback, got \['EIIL', 'ErrorSet'\]"
    with pytest.raises(FeedlightError, match=message):
        trainer.fit(Reference(), SyntheticDataModule())


def test_george_applies_dimensions_and_cluster_limit(run):
    options = ["--discovery.partitioner.dimensions=1", "--discovery.partitioner.most_clusters=2"]
    cli = run.fit("--discovery.partitioner=GEORGE", *options)
    assert len(cli.results["partition"]["sizes"]) == 2
    assert cli.create_discovery().partitioner.reductions[0].n_components_ == 1
