"""Parse numbers with either decimal mark, and with signs, bounds and units."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_numeric_dtype

from feedlight.preprocessing.standalone.columns import Column, cast_floats

NUMBER_PATTERNS = {
    ".": r"[+-]?((\d+|[1-9]\d{0,2}(,\d\d\d?)*,\d{3})(\.\d*)?|\.\d+)(e[+-]?\d+)?|[+-]?inf",
    ",": r"[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)(e[+-]?\d+)?|[+-]?inf",
}
CURRENCY_PATTERN = (
    r"(\b[a-z]{1,2})?\$|\p{Sc}|^(usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|kr\.?|rs\.?) ?"
)
# An optional bound such as <, the number, and an optional unit such as mg/dl, m2 or °C.
QUANTITY_PATTERN = (
    r"^(?:[<>]=?|[≤≥~≈])? *(?P<number>[^\p{L}°]*\d\)?) *(?P<unit>[\p{L}°][\p{L}°/.]{0,11}[23]?|)$"
)
MAX_VOTES_PER_COLUMN = 1000
DECISIVE_VOTE_LEAD = 20_000


class DecimalVotes(NamedTuple):
    """The evidence for a table's decimal mark.

    Attributes:
        mark: The mark of most unambiguous numbers, or `None` if there are none.
        ambiguous: The numbers such as `1,234` and `1.234`, by column. Valid if `mark` is `None`.
    """

    mark: str | None
    ambiguous: dict[Column, pd.Series]


def count_decimal_votes(columns: Sequence[Column], rows: np.ndarray) -> DecimalVotes:
    """Find the decimal mark by a majority vote of the unambiguous numbers.

    Args:
        columns: The columns to inspect.
        rows: The positions of the rows to inspect.

    Returns:
        The result of the vote.
    """
    votes, ambiguous = Counter[str](), {}
    candidates = [column for column in columns if not (column.is_numeric or column.is_nested)]
    # Plain floats vote only for the point, so they are last, and are skipped once it leads.
    for column in sorted(candidates, key=lambda column: column.floats is not None):
        lead = votes["."] - votes[","]
        if abs(lead) > DECISIVE_VOTE_LEAD or (lead > 0 and column.floats is not None):
            break
        marked = rows[_contains(column.strings, r"\d[.,]\d")[rows]][:MAX_VOTES_PER_COLUMN]
        if not len(marked):
            continue
        raw = pd.Series(column.strings.take(marked), marked, dtype="string")
        text = _strip_number_formatting(raw.str.normalize("NFKC"))
        text = split_quantities(text)[0].fillna(text)
        matches_dot, matches_comma = (text.str.fullmatch(NUMBER_PATTERNS[mark]) for mark in ".,")
        if (matches_dot | matches_comma).mean() > 0.5:
            votes["."] += (matches_dot & ~matches_comma).sum()
            votes[","] += (matches_comma & ~matches_dot).sum()
            if len(both := text[matches_dot & matches_comma]):
                ambiguous[column] = both
    return DecimalVotes(max(".,", key=votes.__getitem__) if votes.total() else None, ambiguous)


def parse_numbers(column: pd.Series, decimal: str) -> pd.Series:
    """Parse numbers, which may have thousands separators and currency or percent signs.

    Args:
        column: A column of any type.
        decimal: The decimal mark.

    Returns:
        Floats, with NaN for missing and unparsable values. `15%` is 15.
    """
    if is_numeric_dtype(column):
        return column.astype(float)
    text = column.astype("string")
    is_formatted = ~text.str.fullmatch(rf"-?\d+([{decimal}]\d+)?([eE][+-]?\d+)?", na=True)
    if is_formatted.any():
        codes, unique = pd.factorize(text[is_formatted])
        cleaned = _strip_number_formatting(pd.Series(unique).str.normalize("NFKC"))
        cleaned = cleaned.where(cleaned.str.fullmatch(NUMBER_PATTERNS[decimal]))
        cleaned = cleaned.str.replace("," if decimal == "." else ".", "")
        text = text.mask(is_formatted, cleaned.take(codes).set_axis(text.index[is_formatted]))
    if decimal == ",":
        text = text.str.replace(",", ".")
    values = text.astype("double[pyarrow]").to_numpy(float, na_value=np.nan)
    return pd.Series(values, column.index, name=column.name)


def parse_plain_numbers(column: Column, decimal: str) -> np.ndarray | None:
    """Parse a column without the cost of pandas, if no number has any formatting.

    Args:
        column: The raw values.
        decimal: The decimal mark.

    Returns:
        The floats, or `None` if the column needs `parse_numbers`.
    """
    if column.is_numeric or decimal == ".":
        return column.floats
    if pc.any(pc.match_substring(column.strings, ".")).as_py():
        return None
    return cast_floats(pc.replace_substring(column.strings, ",", "."))


def split_quantities(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Split values such as `<0.5 mg`, and remove any currency sign.

    Args:
        text: Normalized strings.

    Returns:
        The unparsed numbers, and their units in the singular (`""` for none). Both are null for
        other strings.
    """
    strings = pc.replace_substring_regex(pa.array(text), CURRENCY_PATTERN, "")
    parts = pc.extract_regex(pc.utf8_trim(strings, " %"), QUANTITY_PATTERN)
    numbers, units = (pc.struct_field(parts, name) for name in ("number", "unit"))
    units = pc.replace_substring_regex(units, r"^(\pL\pL+)s$", r"\1")
    return pd.Series(numbers, text.index, "string"), pd.Series(units, text.index, "string")


def find_percentages(column: Column) -> np.ndarray:
    """Return the mask of the values that have a percent sign, of shape `(N,)`.

    Args:
        column: The raw values.
    """
    codes, unique = column.unique
    return _contains(unique, "[%\uff05]")[codes]


def _contains(strings: pa.Array, pattern: str) -> np.ndarray:
    return (
        pc.match_substring_regex(strings, pattern).fill_null(False).to_numpy(zero_copy_only=False)
    )


def _strip_number_formatting(text: pd.Series) -> pd.Series:
    """Remove currency and percent signs and digit grouping, and rewrite `(1)` and `1-` as `-1`."""
    text = text.str.strip().str.lower()
    text = text.str.replace("[$€£¥%]|^'", "", regex=True).str.replace("\u2212", "-")
    text = text.str.replace("(\\d)[ '\u2019](\\d{3})", r"\1\2", regex=True)
    text = text.str.replace("(\\d{4})[ '\u2019](\\d{3})", r"\1\2", regex=True)
    text = text.str.replace(r"^(-?) *(.*?) *$", r"\1\2", regex=True)
    return text.str.replace(r"^\((.+)\)$|^([\d.,]+)-$", r"-\1\2", regex=True)
