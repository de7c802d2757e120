"""Words and punctuation marks that point to one class."""

from collections.abc import Sequence

import torch
from scipy import sparse
from torch import Tensor

from feedlight.audit.detectors.base import MAX_CANDIDATES, Candidate, SearchContext
from feedlight.audit.detectors.indicators import create_indicator_rule, score_indicators


def detect_tokens(
    context: SearchContext, features: dict[str, sparse.csc_array], token_indices: Sequence[int]
) -> list[Candidate]:
    """Return the tokens that the audited model follows most against the label.

    Args:
        context: The pool and the audited model's errors.
        features: The input features of each split.
        token_indices: The features that indicate a token.
    """
    presence = (context.pool.features[:, token_indices] != 0).astype("float32")
    classes, priorities = score_indicators(presence, context)
    best = priorities.argsort(descending=True, stable=True)[:MAX_CANDIDATES]
    return [
        create_token_candidate(features, [token_indices[index]], int(classes[index]))
        for index in best[priorities[best].isfinite()].tolist()
    ]


def create_token_candidate(
    features: dict[str, sparse.csc_array], feature_indices: Sequence[int], label: int
) -> Candidate:
    """Return the candidate that suggests `label` for samples with any of the given tokens.

    Args:
        features: The input features of each split.
        feature_indices: The features that indicate the tokens.
        label: The suggested class.
    """

    def is_present(split: str, indices: Tensor) -> Tensor:
        return torch.from_numpy(features[split][:, feature_indices].sum(1) > 0)[indices]

    rule = create_indicator_rule(is_present, label)
    return Candidate("token", rule, tuple(feature_indices), label)
