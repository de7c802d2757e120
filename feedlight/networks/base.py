"""The base class of networks that infer their input shape and class count from the data."""

from collections.abc import Sequence

from torch import Tensor, nn

from feedlight.errors import require
from feedlight.utilities.arguments import RecordsArguments


class LazyNetwork(RecordsArguments, nn.Module):
    """A sequential network whose layers are created by `build`.

    feedlight's LightningModules call `build` during setup. Subclasses implement `create_layers`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential()

    def create_layers(self, input_shape: Sequence[int], num_classes: int) -> list[nn.Module]:
        """Return new layers that, applied in order, map inputs to logits.

        Args:
            input_shape: The shape of one sample, without the batch dimension.
            num_classes: The number of outputs.
        """
        raise NotImplementedError

    def build(self, input_shape: Sequence[int], num_classes: int) -> None:
        """Create and register the layers, unless they exist.

        Args:
            input_shape: The shape of one sample, without the batch dimension.
            num_classes: The number of outputs.
        """
        if len(self.layers) == 0:
            self.layers.extend(nn.Sequential(*self.create_layers(input_shape, num_classes)))

    def forward(self, inputs: Tensor) -> Tensor:
        """Map inputs of shape `(N, *input_shape)` to logits of shape `(N, num_classes)`."""
        require(len(self.layers), "Call `build(input_shape, num_classes)` before `forward`.")
        return self.layers(inputs)
