"""Inverse-CMNIST (Zhang et al. 2022), as in the FEED paper."""

from collections.abc import Sequence
from typing import Any

from feedlight.datamodules.planted.colored_mnist import ColoredMNIST


class InverseColoredMNIST(ColoredMNIST):
    """ColoredMNIST in which the shape predicts the label better than the color does.

    Introduced by [Zhang et al. 2022](https://arxiv.org/abs/2203.01517), and configured as in the
    [FEED paper](https://doi.org/10.3390/cmsf2024009002).

    Args:
        label_noise: Probability that a label is flipped, or one probability per given
            environment. The test split uses their mean.
        **kwargs: Arguments of `ColoredMNIST`.
    """

    def __init__(self, label_noise: float | Sequence[float] = 0.1, **kwargs: Any) -> None:
        super().__init__(label_noise=label_noise, **kwargs)
