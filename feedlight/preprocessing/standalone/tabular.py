"""Convert a table to a model's input tensor. Requires torch, pandas and pyarrow."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from feedlight.preprocessing.standalone.checks import (
    MAX_UNEXPLAINED_COUNT,
    InputReport,
    compute_tolerated_count,
)
from feedlight.preprocessing.standalone.columns import (
    MISSING_NUMBERS,
    MISSING_VALUES,
    TOKEN_PATTERN,
    Column,
    factorize_text,
    normalize_name,
    normalize_text,
)
from feedlight.preprocessing.standalone.encoding import EncodedColumn, encode_column, stack_columns
from feedlight.preprocessing.standalone.numeric import count_decimal_votes, parse_numbers

__all__ = [
    "MISSING_NUMBERS",
    "MISSING_VALUES",
    "TOKEN_PATTERN",
    "factorize_text",
    "normalize_name",
    "normalize_text",
    "parse_numbers",
    "prepare",
]

MAX_UNPARSABLE_FRACTION = 0.1


def prepare(
    table: pd.DataFrame,
    inputs: dict[str, Any],
    check_inputs: bool = True,
    notes: list[str] | None = None,
) -> torch.Tensor:
    """Convert a table to the input of an exported model.

    Args:
        table: `N` rows. The order and case of the column names, and extra columns, are ignored.
        inputs: The value of `"inputs"` in the model's `model.json`.
        check_inputs: Whether to reject a column that is mostly unseen, unparsable or missing, or is
            off by orders of magnitude, unlike in training.
        notes: Receives the message of each `InputWarning`.

    Returns:
        The concatenated results of `encode_column`, as `float32` of shape `(N, D)`.

    Raises:
        ValueError: A column is absent, or the check fails.
    """
    schemas, report = (
        [schema for schema in inputs["columns"] if "unused" not in schema],
        InputReport(),
    )
    columns, separator = select_columns(table, schemas), table.attrs.get("separator")
    decimal = _select_decimal_mark(columns, inputs | {"columns": schemas}, separator, report.notes)
    encode = partial(encode_column, decimal=decimal, notes=report.notes, salt=inputs.get("salt"))
    encoded = list(map(encode, columns, schemas))
    if check_inputs:
        # An empty row is evidence about no column, unless all rows are empty.
        is_counted = ~np.logical_and.reduce([column.is_missing for column in encoded])
        is_counted |= len(schemas) == 1 or not is_counted.any()
        for column, schema, result in zip(columns, schemas, encoded, strict=True):
            _check_column(column, schema, result, is_counted, report)
    report.finish(notes)
    codes = [column.codes for column in encoded]
    for index, schema in enumerate(inputs["columns"]):
        if "unused" in schema:  # The model masks it, so any value gives the same prediction.
            codes.insert(index, np.full((len(table), schema.get("length", 1)), -1))
    return stack_columns(codes)


def select_columns(table: pd.DataFrame, schemas: Sequence[dict[str, Any]]) -> list[Column]:
    """Return the column of each schema, or raise `ValueError` if one is absent.

    Args:
        table: The raw table.
        schemas: The schemas of the input columns.
    """
    series = {normalize_name(name): column for name, column in reversed(list(table.items()))}
    names = {schema["name"]: normalize_name(schema["name"]) for schema in schemas}
    if missing := [name for name, key in names.items() if key not in series]:
        raise ValueError(f"the model needs the columns {', '.join(missing)}.")
    columns = {name: Column(series[key]) for name, key in names.items()}
    return [columns[schema["name"]] for schema in schemas]


def parse_numeric_column(column: pd.Series, schema: dict[str, Any], decimal: str) -> pd.Series:
    """Return the numbers, or the dates as days since 1970-01-01, with NaN for other values.

    Args:
        column: The raw values.
        schema: The column's schema, of kind `"number"` or `"date"`.
        decimal: The decimal mark.
    """
    return pd.Series(
        encode_column(Column(column), schema, decimal, []).numbers, column.index, name=column.name
    )


def _select_decimal_mark(
    columns: list[Column], inputs: dict[str, Any], separator: str | None, notes: list[str]
) -> str:
    """Use the unambiguous numbers, then the training range, the separator and the training mark."""
    pairs = zip(columns, inputs["columns"], strict=True)
    schemas = {column: schema for column, schema in pairs if schema["kind"] == "number"}
    mark, ambiguous = count_decimal_votes(list(schemas), np.arange(len(columns[0].series)))
    if mark or not ambiguous or any(schema.get("basic_syntax") for schema in schemas.values()):
        return mark or inputs["decimal"]
    scores = dict.fromkeys(".,", 0)
    for column, text in ambiguous.items():
        low, *_, high = schemas[column]["knots"]
        for candidate in scores:
            values = parse_numbers(text, candidate)
            scores[candidate] += values.between(
                min(low / 3, 3 * low), max(high / 3, 3 * high)
            ).sum()
    has_comma = any(text.str.contains(",").any() for text in ambiguous.values())
    default = "," if separator == ";" and has_comma else inputs["decimal"]
    other = "." if default == "," else ","
    mark = other if scores[other] > 2 * scores[default] else default
    if mark != inputs["decimal"] or (
        separator != inputs.get("separator") and scores[other] == scores[default]
    ):
        column, text = next(iter(ambiguous.items()))
        notes.append(f"{column.format_cell(text.index[0])} is read with the decimal mark {mark!r}.")
    return mark


def _check_column(
    column: Column,
    schema: dict[str, Any],
    encoded: EncodedColumn,
    is_counted: np.ndarray,
    report: InputReport,
) -> None:
    statistics, total = schema.get("statistics", {}), int(is_counted.sum())
    missing_count, count = (
        int((encoded.is_missing & is_counted).sum()),
        int(encoded.is_unknown.sum()),
    )
    filled_count, prefix = total - missing_count, f"Column {column.name!r}:"
    message = f"{prefix} {missing_count:,} of {total:,} values are missing"
    if statistics or not schema.get("gaps"):
        report.check_count(missing_count, total, statistics.get("missing"), lambda: message)

    def describe_unknown() -> str:
        examples, counts = (
            column.format_examples(encoded.is_unknown),
            f"{count:,} of {filled_count:,} values",
        )
        if encoded.numbers is None:
            return f"{prefix} {counts} are unseen, such as {examples}"
        kind = "time or duration" if schema.get("duration") else schema["kind"]
        return f"{prefix} {counts} are unparsable: expected a {kind}, got {examples}"

    if encoded.numbers is None:
        report.check_count(count, filled_count, statistics.get("unknown"), describe_unknown)
        return
    if count:
        # Unlike a category, a number is expected to parse even in a single row.
        tolerated_count = (
            compute_tolerated_count(len(schema["missing"])) if schema["missing"] else 0
        )
        is_frequent = count > MAX_UNPARSABLE_FRACTION * filled_count + MAX_UNEXPLAINED_COUNT
        if count > tolerated_count and (is_frequent or count > total / 2):
            report.errors.append(f"{describe_unknown()}.")
        else:
            report.notes.append(f"{describe_unknown()}. They are treated as missing.")

    def describe_magnitudes(mask: np.ndarray) -> str:
        expected = f"values from {schema['knots'][0]:.4g} to {schema['knots'][-1]:.4g}"
        return (
            f"{prefix} {mask.sum():,} of {filled_count:,} values are off by orders of magnitude: "
            f"expected {expected}, got {column.format_examples(mask)}. "
            "Check the unit and the decimal mark."
        )

    report.check_magnitudes(encoded.numbers, statistics.get("bands", []), describe_magnitudes)
