"""The default network, whose architecture and input scale are derived from the training data."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from feedlight.networks.bag_of_words import VOCABULARY_SIZE, BagOfWords
from feedlight.networks.mlp import MLP, LinearProbe
from feedlight.preprocessing.encoders import Standardize

Architecture = Literal["mlp", "standardized_mlp", "linear", "bag_of_words"]
FeatureKind = Literal["raw", "standardized", "pretrained"]

MIN_LINEAR_FEATURES = 256
# The root mean square norm of a linear model's inputs. At this norm, the default schedule ends
# before small cells are memorized. The settings of a reference assume a norm of 1.
LINEAR_INPUT_NORM = 2.0
# The variance of a balanced indicator. A rare one is not amplified beyond it.
MIN_COLUMN_VARIANCE = 0.25


def is_wide(feature_count: int, sample_count: int) -> bool:
    """Return whether there are so many features that an MLP would memorize the small cells.

    Args:
        feature_count: The number of input features.
        sample_count: The size of the training split.
    """
    return feature_count >= max(MIN_LINEAR_FEATURES, sample_count / 10)


class DefaultNetwork(MLP):
    """The network of a model that is given none. Before `adapt`, it is `MLP()`.

    Attributes:
        architecture: The selected architecture, which checkpoints record.
        is_adapted: Whether `adapt` or `set_architecture` has been called.
    """

    def __init__(self) -> None:
        super().__init__()
        self.architecture: Architecture = "mlp"
        self.is_adapted = False
        self._statistics: tuple[Tensor, Tensor] | None = None

    def adapt(
        self,
        inputs: Tensor,
        labels: Tensor,
        sample_count: int,
        kind: FeatureKind,
        is_weak: bool,
        columns: Sequence[Sequence[int]] = (),
    ) -> None:
        """Select the architecture, and fit the scale of its inputs.

        Args:
            inputs: A sample of the training inputs, of shape `(N, D)`.
            labels: Their class indices, shape `(N,)`.
            sample_count: The size of the training split.
            kind: The data module's `feature_kind`.
            is_weak: Whether the network is a reference, which should learn only the shortcut.
            columns: The indices of the features that encode each column of a table.
        """
        if not inputs.is_floating_point():
            are_tokens = 0 <= inputs.min() <= inputs.max() < VOCABULARY_SIZE
            self.set_architecture("bag_of_words" if are_tokens else "mlp")
        elif is_weak:
            self.set_architecture("linear")
            self._statistics = _fit_statistics(inputs, labels, kind, 1, columns)
        elif kind == "pretrained" or is_wide(inputs.shape[1], sample_count):
            self.set_architecture("linear")
            center, factor = _fit_statistics(inputs, labels, kind, LINEAR_INPUT_NORM)
            # Pretrained features keep their origin, as in the head that they were trained with.
            self._statistics = center * (kind != "pretrained"), factor
        elif kind == "raw":
            self.set_architecture("standardized_mlp")
            self._statistics = _fit_statistics(inputs, labels, kind, math.sqrt(inputs.shape[1]))
        else:
            self.set_architecture("mlp")

    def set_architecture(self, architecture: Architecture) -> None:
        """Select an architecture, and discard the layers of any other.

        Args:
            architecture: The architecture that `build` creates.
        """
        if architecture != self.architecture:
            self.architecture, self.layers = architecture, nn.Sequential()
        self.is_adapted = True

    def create_layers(self, input_shape: Sequence[int], num_classes: int) -> list[nn.Module]:
        if self.architecture == "mlp":
            return super().create_layers(input_shape, num_classes)
        if self.architecture == "bag_of_words":
            network = BagOfWords()
            network.build(input_shape, num_classes)
            return [network]
        template = LinearProbe() if self.architecture == "linear" else MLP()
        _, *layers = template.create_layers(input_shape, num_classes)
        # Without statistics, a checkpoint is about to be loaded.
        center, factor = self._statistics or (torch.zeros(*input_shape), torch.ones(*input_shape))
        return [_Rescale(center, factor), *layers]

    def forward(self, inputs: Tensor) -> Tensor:
        is_tokens = self.architecture == "bag_of_words"
        return self.layers(inputs) if is_tokens else super().forward(inputs)

    @torch.no_grad()
    def compute_linear_parameters(self) -> dict[str, Tensor]:
        """Return the `weight` and `bias` that apply the linear architecture to unscaled inputs."""
        layers: Any = self.layers
        rescale, linear = layers
        weight = linear.weight * rescale.factor
        return {"weight": weight, "bias": linear.bias - weight @ rescale.center}


class _Rescale(nn.Module):
    def __init__(self, center: Tensor, factor: Tensor) -> None:
        super().__init__()
        self.center, self.factor = nn.Buffer(center), nn.Buffer(factor)

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.center).mul_(self.factor)


def _fit_statistics(
    rows: Tensor,
    labels: Tensor,
    kind: FeatureKind,
    norm: float,
    columns: Sequence[Sequence[int]] = (),
) -> tuple[Tensor, Tensor]:
    """Return the center and the factor that give `rows` a root mean square of `norm`."""
    rows, factor = rows.float(), torch.ones(rows.shape[1])
    if kind == "raw":  # The features may have different units.
        factor = Standardize.fit(lambda: [rows]).factor
        factor = factor.where(factor > 0, factor[factor > 0].median())
    # A column must not count more because it is encoded by more features.
    for indices in map(list, columns):
        factor[indices] /= rows[:, indices].var(0).sum().clamp(min=MIN_COLUMN_VARIANCE).sqrt()
    # At the mean of the class means, a bias of zero favors no class.
    weights = 1 / labels.bincount()[labels]
    center = weights @ rows / weights.sum()
    return center, factor * norm / (float((rows.std(0) * factor).norm()) or 1)
