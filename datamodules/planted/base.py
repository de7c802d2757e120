"""Base class of benchmarks that add label noise and a synthetic shortcut to real data."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

import torch
from torch import Tensor

from feedlight.data import Split
from feedlight.datamodules.base import EnvironmentDataModule
from feedlight.errors import require, validate_range
from feedlight.seeding import generator


class PlantedShortcut(EnvironmentDataModule):
    """A dataset with noisy labels and a synthetic shortcut that is correlated with them.

    Subclasses implement `source` and `plant`. The construction follows
    [Arjovsky et al. 2019](https://arxiv.org/abs/1907.02893).

    Args:
        label_noise: Probability that a label is flipped, or one probability per given
            environment. The test split uses their mean.
        train_conflict: Probability that the shortcut differs from the label, per given
            environment. Training and validation samples are divided evenly among them.
        test_conflict: Probability that the shortcut differs from the label in the test split.
        minority_share: Fraction of samples to keep in every class except class 0.
        predict_shortcut: Use the shortcut as the label, and the true class as the attribute.
    """

    num_classes = 2
    wrong_class: Literal["random", "next"] = "random"

    def __init__(
        self,
        label_noise: float | Sequence[float] = 0.25,
        train_conflict: Sequence[float] = (0.2, 0.1),
        test_conflict: float = 0.9,
        minority_share: float = 1.0,
        predict_shortcut: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(train_conflict, "Expected at least one value in `train_conflict`, got none.")
        if not isinstance(label_noise, Sequence):
            label_noise = [label_noise] * len(train_conflict)
        expected = f"Expected {len(train_conflict)} values in `label_noise`, one per environment"
        require(len(label_noise) == len(train_conflict), f"{expected}, got {len(label_noise)}.")
        validate_range("test_conflict", test_conflict, ge=0, le=1)
        validate_range("minority_share", minority_share, ge=0, le=1)
        for noise, conflict in zip(label_noise, train_conflict, strict=True):
            validate_range("label_noise", noise, ge=0, le=1)
            validate_range("train_conflict", conflict, ge=0, le=1)
        self.label_noise = label_noise
        self.train_conflict = train_conflict
        self.test_conflict = test_conflict
        self.minority_share = minority_share
        self.predict_shortcut = predict_shortcut

    def source(self, split: str) -> tuple[Tensor, Tensor, Tensor]:
        """Load one split of the unmodified dataset.

        Args:
            split: The name of the split.

        Returns:
            The inputs `(N, ...)`, their true classes `(N,)`, and their row indices in the source
            dataset `(N,)`.
        """
        raise NotImplementedError

    def plant(self, inputs: Tensor, shortcuts: Tensor, rng: torch.Generator) -> Tensor:
        """Add the shortcut to the inputs.

        Args:
            inputs: Unmodified inputs of shape `(N, ...)`.
            shortcuts: Shortcut values in `[0, num_classes)`, of shape `(N,)`.
            rng: The generator to use for all random draws.

        Returns:
            The modified inputs, of shape `(N, ...)`.
        """
        raise NotImplementedError

    def get_flip_probabilities(self, split: str) -> list[tuple[float, float]]:
        """Return the label noise and the conflict probability of each environment of a split.

        Args:
            split: The name of the split.
        """
        if split == "test":
            return [(fmean(self.label_noise), self.test_conflict)]
        return list(zip(self.label_noise, self.train_conflict, strict=True))

    def build(self, split: str) -> Split:
        inputs, classes, ids = self.source(split)
        rng = generator(self.seed, "colouring", split)  # The spelling is part of the seed.
        noise, conflict = torch.tensor(self.get_flip_probabilities(split)).T
        environments = torch.randperm(len(classes), generator=rng) % len(conflict)
        labels = self._flip_classes(classes, noise[environments], rng)
        shortcuts = self._flip_classes(labels, conflict[environments], rng)
        labels, attributes = (shortcuts, classes) if self.predict_shortcut else (labels, shortcuts)
        mask = (labels == 0) | (torch.rand(len(labels), generator=rng) < self.minority_share)
        inputs = self.plant(inputs[mask], shortcuts[mask], rng)
        return Split(inputs, labels[mask], attributes[mask], environments[mask], ids[mask].tolist())

    def _flip_classes(self, classes: Tensor, probabilities: Tensor, rng: torch.Generator) -> Tensor:
        is_flipped = torch.rand(len(classes), generator=rng) < probabilities
        max_offset = 1 if self.wrong_class == "next" else self.num_classes - 1
        offsets = torch.randint(1, max_offset + 1, classes.shape, generator=rng)
        return torch.where(is_flipped, classes + offsets, classes) % self.num_classes
