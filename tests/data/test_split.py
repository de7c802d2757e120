"""Indexing a `Split`."""

import torch

from feedlight.data import Split


def test_split_indexes_lazy_dataset_like_tensor():
    inputs, labels = torch.randint(256, (6, 3), dtype=torch.uint8), torch.arange(6) % 2
    assert Split(list(inputs), labels)[[4, 1]].inputs.equal(inputs[[4, 1]] / 255)
