"""Slices of one or two columns in which a user's model makes errors that a linear model avoids."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from feedlight.audit.detectors.base import Candidate, SearchContext
from feedlight.audit.detectors.columns import DiscreteColumn
from feedlight.audit.detectors.indicators import create_indicator_rule

MAX_SLICES, BEAM_WIDTH = 3, 4
# McNemar's z-score. It is high because of multiple testing.
MIN_SIGNIFICANCE = 5
# The factor by which a second predicate must increase the score.
MIN_REFINEMENT_GAIN = 1.1


class _Predicate(NamedTuple):
    """The codes from `low` to `high` of one column, with the score of the resulting slice."""

    score: float
    column_index: int
    low: int
    high: int

    def match_codes(self, codes: Tensor) -> Tensor:
        return (codes >= self.low) & (codes <= self.high)


def detect_slices(context: SearchContext, columns: Sequence[DiscreteColumn]) -> list[Candidate]:
    """Return the slices with the most significant excess of errors over the linear probe.

    A slice that is hard for every model has no excess, so it is not reported.

    Args:
        context: The pool, and the predictions of the audited model and the probe.
        columns: The columns to examine.
    """
    pool, candidates = context.pool, []
    excess = (context.is_probe_correct.double() - context.is_correct.double())[: pool.train_count]
    if not columns or not excess.any():
        return []
    codes = [column.read_codes("train", pool.indices["train"]) for column in columns]
    for _ in range(MAX_SLICES):
        centered = excess - excess.mean().clamp(min=0)
        predicates = _search_slice(centered, codes, columns)
        is_member = torch.stack([p.match_codes(codes[p.column_index]) for p in predicates]).all(0)
        if centered[is_member].sum() <= MIN_SIGNIFICANCE * centered[is_member].norm():
            break
        label = context.predictions[: pool.train_count][is_member & (excess > 0)].mode().values
        candidates.append(_create_candidate(predicates, columns, int(label)))
        excess = excess.masked_fill(is_member, 0)
    return candidates


def _search_slice(
    excess: Tensor, codes: list[Tensor], columns: Sequence[DiscreteColumn]
) -> list[_Predicate]:
    """Refine the best single predicates by a second one, and then refit the first."""

    def rank_predicates(indices: Sequence[int], parent: _Predicate | None) -> list[_Predicate]:
        rows = parent.match_codes(codes[parent.column_index]).nonzero()[:, 0] if parent else ...
        fitted = (_fit_predicate(excess[rows], codes[i][rows], i, columns[i]) for i in indices)
        return sorted(fitted, reverse=True)

    singles = rank_predicates(range(len(columns)), None)[:BEAM_WIDTH]
    best, best_score = singles[:1], MIN_REFINEMENT_GAIN * singles[0].score
    for first in singles if len(columns) > 1 else ():
        others = [index for index in range(len(columns)) if index != first.column_index]
        second = rank_predicates(others, first)[0]
        refitted = rank_predicates([first.column_index], second)[0]
        if refitted.score > best_score:
            best, best_score = [refitted, second], refitted.score
    return best


def _fit_predicate(excess: Tensor, codes: Tensor, index: int, column: DiscreteColumn) -> _Predicate:
    """Return the category, or the range of bins, that maximizes `sum(excess) / sqrt(size)`."""
    totals = torch.stack([codes.bincount(x, column.code_count) for x in (excess, None)])
    low = high = torch.arange(column.code_count)
    if column.is_ordered:
        low, high = torch.triu_indices(column.code_count, column.code_count)
    cumulative = F.pad(totals.cumsum(1), (1, 0))
    sums, sizes = cumulative[:, high + 1] - cumulative[:, low]
    # Code 0, a missing number, is not adjacent to the lowest bin.
    is_valid = (sizes > 0) & ((low > 0) | (high == 0))
    score, best = (sums / sizes.sqrt()).where(is_valid, -torch.inf).max(0)
    return _Predicate(float(score), index, int(low[best]), int(high[best]))


def _create_candidate(
    predicates: list[_Predicate], columns: Sequence[DiscreteColumn], label: int
) -> Candidate:
    pairs = [(predicate, columns[predicate.column_index]) for predicate in predicates]

    def is_member(split: str, indices: Tensor) -> Tensor:
        return torch.stack([p.match_codes(c.read_codes(split, indices)) for p, c in pairs]).all(0)

    features = tuple(index for _, column in pairs for index in column.feature_indices)
    detail = " and ".join(column.describe_codes(p.low, p.high) for p, column in pairs)
    return Candidate("slice", create_indicator_rule(is_member, label), features, label, detail)
