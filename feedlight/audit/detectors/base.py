"""The detector protocol, and the candidates that detectors return."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import torch
from torch import Tensor

from feedlight.audit.sample_pool import SamplePool
from feedlight.training.run import Run

# The suggestion of a one-sided rule for samples that lack its feature.
ABSTAIN = -1
MAX_CANDIDATES = 40

Kind = Literal[
    "column", "value", "slice", "token", "text_column", "combination", "direction", "pixels"
]
Rule = Callable[[str, Tensor], tuple[Tensor, Tensor]]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A simple rule that predicts the label from one feature.

    Attributes:
        kind: What the rule reads.
        rule: Maps a split's name and `N` sample indices to the class that the feature suggests,
            or `ABSTAIN`, and to the margin of that suggestion, both of shape `(N,)`.
        feature_indices: The model's input features that the rule reads. Empty if it is spread
            over many of them, or reads the raw data.
        suggested_class: The only class that a one-sided rule suggests.
        detail: A phrase for the description, such as a column's value or a region of the image.
        heat_map: How strongly each region of an image determines the rule, of shape `(H, W)`.
    """

    kind: Kind
    rule: Rule
    feature_indices: tuple[int, ...] = ()
    suggested_class: int | None = None
    detail: str = ""
    heat_map: Tensor | None = None

    def apply(self, split: str, indices: Tensor) -> Tensor:
        """Evaluate the rule in batches.

        Args:
            split: The name of the split.
            indices: Sample indices of shape `(N,)`.

        Returns:
            The suggestions and the margins as floats, of shape `(N, 2)`.
        """
        # Filled in place: small results between large freed batches would fragment the heap.
        results = torch.empty(len(indices), 2)
        # A rule over all features is memory-bound, and one over a few is bound by overhead.
        batch_size = 2048 if self.kind in ("combination", "direction", "pixels") else 2**18
        for rows in torch.arange(len(indices)).split(batch_size):
            results[rows, 0], results[rows, 1] = (
                values.float() for values in self.rule(split, indices[rows])
            )
        return results

    def suggest_classes(self, split: str, sample_count: int) -> Tensor:
        """Return the suggestions `(N,)` for a complete split, which are computed only once.

        Args:
            split: The name of the split.
            sample_count: Its size.
        """
        if split not in self._suggestions:
            self._suggestions[split] = self.apply(split, torch.arange(sample_count))[:, 0].long()
        return self._suggestions[split]

    @cached_property
    def _suggestions(self) -> dict[str, Tensor]:
        return {}


@dataclass(frozen=True)
class SearchContext:
    """What every detector receives.

    Attributes:
        pool: The samples to search.
        predictions: The audited model's class for each of them, of shape `(N,)`.
        is_probe_correct: Whether a cross-fitted linear model is correct on each, of shape `(N,)`.
        run: Creates Trainers that log to the audit's directory.
        is_external: Whether the audited model is the user's.
    """

    pool: SamplePool
    predictions: Tensor
    is_probe_correct: Tensor
    run: Run
    is_external: bool = True

    @cached_property
    def is_correct(self) -> Tensor:
        """Whether the audited model is correct on each sample, of shape `(N,)`."""
        return self.predictions == self.pool.labels

    @property
    def ranking_outcomes(self) -> Tensor:
        """The `is_correct` from which priorities are computed.

        For the audit's own ERM, it is that of the probe, which does not vary with the seed.
        """
        return self.is_correct if self.is_external else self.is_probe_correct


class Detector(Protocol):
    """A function that proposes candidates. A modality binds its other arguments."""

    def __call__(self, context: SearchContext) -> Iterable[Candidate]:
        """Return candidates that are fitted on the pool's training samples."""


def predict_with_margin(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Return the class with the highest score, and its lead over the second, each `(N,)`.

    Args:
        scores: Class scores of shape `(N, C)`.
    """
    best, second = scores.topk(2).values.T
    return scores.argmax(1), best - second
