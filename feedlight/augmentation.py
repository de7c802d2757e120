"""Image augmentations that transform a batch at once, on its device."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from feedlight.errors import validate_range
from feedlight.utilities.arguments import RecordsArguments
from feedlight.utilities.precision import upcast_to_float32


class RandomShift(RecordsArguments, nn.Module):
    """Random translation of images of shape `(N, C, H, W)`, with zero padding.

    Each image gets an independent offset. torchvision's transforms draw one offset per batch.

    Args:
        pixels: Maximum offset in each direction.
    """

    def __init__(self, pixels: int = 1) -> None:
        super().__init__()
        validate_range("pixels", pixels, ge=0)
        self.pixels = pixels

    def forward(self, images: Tensor) -> Tensor:
        batch_size, _, height, width = images.shape
        windows = F.pad(images, (self.pixels,) * 4).unfold(2, height, 1).unfold(3, width, 1)
        top, left = torch.randint(2 * self.pixels + 1, (2, batch_size), device=images.device)
        return windows[torch.arange(batch_size, device=images.device), :, top, left]


class RandomCrop(RecordsArguments, nn.Module):
    """Random resized crop and horizontal flip of images of shape `(N, C, H, W)`.

    Each image gets an independent crop, is resized to `(H, W)`, and is flipped with
    probability 0.5.

    Args:
        smallest_area: Minimum area of a crop, as a fraction of the image.
        largest_ratio: Maximum aspect ratio of a crop, relative to that of the image.
    """

    def __init__(self, smallest_area: float = 0.7, largest_ratio: float = 4 / 3) -> None:
        super().__init__()
        validate_range("smallest_area", smallest_area, gt=0, le=1)
        validate_range("largest_ratio", largest_ratio, ge=1)
        self.min_area = smallest_area
        self.max_ratio = largest_ratio

    def forward(self, images: Tensor) -> Tensor:
        area, ratio, flip, *offsets = torch.rand(5, len(images), device=images.device)
        scale = (self.min_area + (1 - self.min_area) * area).sqrt()
        stretch = self.max_ratio ** (ratio - 0.5)
        scales = torch.stack([scale * stretch, scale / stretch], dim=1).clamp(max=1)
        centers = (2 * torch.stack(offsets, dim=1) - 1) * (1 - scales)
        scales[:, 0] *= torch.where(flip < 0.5, -1, 1)
        transforms = torch.cat([scales.diag_embed(), centers[:, :, None]], dim=2)
        # Half precision cannot distinguish the coordinates of adjacent pixels.
        with torch.autocast(images.device.type, enabled=False):
            pixels = upcast_to_float32(images)
            grid = F.affine_grid(transforms.to(pixels), list(images.shape), align_corners=False)
            return F.grid_sample(pixels, grid, "bilinear", "border", False).to(images)
