"""Fully connected networks."""

import itertools
import math
from collections.abc import Sequence

from torch import Tensor, nn

from feedlight.errors import FeedlightError, validate_range
from feedlight.networks.base import LazyNetwork


class MLP(LazyNetwork):
    """A multilayer perceptron with ReLU activations, on flattened inputs.

    Args:
        hidden: The width of each hidden layer. If empty, the model is linear.
    """

    def __init__(self, hidden: Sequence[int] = (256, 256)) -> None:
        super().__init__()
        validate_range("hidden", min(hidden, default=None), gt=0)
        self.hidden = hidden

    def create_layers(self, input_shape: Sequence[int], num_classes: int) -> list[nn.Module]:
        widths = [math.prod(input_shape), *self.hidden]
        layers: list[nn.Module] = [nn.Flatten()]
        for in_features, out_features in itertools.pairwise(widths):
            layers += [nn.Linear(in_features, out_features), nn.ReLU(inplace=True)]
        return [*layers, nn.Linear(widths[-1], num_classes)]

    def forward(self, inputs: Tensor) -> Tensor:
        if not inputs.is_floating_point():
            raise FeedlightError(
                f"Expected floating-point `inputs` for MLP, got {inputs.dtype}. For token IDs, set "
                "`network` to feedlight.networks.BagOfWords in the model and in the reference."
            )
        return super().forward(inputs)


class LinearProbe(LazyNetwork):
    """A linear layer for precomputed features.

    It is initialized to zero, because random initial weights would persist as noise.

    Args:
        scale: A factor for the inputs. At about the inverse of their norm, one learning rate suits
            both the weights and the bias.
    """

    def __init__(self, scale: float = 1.0) -> None:
        super().__init__()
        validate_range("scale", scale, gt=0)
        self.scale = scale

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs if self.scale == 1 else inputs * self.scale)

    def create_layers(self, input_shape: Sequence[int], num_classes: int) -> list[nn.Module]:
        head = nn.Linear(math.prod(input_shape), num_classes)
        for parameter in head.parameters():
            nn.init.zeros_(parameter)
        return [nn.Flatten(), head]
