"""Check that a label column holds classes rather than measurements."""

import numpy as np
import pandas as pd

from feedlight.errors import FeedlightError, require
from feedlight.preprocessing.standalone import tabular

MIN_SAMPLES = 20
MAX_CLASSES = 1000
MAX_DISCRETE_VALUES = 20
HISTOGRAM_BINS = 7
MIN_VALUES_PER_BIN = 4


def validate_classes(column_name: str, classes: list[str], counts: np.ndarray) -> None:
    """Raise `FeedlightError` if there are too few samples, or too few or too many classes.

    Args:
        column_name: The label column.
        classes: The `C` class names.
        counts: The number of samples per class, of shape `(C,)`.
    """
    row_count = int(counts.sum())
    if row_count < MIN_SAMPLES:
        raise FeedlightError(f"Expected at least {MIN_SAMPLES} labeled samples, got {row_count}.")
    if len(classes) > (limit := min(MAX_CLASSES, row_count // 2)):
        raise FeedlightError(
            f"Expected at most {limit:,} classes in the {row_count:,} rows of {column_name!r}, "
            f"got {len(classes):,}. Bin a continuous label first."
        )
    require(len(classes) > 1, f"Expected at least 2 classes, got only {classes[0]!r}.")


def reject_continuous_label(column_name: str, classes: list[str], counts: np.ndarray) -> None:
    """Raise `FeedlightError` if the classes are rounded measurements.

    Args:
        column_name: The label column.
        classes: The `C` class names.
        counts: The number of samples per class, of shape `(C,)`.
    """
    numbers = parse_numbers_with_any_mark(pd.Series(classes, dtype="string")).to_numpy()
    histogram = pd.Series(counts).groupby(np.where(np.isfinite(numbers), numbers, np.nan)).sum()
    if len(histogram) <= max(MAX_DISCRETE_VALUES, 0.9 * len(classes)):
        return
    values, counts = histogram.index.to_numpy(), histogram.to_numpy()
    # Codes with a decimal point, such as ICD-9's, are irregularly spaced and each is frequent.
    gaps = np.diff(values)
    is_grid = np.isclose(gaps, gaps.min()).mean() > 0.5
    is_fractional = (values % 1).any() and (is_grid or np.median(counts) < 5)
    if is_fractional or _is_bell_shaped(counts):
        raise FeedlightError(
            f"Expected classes in {column_name!r}, got a continuous label: {len(values):,} "
            f"distinct numbers from {values[0]:g} to {values[-1]:g}. Bin it first. If the numbers "
            "are class codes, prefix them with a letter."
        )


def parse_numbers_with_any_mark(column: pd.Series) -> pd.Series:
    """Return the column as floats, using the decimal mark with which most values parse.

    Args:
        column: A column of any type.
    """
    return max((tabular.parse_numbers(column, mark) for mark in ".,"), key=pd.Series.count)


def _is_bell_shaped(counts: np.ndarray) -> bool:
    """Return whether frequencies rise and then fall. Those of class indices are flat or sorted."""
    if len(counts) < HISTOGRAM_BINS * MIN_VALUES_PER_BIN:
        return False
    heights = np.array([part.mean() for part in np.array_split(counts, HISTOGRAM_BINS)])
    peak, steps = heights.argmax(), np.diff(heights)
    is_unimodal = (steps[:peak] >= 0).all() and (steps[peak:] <= 0).all()
    return bool(is_unimodal and max(heights[0], heights[-1]) < heights[peak] / 2)
