"""Networks that infer their input shape and class count from the data."""

from feedlight.networks.bag_of_words import BagOfWords
from feedlight.networks.base import LazyNetwork
from feedlight.networks.convnet import ConvNet
from feedlight.networks.mlp import MLP, LinearProbe

__all__ = ["MLP", "BagOfWords", "ConvNet", "LazyNetwork", "LinearProbe"]
