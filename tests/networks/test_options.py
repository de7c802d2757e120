"""Network options that no shipped config sets."""

import pytest

from feedlight.errors import FeedlightError
from feedlight.networks import MLP, BagOfWords, ConvNet


def test_bag_of_words_dimensions_sets_embedding_size():
    network = BagOfWords(dimensions=3)
    network.build([5], 2)
    assert network.layers[0].weight.shape[1] == 3


@pytest.mark.parametrize(
    ("network_class", "name", "value"),
    [
        (MLP, "hidden", [8, 0]),
        (ConvNet, "channels", [0, 8]),
        (ConvNet, "hidden", 0),
        (BagOfWords, "dimensions", 0),
        (BagOfWords, "vocabulary_size", 0),
    ],
)
def test_network_rejects_zero_size(network_class, name, value):
    with pytest.raises(FeedlightError, match=f"Expected `{name}` > 0, got 0"):
        network_class(**{name: value})
