"""Encode a column as training quantiles, category indices or token IDs."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch

from feedlight.preprocessing.standalone.columns import Column, hash_text, normalize_code
from feedlight.preprocessing.standalone.parsing import align_percentages, parse_column

# A text is unseen if fewer of its tokens are in the vocabulary.
MIN_KNOWN_TOKEN_FRACTION = 1 / 3


class EncodedColumn(NamedTuple):
    """A column as training quantiles, category indices or token IDs.

    Attributes:
        codes: Shape `(N, length)` for text, and `(N,)` otherwise. Unseen categories and padding are
            -1, and missing numbers are NaN.
        is_missing: The mask of the missing values.
        is_unknown: The mask of the other values that are unseen or unparsable.
        numbers: The parsed values of a number or date column.
    """

    codes: np.ndarray
    is_missing: np.ndarray
    is_unknown: np.ndarray
    numbers: np.ndarray | None = None


def stack_columns(columns: list[np.ndarray]) -> torch.Tensor:
    """Return encoded columns as one `float32` tensor of shape `(N, D)`.

    Args:
        columns: Arrays of shape `(N,)` or `(N, length)`.
    """
    # Writing rows and transposing once is much faster than writing strided columns.
    transposed = np.vstack([column.T for column in columns], dtype=np.float32)
    return torch.from_numpy(transposed).T.contiguous()


def encode_column(
    column: Column, schema: dict[str, Any], decimal: str, notes: list[str], salt: str | None = None
) -> EncodedColumn:
    """Parse and encode a column.

    Args:
        column: The `N` raw values.
        schema: The column's schema.
        decimal: The decimal mark.
        notes: Receives a sentence for each assumption.
        salt: The salt with which the schema's strings are hashed.

    Returns:
        The encoded column.
    """
    if "values" in schema:
        return _encode_strings(column, schema, salt)
    parsed = parse_column(column, schema, decimal, notes, salt)
    values, is_unknown = parsed.values, np.zeros(len(parsed.values), bool)
    if "percent" in schema:
        maximum = max(-schema["knots"][0], schema["knots"][-1])
        values = align_percentages(parsed, schema["percent"], maximum)
    markers = set(schema["missing"])
    for row, text in parsed.unparsable.items():
        is_unknown[row] = hash_text(text, salt) not in markers
    is_missing = np.isnan(values) & ~is_unknown
    return EncodedColumn(compute_quantiles(values, schema), is_missing, is_unknown, values)


def compute_quantiles(values: np.ndarray, schema: dict[str, Any]) -> np.ndarray:
    """Return each value's quantile in the training data, interpolated linearly, as `float32`.

    Args:
        values: Parsed numbers or dates.
        schema: The column's schema, whose `"knots"` are mapped to equal steps from 0 to 1.
    """
    return np.interp(values, schema["knots"], _get_levels(len(schema["knots"]))).astype(np.float32)


@cache
def _get_levels(count: int) -> np.ndarray:
    return np.linspace(0, 1, count)


def _encode_strings(column: Column, schema: dict[str, Any], salt: str | None) -> EncodedColumn:
    codes, unique = column.text
    indices = schema.get("aliases", {}) | {key: index for index, key in enumerate(schema["values"])}
    find_index = (
        indices.get if salt is None else cache(lambda text: indices.get(hash_text(text, salt)))
    )
    if schema["kind"] == "category":
        category_indices = [find_index(text) for text in unique]
        if "aliases" in schema:
            category_indices = [
                find_index(normalize_code(text)) if index is None else index
                for text, index in zip(unique, category_indices, strict=True)
            ]
        encoded = np.array(
            [-1 if index is None else index for index in category_indices], np.float32
        )
        is_unknown = encoded < 0
    else:
        encoded = np.full((len(unique), schema["length"]), -1, np.float32)
        is_unknown = np.zeros(len(unique), bool)
        for index, (row, tokens) in enumerate(zip(encoded, column.tokens, strict=True)):
            ids = sorted(id for id in map(find_index, tokens) if id is not None)
            row[: len(ids)] = ids[: len(row)]
            is_unknown[index] = len(ids) < MIN_KNOWN_TOKEN_FRACTION * len(tokens)
    is_missing = np.array([not text for text in unique], bool)
    return EncodedColumn(encoded[codes], is_missing[codes], (is_unknown & ~is_missing)[codes])
