"""The protocol of an audited model."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from feedlight.audit.statistics import Estimate, estimate_mean
from feedlight.seeding import generator, get_run_seed

MAX_SENSITIVITY_SAMPLES = 400


class AuditedModel(Protocol):
    """A classifier whose dependence on features is measured.

    Attributes:
        name: How the results refer to it.
        is_external: Whether it is the user's model.
    """

    name: str
    is_external: bool

    def predict(self, split: str, indices: Tensor) -> Tensor:
        """Return predicted classes of shape `(N,)`.

        Args:
            split: The name of the split.
            indices: Sample indices of shape `(N,)`.
        """

    def predict_swapped(
        self, feature_indices: Sequence[int], indices: Tensor, donors: Tensor
    ) -> Tensor | None:
        """Return the predictions for modified samples, or `None` if the model cannot be run.

        Args:
            feature_indices: The input features to replace.
            indices: Validation sample indices of shape `(N,)`.
            donors: The validation samples from which those features are taken, of shape `(N,)`.
        """


def measure_sensitivity(
    model: AuditedModel, feature_indices: Sequence[int], indices: Tensor, is_covered: Tensor
) -> Estimate | None:
    """Return the fraction of predictions that change if features are taken from a random sample.

    Args:
        model: The audited model.
        feature_indices: The input features to replace. Without any, the result is `None`.
        indices: Validation sample indices of shape `(N,)`.
        is_covered: Which of those samples to modify, of shape `(N,)`.
    """
    if not feature_indices or not is_covered.any():
        return None
    rng = generator(get_run_seed(), "sensitivity")
    rows = indices[is_covered]
    rows = rows[torch.randperm(len(rows), generator=rng)[:MAX_SENSITIVITY_SAMPLES]]
    donors = indices[torch.randint(len(indices), rows.shape, generator=rng)]
    predictions = model.predict_swapped(feature_indices, rows, donors)
    return None if predictions is None else estimate_mean(predictions != model.predict("val", rows))
