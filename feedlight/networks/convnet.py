"""A small convolutional network."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from feedlight.errors import require, validate_range
from feedlight.networks.base import LazyNetwork
from feedlight.networks.mlp import MLP


class ConvNet(LazyNetwork):
    """Strided convolutions and one hidden layer, for small images of shape `(N, C, H, W)`.

    It has no batch normalization, so its output does not depend on how batches are sampled.

    Args:
        channels: The output channels of each convolution. Each halves the height and the width.
        hidden: The width of the hidden layer.
    """

    def __init__(self, channels: Sequence[int] = (16, 32, 64), hidden: int = 128) -> None:
        super().__init__()
        validate_range("channels", min(channels, default=None), gt=0)
        self.channels = channels
        self._create_head = MLP([hidden]).create_layers

    def create_layers(self, input_shape: Sequence[int], num_classes: int) -> list[nn.Module]:
        message = f"Expected `input_shape` [C, H, W] for ConvNet, got {list(input_shape)}."
        require(len(input_shape) == 3, message)
        in_channels, *sides = input_shape
        layers: list[nn.Module] = []
        for out_channels in self.channels:
            kernel_size = 3 if layers else 5
            convolution = nn.Conv2d(in_channels, out_channels, kernel_size, 2, kernel_size // 2)
            layers += [convolution, nn.ReLU(inplace=True)]
            in_channels, sides = out_channels, [math.ceil(side / 2) for side in sides]
        return [*layers, *self._create_head([in_channels, *sides], num_classes)]

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs.contiguous(memory_format=torch.channels_last))
