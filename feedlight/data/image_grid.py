"""Image grids of samples, for TensorBoard."""

import colorsys

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.utils import make_grid

from feedlight.data import Split
from feedlight.seeding import generator

COLUMN_COUNT = 12
MAX_ROWS = 10
MIN_TILE_HEIGHT = 56


def create_sample_grid(split: Split, indices: Tensor) -> Tensor | None:
    """Create an image with one row of random samples per class, for up to `MAX_ROWS` classes.

    Args:
        split: The split that contains the samples.
        indices: The indices of the samples to draw from, shape `(N,)`.

    Returns:
        An RGB image of shape `(3, H, W)` in [0, 1], or `None` if `indices` is empty or the samples
        are not images.
    """
    if len(indices) == 0 or split.get_preview_images(indices[:1]).ndim != 4:
        return None
    indices = indices[torch.randperm(len(indices), generator=generator(0, "picture"))]
    labels = split.labels[indices]
    rows = []
    for label in labels.unique()[:MAX_ROWS]:
        images = _to_rgb(split.get_preview_images(indices[labels == label][:COLUMN_COUNT]).float())
        height = min(max(images.shape[2], MIN_TILE_HEIGHT), 2 * MIN_TILE_HEIGHT)
        width = max(1, height * images.shape[3] // images.shape[2])
        images = F.interpolate(images, (height, width))
        rows.append(F.pad(images, (0, 0, 0, 0, 0, 0, 0, COLUMN_COUNT - len(images))))
    return make_grid(torch.cat(rows), COLUMN_COUNT, normalize=True, pad_value=0.5)


def _to_rgb(images: Tensor) -> Tensor:
    channels = images.shape[1]
    if channels in (1, 3):
        return images.expand(-1, 3, -1, -1)
    # One hue per channel. The first two are green and red, as in the papers.
    hues = [(1 - channel * 3 / max(channels, 3)) / 3 % 1 for channel in range(channels)]
    palette = torch.tensor([colorsys.hsv_to_rgb(hue, 1, 1) for hue in hues])
    return torch.einsum("nchw,cr->nrhw", images, palette)
