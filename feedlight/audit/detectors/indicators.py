"""One-sided features: present in few samples, and evidence for one class only where present."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from scipy import sparse
from torch import Tensor

from feedlight.audit.detectors.base import ABSTAIN, Rule, SearchContext
from feedlight.audit.evidence import compute_priority
from feedlight.audit.sample_pool import multiply

MIN_SUPPORT = 10
# How much more frequent a feature is in its class. An odds ratio would also admit stop words.
MIN_FREQUENCY_RATIO = 2
# The number of standard errors of the log odds ratio. It is high because of multiple testing.
MIN_SIGNIFICANCE = 4


class IndicatorScores(NamedTuple):
    """One entry per indicator.

    Attributes:
        classes: The class for which it is evidence.
        priorities: How much the audited model follows it. `-inf` if it does not predict the label.
    """

    classes: Tensor
    priorities: Tensor


def score_indicators(presence: sparse.sparray, context: SearchContext) -> IndicatorScores:
    """Score binary features from counts alone, so that thousands take milliseconds.

    Args:
        presence: Ones where a sample of the pool has a feature, of shape `(N, T)`.
        context: The pool and the audited model's errors.

    Returns:
        The scores of the `T` features.
    """
    class_count = context.pool.num_classes
    one_hot = torch.eye(class_count)[context.pool.labels]
    totals = torch.stack([one_hot, one_hot * context.ranking_outcomes[:, None]], 1)
    present = multiply(presence.T, totals.flatten(1)).view(-1, 2, class_count)
    # The axes are: feature, (size, correct count), class, (absent, present).
    counts = torch.stack([totals.sum(0) - present, present], 3)
    sizes = counts[:, 0]
    # The 2 x 2 table of each class against the rest.
    tables = torch.stack([sizes, sizes.sum(1, keepdim=True) - sizes], 2) + 0.5
    log_odds_ratios = tables.log().diff(dim=3).diff(dim=2)[:, :, 0, 0].neg()
    significances = log_odds_ratios / tables.reciprocal().sum((2, 3)).sqrt()
    significance, classes = significances.max(1)
    is_predictive = (significance >= MIN_SIGNIFICANCE) & (sizes[..., 1].sum(1) >= MIN_SUPPORT)
    in_class, elsewhere = (tables[..., 1] / tables.sum(3))[torch.arange(len(classes)), classes].T
    is_predictive &= in_class >= MIN_FREQUENCY_RATIO * elsewhere
    is_suggested = torch.eye(class_count)[classes][:, None, :, None]
    loss = (counts * (1 - is_suggested)).unbind(1)
    gain = (counts * is_suggested).flip(3).unbind(1)
    priorities = compute_priority(loss, gain)
    return IndicatorScores(classes, priorities.masked_fill(~is_predictive, -torch.inf))


def create_indicator_rule(is_present: Callable[[str, Tensor], Tensor], label: int) -> Rule:
    """Return a rule that suggests `label` where a feature is present, and otherwise abstains.

    Args:
        is_present: Maps a split's name and sample indices to booleans.
        label: The suggested class.
    """

    def apply_rule(split: str, indices: Tensor) -> tuple[Tensor, Tensor]:
        return torch.where(is_present(split, indices), label, ABSTAIN), torch.ones(len(indices))

    return apply_rule
