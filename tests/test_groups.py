"""Per-group reductions in a single process."""

import torch

from feedlight.groups import Groups


def test_group_mean_is_exact_for_half_precision_values():
    groups = Groups(torch.zeros(4097, dtype=torch.long), 2)
    assert groups.mean(torch.ones(4097, dtype=torch.bfloat16)).tolist() == [1, 0]
