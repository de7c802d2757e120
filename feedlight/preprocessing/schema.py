"""Infer the type and the encoding of each column from a table's training rows.

A column's schema has these keys, all of which are JSON values:

- `name` and `kind`: `"number"`, `"date"`, `"category"` or `"text"`.
- Numbers and dates: the quantiles `knots`, the number of `bins`, whether training has `gaps`, and
  the unparsable strings that are `missing` values.
- Their format: `percent`, `unit`, `duration`, `day_first`, and the `element` and `size` of a list.
- Categories and text: the `values`, the `aliases` of categories, and the `length` in tokens.
- `statistics`, for checking new input: counts of `missing` and `unknown` values, each with its
  total, and the magnitude `bands`.
- `unused`, in a loaded or exported model that masks the entire column.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from feedlight.preprocessing.numeric_schema import MAX_BINS, fit_distribution, infer_numeric_schema
from feedlight.preprocessing.standalone.columns import Column
from feedlight.preprocessing.standalone.encoding import compute_quantiles, encode_column
from feedlight.preprocessing.standalone.numeric import count_decimal_votes
from feedlight.preprocessing.string_schema import infer_string_schema

TYPES = ("number", "date", "category", "boolean", "text")
# With fewer training rows per bin and column, a network overfits.
MIN_ROWS_PER_BIN = 30

ColumnSchema = dict[str, Any]


class FittedTable(NamedTuple):
    """The schemas of a table, and its encoded columns.

    Attributes:
        schemas: One schema per input column, or per element of a list column.
        codes: The encoded values of all rows, for each schema.
        exclusion_reasons: The reason for excluding each other column.
    """

    schemas: list[ColumnSchema]
    codes: list[np.ndarray]
    exclusion_reasons: dict[str, str]


def fit_table(
    columns: Sequence[Column],
    rows: np.ndarray,
    decimal: str,
    types: Mapping[str, str],
    notes: list[str],
) -> FittedTable:
    """Classify each column from its training rows, and encode all its rows, parsing them once.

    Args:
        columns: The candidate input columns.
        rows: The positions of the training rows.
        decimal: The decimal mark.
        types: One of `TYPES` for each column whose type is not to be inferred.
        notes: Receives a sentence for each assumption.

    Returns:
        The schemas and the encoded columns.
    """
    table = FittedTable([], [], {})
    for column in columns:
        for result in _fit_column(column, rows, decimal, types.get(column.name), notes):
            if isinstance(result, str):
                table.exclusion_reasons[column.name] = result
            else:
                table.schemas.append({"name": column.name, **result[0]})
                table.codes.append(result[1])
    width = len(columns) + sum(bool(schema.get("element")) for schema in table.schemas)
    max_bins = int(np.clip(len(rows) / max(1, width) / MIN_ROWS_PER_BIN, 1, MAX_BINS))
    for schema in table.schemas:
        if "knots" in schema:
            schema["bins"] = min(max_bins, len(schema["knots"]) - 1)
    return table


def infer_decimal_mark(
    columns: Sequence[Column], rows: np.ndarray, separator: str | None, notes: list[str]
) -> str:
    """Infer the decimal mark of a training table.

    Args:
        columns: The candidate input columns.
        rows: The positions of the training rows.
        separator: The field separator of a text file.
        notes: Receives a sentence if the mark is assumed.

    Returns:
        `"."` or `","`.

    Raises:
        ValueError: All numbers are ambiguous, such as `1,234`, and the mark changes their order.
    """
    mark, ambiguous = count_decimal_votes(columns, rows)
    if mark:
        return mark
    error = None
    for column, text in ambiguous.items():
        cell, has_comma = column.format_cell(text.index[0]), text.str.contains(",").any()
        strings = pd.Series(column.strings.take(rows), dtype="string")
        has_integers = strings.str.fullmatch(r"\D*[1-9]\d{0,2}\D*").any()
        # A writer that omits the fraction of 848.000 would also shorten the fraction of 49.020.
        if has_integers and text.str.endswith("0").any():
            mark = "." if has_comma else ","
        elif has_comma and separator == ";" and not has_integers:
            mark = ","
        elif has_comma or (has_integers and separator == ";"):
            error = (
                error or f"{cell} may or may not have a decimal comma. Set `decimal` (--decimal)."
            )
        if mark:
            notes.append(f"{cell} is read with the decimal mark {mark!r}. --decimal overrides it.")
            return mark
    if error:
        raise ValueError(error)
    return "."


def _fit_column(
    column: Column, rows: np.ndarray, decimal: str, kind: str | None, notes: list[str]
) -> Iterator[tuple[ColumnSchema, np.ndarray] | str]:
    """Yield each schema with the encoded rows, or the reason for excluding the column."""
    if column.is_nested and kind in (None, "number"):
        first = next((value for value in column.series.dropna() if len(value)), [""])
        if isinstance(first, Mapping) or not isinstance(next(iter(first)), str):
            yield from _fit_vectors(column, rows)
            return
        kind = kind or "text"  # A list of tags.
    numeric = None
    if kind in (None, "number", "date"):
        numeric = infer_numeric_schema(column, rows, decimal, kind, notes)
    if isinstance(numeric, tuple):
        yield numeric[0], compute_quantiles(numeric[1], numeric[0])
    elif isinstance(schema := numeric or infer_string_schema(column, rows, kind), str):
        yield schema
    else:
        yield schema, encode_column(column, schema, decimal, notes).codes


def _fit_vectors(column: Column, rows: np.ndarray) -> Iterator[tuple[ColumnSchema, np.ndarray]]:
    for index, values in enumerate(column.vectors.T):
        schema = {
            "kind": "number",
            "element": index,
            "size": column.vectors.shape[1],
            "missing": [],
        }
        training = values[rows]
        ordered = np.sort(training[np.isfinite(training)])
        schema = fit_distribution(schema, ordered, int(np.isnan(training).sum()), len(rows))
        yield schema, compute_quantiles(values, schema)
