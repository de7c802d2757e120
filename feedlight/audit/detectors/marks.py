"""A low-contrast mark at a fixed position, such as a watermark."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from feedlight.audit.detectors.base import Candidate, SearchContext, predict_with_margin
from feedlight.audit.detectors.regions import name_regions
from feedlight.audit.statistics import compute_class_weights
from feedlight.seeding import generator, get_run_seed

IMAGE_SIZE, CONTRAST_SCALE = 48, 20
# Decoding dominates the time, and a class mean needs few images.
IMAGES_PER_CLASS, MAX_IMAGES = 200, 4000


def detect_mark(
    context: SearchContext, read_images: Callable[[str, Tensor], Tensor]
) -> list[Candidate]:
    """Return a nearest-mean rule on the fine detail in which the classes differ most.

    Averaging the fine detail of a class cancels its content, and leaves a fixed mark.

    Args:
        context: The pool.
        read_images: Maps a split's name and sample indices to pixels of `IMAGE_SIZE`.
    """
    pool = context.pool

    def extract_detail(split: str, indices: Tensor) -> Tensor:
        gray = read_images(split, indices).mean(1, keepdim=True, dtype=torch.float32)
        blurred = F.avg_pool2d(gray, 5, 1, 2, count_include_pad=False)
        return ((gray - blurred) / CONTRAST_SCALE).tanh().flatten(1)

    order = torch.randperm(pool.train_count, generator=generator(get_run_seed(), "marks"))
    rows = order[: min(IMAGES_PER_CLASS * pool.num_classes, MAX_IMAGES)]
    labels, detail = pool.labels[rows], extract_detail("train", pool.indices["train"][rows])
    means = F.normalize(F.one_hot(labels, pool.num_classes).T.float(), p=1) @ detail
    contrasts = (means - compute_class_weights(labels) @ detail).abs() / (detail.std(0) + 0.05)
    is_mark = (contrasts >= 0.7 * contrasts.amax(1, keepdim=True)).any(0)

    def apply_rule(split: str, indices: Tensor) -> tuple[Tensor, Tensor]:
        distances = torch.cdist(extract_detail(split, indices)[:, is_mark], means[:, is_mark])
        return predict_with_margin(-distances.square())

    heat_map = contrasts.amax(0).view(IMAGE_SIZE, -1).square()
    description = f"fine detail at the {name_regions(heat_map)}"
    return [Candidate("pixels", apply_rule, detail=description, heat_map=heat_map)]
