"""The views of a raw table column that type inference and encoding share."""

import hashlib
import json
import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_list_like, is_numeric_dtype

MISSING_VALUES = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?", "#div/0!", "#value!")
# Missing in numeric columns only. Elsewhere they can be categories, as in + and -.
MISSING_NUMBERS = {"", "-", "--", "."}
BOOLEAN_PAIRS = (("false", "true"), ("0", "1"), ("no", "yes"), ("n", "y"), ("f", "t"))
BOOLEANS = {text: value for pair in BOOLEAN_PAIRS for value, text in enumerate(pair)}
# Scripts without spaces between words are tokenized by character.
UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
TOKEN_PATTERN = re.compile(f"[{UNSPACED_SCRIPTS}]|[^\\W{UNSPACED_SCRIPTS}]+|[^\\w\\s]")
INTEGRAL_FLOAT_PATTERN = re.compile(r"-?\d+[.,]0", re.ASCII)
NUMERIC_CODE_PATTERN = re.compile(r"\+?(-?)0*(\d+)(?:[.,](\d*?)0*)?", re.ASCII)
NON_NUMERIC_PATTERN = re.compile(r"[^\d.e+-]")
MISSING_SPELLINGS = pa.array([*MISSING_VALUES, *map(str.upper, MISSING_VALUES)])
MISSING_SET = frozenset(MISSING_VALUES)


def normalize_name(name: object) -> str:
    """Return a name in the form used for comparisons: NFKC, stripped and case-folded.

    Args:
        name: Any value. It is converted to a string.
    """
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()


def normalize_value(value: str) -> str:
    """Return `normalize_name(value)`, with `1` for `1.0` and `""` for a missing value.

    Args:
        value: A table cell.
    """
    text = normalize_name(value)
    if text in MISSING_SET:
        return ""
    return text[:-2] if text[-1] == "0" and INTEGRAL_FLOAT_PATTERN.fullmatch(text) else text


def normalize_code(text: str) -> str:
    """Return a numeric category without zero padding, and any other category unchanged.

    Args:
        text: The output of `normalize_value`.
    """
    match = NUMERIC_CODE_PATTERN.fullmatch(text)
    return f"{match[1]}{match[2]}.{match[3] or ''}".rstrip(".") if match else text


def hash_text(text: str, salt: str | None) -> str:
    """Return the key under which a schema stores a string.

    Args:
        text: A normalized category, token, unit or missing-value marker.
        salt: The salt of an export. With `None`, the key is `text` itself.
    """
    if salt is None:
        return text
    return hashlib.blake2b(text.encode(), digest_size=12, key=salt.encode()).hexdigest()


def factorize_text(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Deduplicate a column, so that string operations run once per unique value.

    Args:
        column: A column of any type.

    Returns:
        Each row's index into the unique values, and those values as strings (`""` for nulls).
    """
    column = column if is_numeric_dtype(column) else column.astype("string")
    codes, unique = pd.factorize(column, use_na_sentinel=False)
    return codes, pd.Series(unique).astype("string").fillna("")


def normalize_text(column: pd.Series) -> pd.Series:
    """Apply `normalize_value` to a column.

    Args:
        column: A column of any type.

    Returns:
        Strings, with the index and the name of `column`.
    """
    codes, unique = factorize_text(column)
    text = pd.Series([normalize_value(value) for value in unique.tolist()], dtype="string")
    return text.take(codes).set_axis(column.index).rename(column.name)


class Column:
    """A raw column, whose conversions are computed on first use and then cached.

    Args:
        series: The `N` values, of any type.
    """

    def __init__(self, series: pd.Series) -> None:
        self.name = str(series.name)
        has_objects = series.dtype.kind == "O" and not isinstance(series.dtype, pd.StringDtype)
        first = next(iter(series.dropna()), None) if has_objects else None
        self.is_nested = is_list_like(first)
        self.series = series.astype(float) if isinstance(first, Decimal) else series
        self.is_numeric = self.series.dtype.kind in "iuf"

    @cached_property
    def strings(self) -> pa.ChunkedArray:
        """The values as Arrow strings. A list is joined with spaces."""
        series = self.series
        if self.is_nested:
            series = series.map(lambda items: " ".join(map(str, items)), na_action="ignore")
        if not isinstance(series.dtype, pd.StringDtype):
            series = series.astype("string")
        return (
            array
            if isinstance(array := pa.array(series.array), pa.ChunkedArray)
            else pa.chunked_array([array])
        )

    @cached_property
    def floats(self) -> np.ndarray | None:
        """The values, if all are missing or plain numbers with a decimal point."""
        if self.is_numeric:
            return self.series.to_numpy(float, na_value=np.nan)
        return cast_floats(self.strings)

    @cached_property
    def unique(self) -> tuple[np.ndarray, pa.Array]:
        """Each row's index into the unique raw strings, and those strings."""
        encoded = self.strings.fill_null("").combine_chunks().dictionary_encode()
        return encoded.indices.to_numpy(), encoded.dictionary

    @cached_property
    def text(self) -> tuple[np.ndarray, list[str]]:
        """Each row's index into the unique results of `normalize_value`, and those results."""
        codes, unique = self.unique
        indices: dict[str, int] = {}
        merged = [
            indices.setdefault(normalize_value(raw), len(indices)) for raw in unique.to_pylist()
        ]
        return np.array(merged, np.int64)[codes], list(indices)

    @cached_property
    def tokens(self) -> list[tuple[str, ...]]:
        """The distinct tokens of each unique value in `text`."""
        return [tuple(set(TOKEN_PATTERN.findall(text))) for text in self.text[1]]

    @cached_property
    def vectors(self) -> np.ndarray:
        """Lists of numbers, or their JSON strings, as shape `(N, D)`. Missing lists are NaN."""
        rows: dict[int, np.ndarray] = {}
        for row, value in enumerate(self.series):
            try:
                if isinstance(value, str) and normalize_value(value):
                    value = json.loads(value)
                if is_list_like(value) and len(value):
                    rows[row] = np.asarray(value, float).ravel()
            except (TypeError, ValueError):
                cause = f"expected a list of numbers, got {self.format_cell(row)}"
                raise ValueError(f"{cause}. Drop the column, or convert it.") from None
        lengths = sorted({len(vector) for vector in rows.values()})
        if len(lengths) > 1:
            cause = f"expected lists of one length in column {self.name!r}, got {lengths[:5]}"
            raise ValueError(f"{cause}. Drop the column, or pad the lists.")
        vectors = np.full((len(self.series), max(lengths, default=0)), np.nan, order="F")
        if rows:
            vectors[list(rows)] = list(rows.values())
        return vectors

    def format_cell(self, row: int) -> str:
        """Return a value with its row and column, for a message.

        Args:
            row: The row's position.
        """
        value = str(self.series.iloc[row])[:60]
        return f"{value!r} in row {self.series.index[row]} of column {self.name!r}"

    def format_examples(self, mask: np.ndarray) -> str:
        """Return up to three distinct values, for a message.

        Args:
            mask: The rows to choose from, of shape `(N,)`.
        """
        rows = np.flatnonzero(mask)[:1000]
        values = list(dict.fromkeys(str(value)[:60] for value in self.series.iloc[rows]))
        return ", ".join([self.format_cell(int(rows[0])), *map(repr, values[1:3])])


def cast_floats(strings: pa.ChunkedArray) -> np.ndarray | None:
    """Return the numbers, or `None` unless all strings are missing or in Python's syntax.

    Args:
        strings: The strings to convert.
    """
    # A failing cast is slow, so the first strings are tested alone.
    if any(
        NON_NUMERIC_PATTERN.search(normalize_value(text or "")) for text in strings[:3].to_pylist()
    ):
        return None
    with suppress(pa.ArrowInvalid):
        return strings.cast(pa.float64()).to_numpy(zero_copy_only=False)
    with suppress(pa.ArrowInvalid):
        strings = pc.if_else(pc.is_in(strings, MISSING_SPELLINGS), None, strings)
        return strings.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return None
