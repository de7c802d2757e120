"""Find rows with identical content, and merge them into groups that stay in one split."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from feedlight.preprocessing.standalone.tabular import normalize_text


def compute_row_keys(table: pd.DataFrame) -> np.ndarray:
    """Return one integer per row, equal for rows whose normalized values are all equal.

    Each column is read only for the rows that are equal in all previous columns.

    Args:
        table: The columns to compare. Without any column, all rows are distinct.
    """
    keys, tied_rows = np.arange(len(table)), np.arange(len(table) if table.shape[1] else 0)
    representatives = np.zeros_like(tied_rows)  # For each tied row, a row that it is tied with.
    for _, column in table.items():
        if not len(tied_rows):
            break
        if column.array.take(tied_rows).equals(column.array.take(representatives)):
            continue  # Skips the normalization once only true duplicates remain.
        codes = _factorize_values(column.iloc[tied_rows])
        codes, unique = pd.factorize(representatives * len(table) + codes)
        row_by_code = np.empty_like(unique)
        row_by_code[codes] = tied_rows
        is_tied = np.bincount(codes)[codes] > 1
        tied_rows, representatives = tied_rows[is_tied], row_by_code[codes[is_tied]]
    keys[tied_rows] = representatives
    return keys


def hash_rows(chunks: Iterable[Tensor]) -> np.ndarray:
    """Return a 64-bit hash of each row's values, of shape `(N,)`.

    Args:
        chunks: `float32` tensors of shape `(chunk_size, D)`, with `N` rows in total.
    """
    hashes = []
    for chunk in chunks:
        values = chunk.numpy() + np.float32(0)  # A copy, in which -0.0 is 0.0.
        values[np.isnan(values)] = np.nan  # NaN has many bit patterns.
        elements = pd.util.hash_array(values.view(np.uint32).ravel()).reshape(values.shape)
        multipliers = pd.util.hash_array(np.arange(values.shape[1])) | np.uint64(1)
        hashes.append(elements @ multipliers)
    return np.concatenate(hashes).view(np.int64)


def merge_groups(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Merge the groups that share a key, transitively.

    Args:
        groups: Each row's group index, of shape `(N,)`.
        keys: Each row's content key, of shape `(N,)`.

    Returns:
        Each row's connected component, numbered in the order of the components' lowest groups.

    Example:
        >>> merge_groups(np.array([0, 1, 1, 2, 3]), np.array([7, 7, 8, 8, 9])).tolist()
        [0, 0, 0, 0, 1]
    """
    codes, unique_keys = pd.factorize(keys)
    if len(unique_keys) == len(keys):
        return groups
    group_by_key = np.empty(len(unique_keys), groups.dtype)
    group_by_key[codes] = groups
    shape = (groups.max() + 1,) * 2
    edges = coo_array((np.ones(len(groups), bool), (groups, group_by_key[codes])), shape)
    return connected_components(edges, directed=False)[1][groups]


def is_nested(column: pd.Series) -> bool:
    """Return whether a column holds lists or structs.

    Args:
        column: A column of a table that `clean_table` has returned.
    """
    return column.dtype == object and any(map(is_list_like, column.dropna().head(1)))


def _factorize_values(column: pd.Series) -> np.ndarray:
    if is_nested(column):  # NumPy abbreviates the string of a long array.
        column = pd.Series([repr(np.asarray(value).tolist()) for value in column])
    if not is_numeric_dtype(column):
        try:  # Much faster than normalizing text, and 1.5 equals 1.50.
            column = column.astype("string").replace("", None).astype("double[pyarrow]")
        except ValueError:
            column = normalize_text(column)
    return pd.factorize(column, use_na_sentinel=False)[0]
