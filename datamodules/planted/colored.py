"""Base class of benchmarks that add a color shortcut to grayscale digits."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from feedlight.datamodules.planted.base import PlantedShortcut
from feedlight.errors import validate_range


class ColoredDataModule(PlantedShortcut):
    """Digit images with one channel per color. Subclasses implement `load_digits`.

    Args:
        num_classes: Number of classes into which the digits 0 to 9 are grouped, and of colors.
        tint: Color saturation. At 1, each digit appears in one channel only. 0 selects the
            grayscale oracle, whose images have a single channel.
        **kwargs: Arguments of `PlantedShortcut`.
    """

    def __init__(self, num_classes: int = 2, tint: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        validate_range("num_classes", num_classes, ge=2, le=10)
        validate_range("tint", tint, ge=0, le=1)
        self.num_classes = num_classes
        self.tint = tint
        self.shortcut_removed = tint == 0

    def load_digits(self, split: str) -> tuple[Tensor, Tensor, Tensor]:
        """Load one split of the grayscale dataset.

        Args:
            split: The name of the split.

        Returns:
            The `uint8` images `(N, H, W)`, their digits `(N,)`, and their row indices in the
            source dataset `(N,)`.
        """
        raise NotImplementedError

    def map_digits_to_classes(self, digits: Tensor) -> Tensor:
        """Group consecutive digits into `num_classes` classes.

        Args:
            digits: Digits from 0 to 9, of shape `(N,)`.

        Returns:
            Class indices of shape `(N,)`.
        """
        return digits * self.num_classes // 10

    def source(self, split: str) -> tuple[Tensor, Tensor, Tensor]:
        images, digits, rows = self.load_digits(split)
        return images, self.map_digits_to_classes(digits), rows

    def plant(self, inputs: Tensor, shortcuts: Tensor, rng: torch.Generator) -> Tensor:
        images = inputs[:, None]
        if self.shortcut_removed:
            return images
        channel_mask = F.one_hot(shortcuts, self.num_classes).to(torch.uint8)[:, :, None, None]
        if self.tint == 1:
            return channel_mask * images
        dimmed = (images * (1 - self.tint)).to(torch.uint8)
        return dimmed + channel_mask * (images - dimmed)
