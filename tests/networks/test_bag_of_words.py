"""The bag-of-words text classifier."""

import pytest
import torch

from feedlight.networks import BagOfWords


@pytest.mark.parametrize("pooling", ["sum", "mean"])
def test_bag_of_words_is_linear_in_token_counts(pooling):
    network = BagOfWords(pooling=pooling, vocabulary_size=6)
    network.build([4], 2)
    token_ids = torch.tensor([[1, 5, 5, 0], [0, 0, 0, 0], [2, 3, 4, 1]])
    counts = torch.stack([row.bincount(minlength=6) for row in token_ids]).float()[:, 1:]
    if pooling == "mean":
        counts /= counts.sum(1, keepdim=True).clamp(min=1)
    expected = network.layers[-1](counts @ network.layers[0].weight[1:])
    torch.testing.assert_close(network(token_ids), expected)
