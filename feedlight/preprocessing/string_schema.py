"""Infer the schema of a category, boolean or text column from its training rows."""

from collections import Counter
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feedlight.preprocessing.identifiers import MIN_UNIQUE_STRING_FRACTION, is_named_id
from feedlight.preprocessing.standalone.columns import (
    BOOLEAN_PAIRS,
    BOOLEANS,
    UNSPACED_SCRIPTS,
    Column,
    normalize_code,
)
from feedlight.preprocessing.standalone.encoding import MIN_KNOWN_TOKEN_FRACTION

MAX_CATEGORIES = 256
MAX_VOCABULARY_SIZE = 8192
MAX_TOKENS_PER_VALUE = 256
# Without its own row, a rarer value would not be in the vocabulary. So these rarer values
# estimate how often a new row has an unseen one.
MIN_LEAVE_ONE_OUT_COUNT = 3


def infer_string_schema(column: Column, rows: np.ndarray, kind: str | None) -> dict[str, Any] | str:
    """Return a text or category schema, or the reason for excluding the column.

    Args:
        column: The raw values.
        rows: The positions of the training rows.
        kind: `"category"`, `"boolean"` or `"text"`, or `None` to infer it.
    """
    codes, unique = column.text
    counts = {
        unique[code]: count for code, count in enumerate(np.bincount(codes[rows]).tolist()) if count
    }
    if not kind and len(counts) < 2:
        return "a constant"
    # `pandas.read_csv` reads the category None as a missing value.
    missing = [counts.get("", 0) + counts.get("none", 0), len(rows)]
    filled_count = max(1, len(rows) - counts.get("", 0))
    if kind == "text" or (not kind and _is_text(counts, filled_count)):
        schema, unknown_count = _fit_text(
            [column.tokens[code] for code in codes[rows].tolist()], bool(kind)
        )
    else:
        is_unique = len(counts) > MIN_UNIQUE_STRING_FRACTION * len(rows)
        if not kind and (is_unique or is_named_id(column.name, len(counts), len(rows))):
            return "an id"
        if kind == "boolean" and (invalid := counts.keys() - BOOLEANS.keys() - {""}):
            examples = column.format_examples(
                np.isin(np.array(unique, object), list(invalid))[codes]
            )
            raise ValueError(f"expected a boolean, as `types` specifies, got {examples}.")
        schema, unknown_count = _fit_category(counts, kind)
    if not schema["values"]:
        return "empty" if kind else "an id"
    return schema | {"statistics": {"missing": missing, "unknown": [unknown_count, filled_count]}}


def _is_text(counts: dict[str, int], filled_count: int) -> bool:
    if len(counts) <= 20:
        return False
    breaks = pc.count_substring_regex(
        pa.array(list(counts)), f"\\s+|[{UNSPACED_SCRIPTS}]"
    ).to_numpy()
    weights = np.array(list(counts.values())) / filled_count
    is_varied = len(counts) > min(filled_count / 2, 4 * MAX_CATEGORIES)
    return bool(weights @ breaks >= 3 - 1e-9 or (is_varied and weights @ (breaks > 0) > 0.3))


def _fit_text(token_sets: list[tuple[str, ...]], is_forced: bool) -> tuple[dict[str, Any], int]:
    """Return the schema, and the estimated number of unseen values."""
    counts = Counter(chain.from_iterable(token_sets))
    vocabulary = _select_frequent(counts, MAX_VOCABULARY_SIZE, is_forced)
    known = {token for token in vocabulary if counts[token] >= MIN_LEAVE_ONE_OUT_COUNT}
    unknown_count = sum(
        len(known.intersection(tokens)) < MIN_KNOWN_TOKEN_FRACTION * len(tokens)
        for tokens in token_sets
    )
    length = min(max(map(len, token_sets)), MAX_TOKENS_PER_VALUE)
    return {"kind": "text", "values": vocabulary, "length": length}, unknown_count


def _fit_category(counts: dict[str, int], kind: str | None) -> tuple[dict[str, Any], int]:
    """Return the schema, and the estimated number of unseen values."""
    is_boolean = kind == "boolean" or _is_boolean(counts.keys() - {""})
    if is_boolean:  # Merge the spellings of each value into the most frequent one.
        spellings = {BOOLEANS.get(text): text for text in sorted(counts, key=counts.__getitem__)}
        merged = Counter[str]()
        for text, count in counts.items():
            merged[spellings[BOOLEANS.get(text)]] += count
        counts = merged
    values = _select_frequent(counts, MAX_CATEGORIES, bool(kind))
    # Other spellings of the values. A code is ambiguous if training has both 01 and 1.
    code_counts = Counter(map(normalize_code, counts))
    aliases: dict[str, int] = {}
    for index, value in enumerate(values):
        if is_boolean and value:
            aliases |= {text: index for text in BOOLEANS if BOOLEANS[text] == BOOLEANS[value]}
        elif (code := normalize_code(value)) != value and code_counts[code] == 1:
            aliases[code] = index
        elif value == "none" and "" not in counts:
            aliases[""] = index
    known = {value for value in values if counts[value] >= MIN_LEAVE_ONE_OUT_COUNT}
    unknown_count = sum(count for text, count in counts.items() if text and text not in known)
    return {"kind": "category", "values": values, "aliases": aliases}, unknown_count


def _is_boolean(values: set[str]) -> bool:
    """Require complete pairs of spellings, since f, n and t may be three unrelated codes."""
    pairs = [pair for pair in BOOLEAN_PAIRS if values.intersection(pair)]
    return values <= BOOLEANS.keys() and (len(pairs) == 1 or len(values) == 2 * len(pairs))


def _select_frequent(counts: dict[str, int], limit: int, is_forced: bool) -> list[str]:
    candidates = [value for value, count in counts.items() if count > 1]
    if is_forced and not candidates:
        candidates = list(counts)
    return sorted(candidates, key=lambda value: (-counts[value], value))[:limit]
