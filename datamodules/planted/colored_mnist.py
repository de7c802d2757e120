"""ColoredMNIST (Arjovsky et al. 2019)."""

from torch import Tensor

from feedlight.datamodules.planted.colored import ColoredDataModule
from feedlight.datamodules.planted.mnist import PlantedMNIST


class ColoredMNIST(PlantedMNIST, ColoredDataModule):
    """MNIST with a color shortcut.

    The defaults are those of the [IRM](https://arxiv.org/abs/1907.02893) and
    [FEED](https://doi.org/10.3390/cmsf2024009002) papers. The first 50,000 training images form
    the training split and the last 10,000 the validation split, both with the training
    correlation. MNIST's test images form the test split.

    Takes the arguments of `PlantedMNIST` and `ColoredDataModule`.
    """

    def load_digits(self, split: str) -> tuple[Tensor, Tensor, Tensor]:
        return self.files.load_split(split)
