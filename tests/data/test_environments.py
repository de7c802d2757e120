"""The oracle and the random control as sources of environments."""

import pytest
import torch

from feedlight.data.environments import assign_true_groups
from tests.support.helpers import (
    SyntheticDataModule,
)


@pytest.mark.parametrize("class_count", [2, 4])
def test_assign_true_groups_makes_cells_equal_true_groups(class_count):
    data = SyntheticDataModule(3000, num_classes=class_count)
    assign_true_groups(data)
    for split in data.partitioned_splits.values():
        groups = split.attributes * class_count + split.labels
        pairs = torch.stack([groups, split.partition.cells()]).unique(dim=1)
        assert len(pairs[0].unique()) == len(pairs[1].unique()) == pairs.shape[1]
        assert (split.partition.environments == 0).equal(split.attributes == split.labels)


def test_true_groups_source_is_recorded_in_results(run):
    results = run.fit("--environments=true_groups").results
    assert results["true_labels_used"] == {"training": ["attribute"], "selection": ["attribute"]}
    assert sum(sum(group["sizes"]) for group in results["partition"]["groups"]) == 600
    for group in results["partition"]["groups"]:
        expected = [1, 0] if group["label"] == group["attribute"] else [0, 1]
        assert group["share_of_group"] == group["share_of_cell"] == expected


def test_random_environments_have_small_sufficiency_gap(run):
    partition = run.fit("--environments=random", "--data.size=3000").results["partition"]
    assert partition["sizes"] == [1500, 1500]
    assert partition["sufficiency_gap"] < 0.05
