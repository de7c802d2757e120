"""The `Pretrained` network."""

import copy

import pytest
import torch

from feedlight.backbones import Pretrained
from feedlight.errors import FeedlightError


def test_pretrained_without_batch_statistics_is_independent_of_batch(backbone):
    network, images = Pretrained(backbone, batch_statistics=False), torch.rand(4, 3, 32, 32)
    network.build([3, 32, 32], 2)
    torch.nn.init.normal_(network.layers[-1].weight)
    torch.testing.assert_close(network.train()(images)[:2], network.train()(images[:2]))


def test_train_from_freezes_earlier_weights_and_statistics(backbone):
    network = Pretrained(backbone, train_from="layer3")
    network.build([3, 32, 32], 2)
    torch.nn.init.normal_(network.layers[-1].weight)
    before = copy.deepcopy(network.layers[1].state_dict())
    network.train()(torch.rand(4, 3, 32, 32)).square().sum().backward()
    torch.optim.SGD(network.parameters(), 1).step()
    after = network.layers[1].state_dict()
    changed = {name.split(".")[0] for name in before if not before[name].equal(after[name])}
    assert changed == {"layer3", "layer4"}


def test_train_from_rejects_unknown_module(backbone):
    with pytest.raises(FeedlightError, match=r"got 'stage4'.*layer3, layer4"):
        Pretrained(backbone, train_from="stage4").build([3, 32, 32], 2)
