"""Validation, state and defects of a partition."""

import re

import pytest
import torch

from feedlight.errors import FeedlightError
from feedlight.partition import Partition


@pytest.mark.parametrize("seed", range(8))
def test_partition_state_loads_only_with_same_labels(seed):
    torch.manual_seed(seed)
    size = 90 + 13 * seed
    partition = Partition(torch.multinomial(torch.tensor([6.0, 2.0, 1.0]), size, True))
    partition.assign((torch.rand(size) < 0.3).long())

    restored = Partition(partition.labels)
    restored.load_state_dict(partition.state_dict())
    assert restored.environments.equal(partition.environments)
    with pytest.raises(FeedlightError, match="different labels"):
        Partition(partition.labels.flip(0)).load_state_dict(partition.state_dict())


@pytest.mark.parametrize(
    ("environments", "message"),
    [
        ([0, 1], "Expected 3 `environments` (one per sample), got 2."),
        ([0, -1, 1], "non-negative integers, got [-1]."),
        ([0, 0.5, 1], "non-negative integers, got [0.5]."),
        ([0, 1, 2], "Expected `environments` < 2, got 2."),
        ([[0], [1], [0]], "of shape (N,), got (3, 1)."),
        ([], "got an empty dataset."),
    ],
)
def test_assign_rejects_invalid_environments(environments, message):
    with pytest.raises(FeedlightError, match=re.escape(message)):
        Partition(torch.tensor([0, 1, 0])).assign(torch.tensor(environments), 2)


def test_find_defects_reports_empty_and_single_class_environments():
    partition = Partition(torch.tensor([0, 1, 1]))
    partition.assign(torch.tensor([0, 0, 2]))
    assert partition.find_defects() == ["e2 is empty", "e3 holds only class 1"]
