"""PunctuatedSST-2 (Choe, Ham and Park 2020)."""

from statistics import fmean
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from feedlight.datamodules.planted.base import PlantedShortcut
from feedlight.datamodules.sources.sst2 import SST2Files
from feedlight.partition import format_environment
from feedlight.seeding import generator

MARKS = ("!", ".")
VALIDATION_FRACTION = 0.1


class PunctuatedSST2(PlantedShortcut):
    """SST-2 sentences as token IDs, with a final "!" (negative) or "." (positive) as the shortcut.

    From [Choe et al. 2020](https://arxiv.org/abs/2004.05007). All test splits contain GLUE's
    development sentences: `"test"` with the correlation reversed, and `"test_e1"`, `"test_e2"`
    and so on with the correlation of that training environment.

    Args:
        root: The directory that contains `SST-2/train.tsv` and `SST-2/dev.tsv`. Defaults to
            $FEEDLIGHT_DATA.
        marks: Whether to add the shortcut. False leaves the text unmodified, which is the
            paper's oracle.
        **kwargs: Arguments of `PlantedShortcut`.
    """

    def __init__(self, root: str | None = None, marks: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.files = SST2Files(root, reserved_tokens=MARKS, drop_last_punctuation=marks)
        self.shortcut_removed = not marks
        environments = range(len(self.train_conflict))
        self.extra_tests = [f"test_{format_environment(index)}" for index in environments]

    def get_flip_probabilities(self, split: str) -> list[tuple[float, float]]:
        if split in self.extra_tests:
            return [(fmean(self.label_noise), self.train_conflict[self.extra_tests.index(split)])]
        return super().get_flip_probabilities(split)

    def source(self, split: str) -> tuple[Tensor, Tensor, Tensor]:
        token_ids, labels = self.files.encoded["dev" if split.startswith("test") else "train"]
        rows = torch.arange(len(labels))
        if split in ("train", "val"):
            permutation = torch.randperm(len(labels), generator=generator(self.seed, "splits"))
            rows = rows[(permutation < VALIDATION_FRACTION * len(labels)) == (split == "val")]
        return token_ids[rows], labels[rows], rows

    def plant(self, inputs: Tensor, shortcuts: Tensor, rng: torch.Generator) -> Tensor:
        if self.shortcut_removed:
            return inputs
        mark_ids = torch.tensor([self.files.vocabulary[mark] for mark in MARKS], dtype=inputs.dtype)
        lengths = inputs.count_nonzero(1)
        return F.pad(inputs, (0, 1)).scatter(1, lengths[:, None], mark_ids[shortcuts, None])
