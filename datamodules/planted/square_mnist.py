"""SquareMNIST (Zare and Nguyen 2024)."""

import torch
from torch import Tensor

from feedlight.datamodules.planted.mnist import PlantedMNIST


class SquareMNIST(PlantedMNIST):
    """Grayscale MNIST, digits 0 to 4 versus 5 to 9, with a white square as the shortcut.

    The square is in a random corner. The [FEED paper](https://doi.org/10.3390/cmsf2024009002)
    does not specify its size. Here its side length is 1/7 of the image's.

    Takes the arguments of `PlantedMNIST`.
    """

    def source(self, split: str) -> tuple[Tensor, Tensor, Tensor]:
        images, digits, rows = self.files.load_split(split)
        return images, digits // 5, rows

    def plant(self, inputs: Tensor, shortcuts: Tensor, rng: torch.Generator) -> Tensor:
        image_size = inputs.shape[-1]
        start_mask = torch.arange(image_size) < image_size // 7
        edge_masks = torch.stack([start_mask, start_mask.flip(0)])
        row_masks, column_masks = edge_masks[torch.randint(2, (2, len(inputs)), generator=rng)]
        squares = row_masks[:, :, None] & column_masks[:, None, :] & shortcuts.bool()[:, None, None]
        return inputs.masked_fill(squares, 255)[:, None]
