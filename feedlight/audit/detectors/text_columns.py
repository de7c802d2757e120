"""A text column that predicts the label without the other columns, as SNLI's hypothesis does."""

from collections.abc import Sequence

import torch
from torch import Tensor

from feedlight.audit.detectors.base import Candidate, SearchContext, predict_with_margin
from feedlight.audit.probes import Probes, ProbeSpec
from feedlight.audit.sample_pool import FeatureReader, SamplePool


def detect_text_columns(
    context: SearchContext, read_features: FeatureReader, columns: Sequence[Sequence[int]]
) -> list[Candidate]:
    """Return one candidate per text column: a linear probe on that column alone.

    Args:
        context: The pool.
        read_features: Maps a split's name and sample indices to their features.
        columns: The feature indices of each text column.
    """
    return [create_text_column_candidate(context.pool, read_features, column) for column in columns]


def create_text_column_candidate(
    pool: SamplePool, read_features: FeatureReader, feature_indices: Sequence[int]
) -> Candidate:
    """Return the candidate of one text column.

    Args:
        pool: The samples on which its probe is fitted.
        read_features: Maps a split's name and sample indices to their features.
        feature_indices: The features of the column.
    """
    other_features = sorted(set(range(pool.features.shape[1])).difference(feature_indices))
    probe = Probes(pool, [ProbeSpec(other_features, torch.zeros_like(pool.labels))])

    def apply_rule(split: str, indices: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = probe.predict(pool.normalize(read_features(split, indices)), indices)
        return predict_with_margin(probabilities[:, 0].clamp(min=1e-12).log())

    return Candidate("text_column", apply_rule, tuple(feature_indices))
