"""Parse a column of numbers, durations or dates according to its schema."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from feedlight.preprocessing.standalone.columns import (
    BOOLEANS,
    MISSING_NUMBERS,
    Column,
    hash_text,
    normalize_value,
)
from feedlight.preprocessing.standalone.dates import (
    find_date_orders,
    parse_dates,
    parse_durations,
    parse_extended_dates,
)
from feedlight.preprocessing.standalone.numeric import (
    find_percentages,
    parse_numbers,
    parse_plain_numbers,
    split_quantities,
)


class ParsedColumn(NamedTuple):
    """The numeric values of a column.

    Attributes:
        values: Floats of shape `(N,)`, with NaN for missing and unparsable values.
        unparsable: The normalized values that are neither missing nor parsed, by row position.
        is_percent: The mask of the values with a percent sign, if the column has formatting.
        is_quantity: The mask of the values with a bound, a unit or a rare currency sign, likewise.
    """

    values: np.ndarray
    unparsable: dict[int, str]
    is_percent: np.ndarray | None = None
    is_quantity: np.ndarray | None = None


def parse_column(
    column: Column, schema: dict[str, Any], decimal: str, notes: list[str], salt: str | None = None
) -> ParsedColumn:
    """Parse a column of the kind `"number"` or `"date"`.

    Args:
        column: The raw values.
        schema: The column's schema. Its knots and statistics are not needed.
        decimal: The decimal mark.
        notes: Receives a sentence for each assumption.
        salt: The salt with which the schema's strings are hashed.

    Returns:
        The values. Durations are in seconds, and dates in days since 1970-01-01 UTC.
    """
    if "element" in schema:
        return ParsedColumn(_get_element(column, schema), {})
    is_duration = schema.get("duration", False)
    if schema["kind"] == "number" and not is_duration:
        if (values := parse_plain_numbers(column, decimal)) is not None:
            return ParsedColumn(values, {})
        return _parse_formatted_numbers(column, schema, decimal, salt)
    codes, unique = column.text
    text = pd.Series(unique, dtype="string")
    if is_duration:
        parsed = parse_durations(text)
    else:
        parse = parse_dates if schema.get("basic_syntax") else parse_extended_dates
        parsed = parse(text, infer_day_first(column, schema["day_first"], notes))
    is_unparsable = parsed.isna() & ~text.isin(MISSING_NUMBERS)
    return ParsedColumn(parsed.to_numpy(float)[codes], _expand_rows(text[is_unparsable], codes))


def infer_day_first(
    column: Column, default: bool | None, notes: list[str], rows: np.ndarray | None = None
) -> bool | None:
    """Infer whether dates such as `01/02/2024` start with the day.

    Args:
        column: The raw values.
        default: The result if all dates are ambiguous. Without it, dates such as `01.02.2024`
            start with the day.
        notes: Receives a sentence if the order is assumed.
        rows: The positions of the rows to inspect. Defaults to all.

    Returns:
        Whether the day is first, or `None` if no date has this format.

    Raises:
        ValueError: The order is inconsistent or cannot be determined.
    """
    codes, unique = column.text
    text = pd.Series(unique, dtype="string")
    text = text if rows is None else text[np.unique(codes[rows])]
    first_is_day, second_is_day, has_format = find_date_orders(text)
    if first_is_day and second_is_day:
        raise ValueError(f"column {column.name!r} mixes day-first and month-first dates.")
    if first_is_day or second_is_day or not has_format.any():
        return first_is_day if has_format.any() else None
    dates = text[has_format]
    cell = column.format_cell(int(np.argmax(codes == dates.index[0])))
    cause = f"{cell} may start with the day or the month."
    if default is None and not dates.str.match(r"\d+\.").all():
        raise ValueError(f"{cause} Use the format 2024-01-31.")
    order = "month first" if default is False else "day first"
    reason = "" if default is None else ", as in training"
    notes.append(f"{cause} Its dates are read {order}{reason}. 2024-01-31 is unambiguous.")
    return default is not False


def align_percentages(
    parsed: ParsedColumn,
    is_percent_column: bool,
    maximum: float,
    rows: np.ndarray | slice = slice(None),
) -> np.ndarray:
    """Convert values to the scale of training, if they differ from it in the percent sign.

    Without a sign, 15% may be written as 0.15 or as 15. The training range decides.

    Args:
        parsed: The column.
        is_percent_column: Whether most training values have a percent sign.
        maximum: The largest magnitude of the training values that are spelled like most.
        rows: The positions of the rows that decide.

    Returns:
        The values, of shape `(N,)`.
    """
    values = parsed.values
    if parsed.is_percent is None and not is_percent_column:
        return values
    is_percent = np.zeros(len(values), bool) if parsed.is_percent is None else parsed.is_percent
    differs = (is_percent != is_percent_column) & np.isfinite(values)
    if not differs[rows].any():
        return values
    # Separate statements: mypy takes minutes to resolve the overloads of the nested expression.
    selected: np.ndarray = values[rows]
    mask: np.ndarray = differs[rows]
    selected = selected[mask]
    magnitude: float = np.quantile(abs(selected), 0.9)
    if is_percent_column:
        return np.where(differs & (100 * magnitude <= 1.5 * maximum), values * 100, values)
    return np.where(differs & (maximum <= 1 or magnitude > 3 * maximum), values / 100, values)


def _get_element(column: Column, schema: dict[str, Any]) -> np.ndarray:
    row_count, length = column.vectors.shape
    if length not in (0, schema["size"]):
        raise ValueError(
            f"expected {schema['size']} numbers in column {column.name!r}, got {length}."
        )
    return column.vectors[:, schema["element"]] if length else np.full(row_count, np.nan)


def _parse_formatted_numbers(
    column: Column, schema: dict[str, Any], decimal: str, salt: str | None
) -> ParsedColumn:
    codes, unique = column.unique
    raw = pd.Series(unique, dtype="string")
    values = parse_numbers(raw, decimal).to_numpy(copy=True)
    text = raw[np.isnan(values)].map(normalize_value).astype("string")
    text = text[~text.isin(MISSING_NUMBERS)]
    is_quantity = np.zeros(len(raw), bool)
    if len(text) and not schema.get("basic_syntax"):
        numbers, units = split_quantities(text)
        expected = [
            unit
            for unit in units.dropna().unique()
            if not unit or hash_text(unit, salt) == schema.get("unit")
        ]
        quantities = parse_numbers(numbers.where(units.isin(expected)), decimal)
        if schema.get("knots") == [0, 1]:
            quantities = quantities.fillna(text.map(BOOLEANS).astype(float))
        values[text.index], is_quantity[text.index] = quantities, quantities.notna()
        text = text[quantities.isna()]
    unparsable = _expand_rows(text, codes)
    return ParsedColumn(values[codes], unparsable, find_percentages(column), is_quantity[codes])


def _expand_rows(text: pd.Series, codes: np.ndarray) -> dict[int, str]:
    """Map the position of each row whose code is in the index of `text` to its string."""
    rows = np.flatnonzero(np.isin(codes, text.index))
    return dict(zip(rows.tolist(), text[codes[rows]].tolist(), strict=True))
