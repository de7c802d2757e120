"""Infer the schema of a number, duration or date column from its training rows."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from feedlight.preprocessing.identifiers import is_numeric_id
from feedlight.preprocessing.standalone.checks import fit_magnitude_bands
from feedlight.preprocessing.standalone.columns import MISSING_NUMBERS, Column, normalize_value
from feedlight.preprocessing.standalone.dates import parse_durations, parse_extended_dates
from feedlight.preprocessing.standalone.numeric import parse_numbers, split_quantities
from feedlight.preprocessing.standalone.parsing import (
    ParsedColumn,
    align_percentages,
    infer_day_first,
    parse_column,
)

MAX_BINS = 32
QUANTILE_LEVELS = np.linspace(0, 1, MAX_BINS + 1)
MIN_PARSED_FRACTION = 0.95
# Up to this many values are categories unless all are plain numbers, as in 1, 2, 3 and ">3".
MAX_LEVELS = 12
SAMPLE_SIZE = 100
DIGIT_PATTERN = re.compile(r"\d")


def infer_numeric_schema(
    column: Column, rows: np.ndarray, decimal: str, kind: str | None, notes: list[str]
) -> tuple[dict[str, Any], np.ndarray] | str | None:
    """Parse a column, and fit its schema.

    Args:
        column: The raw values of all splits.
        rows: The positions of the training rows.
        decimal: The decimal mark.
        kind: `"number"` or `"date"`, or `None` to infer it.
        notes: Receives a sentence for each assumption.

    Returns:
        The schema and the values of all rows; the reason for excluding the column; or `None` if
        it is not numeric.
    """
    for schema in _iterate_formats(column, rows, decimal, kind):
        parsed = parse_column(column, schema, decimal, [])
        unparsable_count = (
            int(np.isin(rows, list(parsed.unparsable)).sum()) if parsed.unparsable else 0
        )
        parsed_count = len(rows) - int(np.isnan(parsed.values[rows]).sum())
        minimum = (0.5 if kind else MIN_PARSED_FRACTION) * (parsed_count + unparsable_count)
        if parsed_count and parsed_count >= minimum:
            break
    else:
        if kind:
            examples = column.format_examples(np.ones(len(column.series), bool))
            raise ValueError(f"expected a {kind}, as `types` specifies, got {examples}.")
        return None
    values = parsed.values
    if schema["kind"] == "date":
        infer_day_first(column, None, notes, rows)  # Report the order if it is assumed.
    elif not schema.get("duration"):
        schema["percent"], values = _fit_percentages(parsed, rows)
    finite = values[rows]
    finite = finite[np.isfinite(finite)]
    ordered = np.sort(finite)
    unique = get_sorted_unique(ordered)
    if not kind:
        has_quantities = parsed.is_quantity is not None and parsed.is_quantity[rows].any()
        is_text_duration = schema.get("duration") and isinstance(
            column.series.dtype, pd.StringDtype
        )
        has_levels = unparsable_count or has_quantities or is_text_duration
        if len(unique) < 2 or (len(unique) <= MAX_LEVELS and has_levels):
            return None
        if "percent" in schema and is_numeric_id(column.name, finite, unique):
            return "an id"
    schema["missing"] = sorted(set(parsed.unparsable.values()))
    return fit_distribution(schema, ordered, len(rows) - parsed_count, len(rows)), values


def get_sorted_unique(ordered: np.ndarray) -> np.ndarray:
    """Return the distinct values of an array, without sorting it again.

    Args:
        ordered: Sorted values.
    """
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = np.diff(ordered) != 0
    return ordered[is_first]


def fit_distribution(
    schema: dict[str, Any], ordered: np.ndarray, missing_count: int, row_count: int
) -> dict[str, Any]:
    """Return the schema with its knots, and with the statistics for checking new input.

    Args:
        schema: The column's kind and format.
        ordered: The finite training values, sorted.
        missing_count: The number of missing training values.
        row_count: The number of training rows.
    """
    knots = unique = get_sorted_unique(ordered)
    if len(unique) > MAX_BINS + 1:
        knots = get_sorted_unique(_get_quantiles(ordered))
        if len(knots) <= MAX_BINS / 2:  # For example, a column that is mostly zero.
            knots = np.union1d(knots, _get_quantiles(unique))
    elif len(unique) < 2:  # A constant that `types` keeps.
        knots = unique.sum() + np.arange(2)
    bands = fit_magnitude_bands(ordered) if schema["kind"] == "number" else []
    statistics = {"missing": [missing_count, row_count], "bands": bands}
    return schema | {"knots": knots.tolist(), "gaps": missing_count > 0, "statistics": statistics}


def _get_quantiles(ordered: np.ndarray) -> np.ndarray:
    """Equivalent to `np.quantile(method="nearest")`, which is too slow for wide tables."""
    return ordered[((len(ordered) - 1) * QUANTILE_LEVELS).round().astype(int)]


def _iterate_formats(
    column: Column, rows: np.ndarray, decimal: str, kind: str | None
) -> Iterator[dict[str, Any]]:
    """Yield the formats that fit a sample, so that other formats never parse the whole column."""
    if kind != "date" and column.floats is not None:
        yield {"kind": "number"}
        return
    if kind != "date" and decimal == "," and _has_plain_start(column):
        yield {"kind": "number"}
    codes, unique = column.unique
    counts = np.bincount(codes[rows], minlength=len(unique))
    sampled = _sample_values(unique, counts)
    if sum(bool(DIGIT_PATTERN.search(text)) for text in sampled) <= len(sampled) / 2:
        return
    sample = pd.Series(sampled, dtype="string")
    if kind != "date":
        numbers, units = split_quantities(sample)
        is_number = parse_numbers(sample, decimal).notna()
        is_quantity = parse_numbers(numbers, decimal).notna() & ~is_number
        if (is_number | is_quantity).mean() > 0.5:
            # A suffix that few values have, as in the house number 12a, is not a unit.
            unit = units.fillna("").mode()[0]
            yield {"kind": "number"} | ({"unit": unit} if unit else {})
        if parse_durations(sample).notna().mean() > 0.5:
            yield {"kind": "number", "duration": True}
    if kind != "number" and parse_extended_dates(sample, None).notna().mean() >= (
        0.5 if kind else 0.8
    ):
        yield {"kind": "date", "day_first": infer_day_first(column, None, [], rows)}


def _has_plain_start(column: Column) -> bool:
    return all(re.fullmatch(r"-?\d+,\d+", text or "") for text in column.strings[:3].to_pylist())


def _sample_values(unique: Any, counts: np.ndarray) -> list[str]:
    """Return normalized training values at evenly spaced ranks, except missing values."""
    for code in np.argsort(-counts)[:8].tolist():  # Missing values may be the vast majority.
        if normalize_value(unique[code].as_py()) in MISSING_NUMBERS:
            counts[code] = 0
    ranks = np.linspace(0, counts.sum(), min(SAMPLE_SIZE, counts.sum()), endpoint=False)
    sample = unique.take(np.searchsorted(counts.cumsum(), ranks, "right")).tolist()
    return [text for text in map(normalize_value, sample) if text not in MISSING_NUMBERS]


def _fit_percentages(parsed: ParsedColumn, rows: np.ndarray) -> tuple[bool, np.ndarray]:
    """Return whether most values have a percent sign, and all values in the scale of those."""
    if parsed.is_percent is None or not parsed.is_percent.any():
        return False, parsed.values
    finite_rows = rows[np.isfinite(parsed.values[rows])]
    is_percent = bool(parsed.is_percent[finite_rows].sum() > len(finite_rows) / 2)
    typical = parsed.values[finite_rows[parsed.is_percent[finite_rows] == is_percent]]
    return is_percent, align_percentages(parsed, is_percent, np.abs(typical).max(initial=0), rows)
