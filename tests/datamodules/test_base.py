"""Validation in `EnvironmentDataModule.setup`."""

import pytest
import torch

from feedlight.data import Split
from feedlight.datamodules import EnvironmentDataModule
from feedlight.errors import FeedlightError


@pytest.mark.parametrize(
    ("labels", "attributes", "message"),
    [
        ([0, 10**12], None, "Expected `labels` <= 999,999"),
        ([0, 999], [0, 999_999], "too many classes, environments or attribute values"),
    ],
)
def test_setup_rejects_indices_above_limits(labels, attributes, message):
    class SparseIndexDataModule(EnvironmentDataModule):
        def build(self, split):
            return Split(torch.zeros(2, 1), labels, attributes)

    with pytest.raises(FeedlightError, match=message):
        SparseIndexDataModule().setup()
