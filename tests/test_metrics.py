"""Group accuracy and partition metrics."""

import itertools

import numpy as np
import pytest
import torch

from feedlight.metrics import GroupAccuracy, is_bias_aligned, sufficiency_gap


@pytest.mark.parametrize("seed", range(8))
def test_group_accuracy_matches_numpy_for_any_batching(seed):
    torch.manual_seed(seed)
    logits, target = torch.randn(200, 3), torch.randint(3, (200,))
    group = torch.tensor([0, 1, 3])[torch.randint(3, (200,))]
    metric = GroupAccuracy(5)
    for indices in torch.randperm(200).split(11 + seed):
        metric.update(logits[indices], target[indices], group[indices])
    result = metric.compute()

    is_correct = (logits.argmax(1) == target).numpy()
    expected = [is_correct[group == index].mean() for index in (0, 1, 3)]
    assert result["accuracy"].item() == pytest.approx(is_correct.mean())
    assert result["worst_group_accuracy"].item() == pytest.approx(min(expected))
    assert result["group_accuracies"][[0, 1, 3]].tolist() == pytest.approx(expected)
    assert result["group_accuracies"][[2, 4]].isnan().all()
    assert result["group_sizes"].tolist() == np.bincount(group, minlength=5).tolist()


@pytest.mark.parametrize("seed", range(8))
def test_sufficiency_gap_matches_formula(seed):
    y, a, e = np.random.default_rng(seed).integers(2, size=(3, 150))
    expected = np.mean(
        [abs(y[(a == v) & (e == 0)].mean() - y[(a == v) & (e == 1)].mean()) for v in (0, 1)]
    )
    assert sufficiency_gap(*map(torch.tensor, (y, a, e))) == pytest.approx(expected)


@pytest.mark.parametrize("num_classes", [2, 3, 10])
def test_sufficiency_gap_is_one_for_perfect_and_zero_for_independent_partition(num_classes):
    y, a, e = torch.tensor(
        list(itertools.product(range(num_classes), range(num_classes), (0, 1)))
    ).T
    assert sufficiency_gap(y, a, (y != a).long()) == pytest.approx(1)
    assert sufficiency_gap(y, a, e) == pytest.approx(0)


def test_sufficiency_gap_is_undefined_with_one_environment():
    assert sufficiency_gap(torch.tensor([0, 1]), torch.tensor([0, 1]), torch.tensor([0, 0])) is None


@pytest.mark.parametrize("seed", range(6))
def test_sufficiency_gap_is_invariant_to_relabeling_and_order(seed):
    torch.manual_seed(seed)
    columns = torch.randint(3, (3, 200))
    relabeled = [torch.randperm(3)[column] for column in columns[:, torch.randperm(200)]]
    assert 0 < sufficiency_gap(*relabeled) == pytest.approx(sufficiency_gap(*columns))


def test_is_bias_aligned_handles_rare_class_and_permuted_attributes():
    labels = torch.tensor([0] * 95 + [1] * 5)
    attributes = torch.tensor([1] * 85 + [0] * 10 + [0] * 4 + [1])
    assert is_bias_aligned(labels, attributes).equal(labels != attributes)
