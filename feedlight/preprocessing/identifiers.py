"""Recognize the columns that identify rows or entities, and so are not inputs."""

import re

import numpy as np

from feedlight.preprocessing.standalone.columns import Column, normalize_name

# These names denote an ID even if its values repeat.
ID_NAME_PATTERN = re.compile(
    r"(^|[\W_])(id|uuid|guid|idx)$|^id[\W_]|^unnamed|^(index|row)$|(^|[\W_])row[\W_]index$"
    r"|\w[\W_]+(key|no|nr)$"
)
# These also name features, such as "air quality index" and "NO", whose values repeat.
COUNTER_NAME_PATTERN = re.compile(r"(^|[\W_])(key|index|no|nr|row)$")
SERIAL_NAME_PATTERN = re.compile(r"(^|[\W_])(number|num|code|serial|ref|no\.|nr\.)$|#")
MIN_UNIQUE_NUMBER_FRACTION = 0.98
MIN_UNIQUE_STRING_FRACTION = 0.9
MEASUREMENT_PATTERN = re.compile(r"\s|\d[.,:/]\d|^\d{4}-\d\d(-\d\d|$)|^\W*\d+\W*$")


def is_named_id(name: str, unique_count: int, count: int) -> bool:
    """Return whether a column has the name of an ID and many values.

    A patient ID is excluded, but a hospital ID is an input.

    Args:
        name: The column's name.
        unique_count: The number of distinct values.
        count: The number of values.
    """
    return unique_count > count / 10 and bool(ID_NAME_PATTERN.search(_split_words(name)))


def is_numeric_id(name: str, values: np.ndarray, unique: np.ndarray) -> bool:
    """Return whether numbers are a counter, or integers with the name of an ID.

    Args:
        name: The column's name.
        values: The finite values, in row order.
        unique: The distinct values, sorted.
    """
    if any(value % 1 for value in unique[:8].tolist()) or (unique % 1).any():
        return False
    if is_named_id(name, len(unique), len(values)):
        return True
    if len(unique) < max(2, MIN_UNIQUE_NUMBER_FRACTION * len(values)):
        return False
    # Random draws from so few candidates would repeat.
    if unique[-1] - unique[0] < 4 * len(values) or COUNTER_NAME_PATTERN.search(_split_words(name)):
        return True
    # Any feature may be the sort key, so a sorted column needs a constant step or a name.
    steps = np.diff(values)
    is_regular = steps.min() > 0 and (steps == steps.min()).mean() > 0.5
    return bool(is_regular or (steps.min() > 0 and SERIAL_NAME_PATTERN.search(_split_words(name))))


def is_id_column(column: Column) -> bool:
    """Return whether a column looks like an ID, without the cost of inferring its type.

    Args:
        column: The raw values.
    """
    if column.is_nested:
        return False
    if column.floats is not None:
        if any(value % 1 > 0 for value in column.floats[:8].tolist()):
            return False
        values = column.floats[np.isfinite(column.floats)]
        return is_numeric_id(column.name, values, np.unique(values))
    sample = [text for text in column.strings[:50].to_pylist() if text]
    is_measurement = sum(bool(MEASUREMENT_PATTERN.search(text)) for text in sample) > 0.3 * len(
        sample
    )
    if is_measurement and not ID_NAME_PATTERN.search(_split_words(column.name)):
        return False
    codes, unique = column.unique
    is_unique = len(unique) > MIN_UNIQUE_STRING_FRACTION * len(codes)
    return is_unique or is_named_id(column.name, len(unique), len(codes))


def _split_words(name: str) -> str:
    return normalize_name(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))
