"""scikit-learn's handwritten digits with a color shortcut. Requires no download."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from feedlight.datamodules.planted.colored import ColoredDataModule
from feedlight.seeding import generator

SPLIT_SLICES = {"train": slice(1100), "val": slice(1100, 1400), "test": slice(1400, None)}


class ColoredDigits(ColoredDataModule):
    """1,797 digits of 8 x 8 pixels (Alpaydin and Kaynak, UCI) with a color shortcut.

    Args:
        label_noise: Probability that a label is flipped, or one probability per given
            environment. The test split uses their mean.
        **kwargs: Arguments of `ColoredDataModule`.
    """

    def __init__(self, label_noise: float | Sequence[float] = 0.1, **kwargs: Any) -> None:
        super().__init__(label_noise=label_noise, **kwargs)

    def load_digits(self, split: str) -> tuple[Tensor, Tensor, Tensor]:
        from sklearn import datasets  # Imported lazily: it takes about 0.5 s.

        dataset = datasets.load_digits()
        permutation = torch.randperm(len(dataset.target), generator=generator(self.seed, "splits"))
        rows = permutation[SPLIT_SLICES[split]].sort().values
        images = torch.from_numpy(dataset.images * 255 / 16).to(torch.uint8)
        return images[rows], torch.from_numpy(dataset.target)[rows], rows
