"""The color of one region of an image, or of the whole image, read from thumbnails."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from feedlight.audit.detectors.base import Candidate, SearchContext
from feedlight.audit.detectors.tree import fit_tree_rule

REGION_NAMES = [
    ["top left", "top", "top right"],
    ["left", "center", "right"],
    ["bottom left", "bottom", "bottom right"],
]


def detect_regions(
    context: SearchContext, read_thumbnails: Callable[[str, Tensor], Tensor]
) -> list[Candidate]:
    """Return a decision tree on the thumbnails' pixels, and one on their mean colors.

    Args:
        context: The pool.
        read_thumbnails: Maps a split's name and sample indices to pixels `(N, 3, H, W)`.
    """
    pool = context.pool
    region_rule, pixels = fit_tree_rule(pool, lambda *rows: read_thumbnails(*rows).flatten(1))
    color_rule, _ = fit_tree_rule(pool, lambda *rows: _compute_colors(read_thumbnails(*rows)))
    candidates = [Candidate("pixels", color_rule, detail="the overall color or brightness")]
    if pixels:
        is_read = torch.zeros(read_thumbnails("train", torch.arange(1)).shape[1:])
        is_read.view(-1)[list(pixels)] = 1
        detail = f"the color or brightness at the {name_regions(heat_map := is_read.amax(0))}"
        candidates.append(Candidate("pixels", region_rule, detail=detail, heat_map=heat_map))
    return candidates


def name_regions(heat_map: Tensor) -> str:
    """Return the names of the ninths of an image in which a heat map exceeds half its maximum.

    Args:
        heat_map: Non-negative values of shape `(H, H)`.
    """
    cells = (3 * (heat_map >= heat_map.max() / 2).nonzero() // len(heat_map)).unique(dim=0)
    return ", ".join(REGION_NAMES[row][column] for row, column in cells.tolist())


def _compute_colors(pixels: Tensor) -> Tensor:
    """Return each image's mean color, and its hue independently of its brightness."""
    means = pixels.flatten(2).float().mean(2)
    hues = F.normalize(means, p=1)
    return torch.cat([means, 255 * hues, 255 * (hues - hues.roll(1, 1))], 1)
