"""Single columns that predict the label, as a whole or through one rare value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from torch import Tensor

from feedlight.audit.detectors.base import (
    MAX_CANDIDATES,
    Candidate,
    SearchContext,
    predict_with_margin,
)
from feedlight.audit.detectors.indicators import create_indicator_rule, score_indicators
from feedlight.audit.sample_pool import FOLD_COUNT, SamplePool
from feedlight.audit.statistics import compute_class_weights
from feedlight.metrics import compute_contingency_table

MAX_VALUE_COVERAGE = 0.2


@dataclass(frozen=True)
class DiscreteColumn:
    """A column of categories, or of numbers that are cut into bins.

    Attributes:
        read_codes: Maps a split's name and sample indices to codes below `code_count`.
        code_count: The number of codes.
        feature_indices: The model's input features that encode the column.
        value_names: The names of the codes that can be a finding by themselves.
        is_ordered: Whether the codes are bins of numbers.
        describe_codes: Maps the first and the last code of a range to a condition in words.
    """

    read_codes: Callable[[str, Tensor], Tensor]
    code_count: int
    feature_indices: tuple[int, ...]
    value_names: dict[int, str]
    is_ordered: bool = True
    describe_codes: Callable[[int, int], str] = "bins {} to {}".format


def get_bin_count(pool: SamplePool) -> int:
    """Return the number of quantile bins for a numeric column, at about 50 samples per bin.

    Args:
        pool: The samples to bin.
    """
    return min(max(pool.train_count // 50, 10), 32)


def detect_columns(context: SearchContext, columns: Sequence[DiscreteColumn]) -> list[Candidate]:
    """Return the most predictive columns, and the rare values that the audited model follows.

    Args:
        context: The pool and the audited model's errors.
        columns: The columns to examine.
    """
    pool, scored_columns, values = context.pool, [], []
    weights = compute_class_weights(pool.labels)
    for column in columns:
        candidate = create_column_candidate(pool, column)
        is_aligned = pool.collect(candidate.apply)[:, 0] == pool.labels
        scored_columns.append((float(weights @ is_aligned.float()), candidate))
        if column.value_names:
            values += _find_rare_value(context, column)
    return [
        candidate
        for scored in (scored_columns, values)
        for _, candidate in sorted(scored, key=lambda pair: -pair[0])[:MAX_CANDIDATES]
    ]


def create_column_candidate(pool: SamplePool, column: DiscreteColumn) -> Candidate:
    """Return the candidate that suggests the class in which a code is most frequent.

    The rule is cross-fitted, because many small categories would otherwise seem predictive.

    Args:
        pool: The samples on which the rule is fitted.
        column: The column that it reads.
    """
    indices, shape = pool.indices["train"], (FOLD_COUNT + 1, column.code_count, pool.num_classes)
    codes = column.read_codes("train", indices)
    by_fold = compute_contingency_table(indices % FOLD_COUNT, codes, pool.train_labels, shape=shape)
    counts = by_fold.sum(0) - by_fold  # The last fold is empty, so its rule uses all samples.
    class_sizes = counts.sum(1, keepdim=True).clamp(min=10)
    # The same pseudo-frequency for every class, so that an empty cell favors none.
    scores = (counts / class_sizes + 0.5 / class_sizes.float().mean()).log()
    classes, margins = (
        values.view(shape[:2]) for values in predict_with_margin(scores.flatten(0, 1))
    )

    def apply_rule(split: str, indices: Tensor) -> tuple[Tensor, Tensor]:
        cells = indices % FOLD_COUNT if split == "train" else -1, column.read_codes(split, indices)
        return classes[cells], margins[cells]

    return Candidate("column", apply_rule, column.feature_indices)


def _find_rare_value(
    context: SearchContext, column: DiscreteColumn
) -> list[tuple[float, Candidate]]:
    codes = context.pool.collect(column.read_codes)
    entries = np.ones(len(codes), np.float32), (np.arange(len(codes)), codes.numpy())
    presence = sparse.coo_array(entries, (len(codes), column.code_count))
    classes, priorities = score_indicators(presence, context)
    is_rare = codes.bincount(minlength=column.code_count) <= MAX_VALUE_COVERAGE * len(codes)
    is_eligible = (is_rare & priorities.isfinite()).tolist()
    eligible = [code for code in column.value_names if is_eligible[code]]
    if not eligible:
        return []
    code = eligible[int(priorities[eligible].argmax())]
    label, name = int(classes[code]), column.value_names[code]
    rule = create_indicator_rule(lambda *rows: column.read_codes(*rows) == code, label)
    return [
        (float(priorities[code]), Candidate("value", rule, column.feature_indices, label, name))
    ]
