"""Feature extraction from a network's last linear layer."""

import pytest
import torch
from torch import nn

from feedlight.errors import FeedlightError
from feedlight.networks.features import compute_logits_and_features
from tests.modules.helpers import create_network


def test_compute_logits_and_features_returns_input_of_last_linear():
    network, inputs = create_network(), torch.randn(5, 4)
    assert compute_logits_and_features(network, inputs)[1].equal(network[:2](inputs))
    with pytest.raises(FeedlightError, match="unmodified output of its last"):
        compute_logits_and_features(network.append(nn.Softmax(1)), inputs)
