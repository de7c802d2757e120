"""Read a table file or a DataFrame, and report everything that is dropped, renamed or assumed."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from feedlight.errors import FeedlightError, HeaderError, require
from feedlight.preprocessing.standalone.tabular import normalize_name
from feedlight.readers.csv_tables import read_csv_table
from feedlight.readers.dtypes import STRING, is_normalized, normalize_dtype, select_dtype
from feedlight.readers.headers import Headers, is_positional, make_names_distinct
from feedlight.readers.text_files import (
    COMPRESSION_SUFFIXES,
    get_format_suffix,
    read_bytes,
    read_text,
)
from feedlight.readers.workbooks import WORKBOOK_SUFFIXES, read_workbook

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".data")
JSON_SUFFIXES = (".jsonl", ".ndjson")
PARQUET_SUFFIXES = (".parquet", ".pq")
SUFFIXES = (
    *TEXT_SUFFIXES,
    *JSON_SUFFIXES,
    *PARQUET_SUFFIXES,
    *WORKBOOK_SUFFIXES,
    *COMPRESSION_SUFFIXES,
)
MAX_COLUMNS = 20_000
# The key in `DataFrame.attrs` under which a saved DataFrame keeps the notes of its conversion.
NOTES_KEY = "feedlight_notes"


def read_table(
    path: Path, headers: Headers, notes: list[str] | None = None, keep_empty_rows: bool = False
) -> pd.DataFrame:
    """Read the table below the first line that contains all names of one of `headers`.

    Args:
        path: A Parquet, Excel or JSON Lines file, by its suffix, or else delimited text. It may be
            compressed.
        headers: Alternative lists of required column names, for text files and workbooks. If all
            names are numbers, the header may be absent, and the columns are numbered from 1.
        notes: Receives a message for everything that is dropped, renamed or assumed.
        keep_empty_rows: Keep the rows that have no values.

    Returns:
        The result of `clean_table`. Delimited text has unparsed strings and `attrs["separator"]`.
    """
    require(path.is_file(), f"File not found: {path}.")
    notes = [] if notes is None else notes
    headers = [[normalize_name(name) for name in header] for header in headers]
    suffix = get_format_suffix(path)
    try:
        if suffix in PARQUET_SUFFIXES:
            table = _read_parquet(path, notes)
        elif suffix in JSON_SUFFIXES:
            table = _read_json_lines(path, notes)
        elif suffix in WORKBOOK_SUFFIXES:
            table = read_workbook(path, headers, notes)
        else:
            table = read_csv_table(path, headers, notes)
    except HeaderError as error:
        if is_positional(headers):
            raise
        hint = "To train on a file without a header, give the label's column number, from 1."
        raise HeaderError(f"{error} {hint}") from None
    except FeedlightError:
        raise
    except Exception as error:  # Every parser has its own exception types.
        raise FeedlightError(f"Cannot read {path}: {str(error).strip()}") from error
    attrs, table.attrs = table.attrs, {}  # Pandas copies them in every operation.
    table = clean_table(table, path, keep_empty_rows, notes)
    table.attrs = attrs
    return table


def clean_table(
    table: pd.DataFrame,
    source: object,
    keep_empty_rows: bool = False,
    notes: list[str] | None = None,
) -> pd.DataFrame:
    """Normalize names and dtypes, and drop empty rows, repeated headers and empty unnamed columns.

    Args:
        table: The table. Not modified. The named levels of its index become columns.
        source: Its name in error messages.
        keep_empty_rows: Keep the rows that have no values, and repeated headers as such rows.
        notes: Receives a message for everything that is dropped or renamed.

    Returns:
        A table with distinct string column names and the dtypes of `normalize_dtype`, indexed
        from 1.
    """
    if table.shape[1] > MAX_COLUMNS:
        raise FeedlightError(f"{source}: expected <= {MAX_COLUMNS} columns, got {table.shape[1]}.")
    notes = [] if notes is None else notes
    table = _reset_index(table, notes)
    table.attrs = {}
    names = ["" if pd.isna(key) else str(key).strip() for key in table.columns]
    for index, dtype in enumerate(table.dtypes):
        if not is_normalized(dtype):
            table.isetitem(index, normalize_dtype(table.iloc[:, index]))
    table = _drop_rows(table, names, keep_empty_rows, notes)
    require(len(table) and names, f"{source} has no rows.")
    table.index = pd.RangeIndex(1, len(table) + 1)
    return _name_columns(table, names, notes)


def _reset_index(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    index, table = table.index, table.reset_index(drop=True)
    for level, name in reversed(list(enumerate(index.names))):
        values = pd.Series(index.get_level_values(level), name=name)
        if name is None:
            if not values.equals(pd.Series(range(len(table)))):
                notes.append("Ignored an unnamed index. Name it to use it as a column.")
        # `set_index(drop=False)` leaves a copy of the level among the columns.
        elif not any(values.equals(table.iloc[:, i]) for i, x in enumerate(table) if x == name):
            table = pd.concat([values, table], axis=1)
            notes.append(f"Read the index {name!r} as a column.")
    return table


def _is_empty(column: pd.Series) -> np.ndarray:
    if column.dtype == STRING:
        return column.str.strip().eq("").to_numpy(bool, na_value=True)
    return column.isna().to_numpy()


def _drop_rows(
    table: pd.DataFrame, names: list[str], keep_empty_rows: bool, notes: list[str]
) -> pd.DataFrame:
    """Drop empty rows and the repeated headers of concatenated files."""
    # Each column narrows the candidates, so most tables need only their first column scanned.
    empty_rows = np.arange(0 if keep_empty_rows else len(table))
    header_rows = np.arange(len(table) if len(names) > 1 else 0)
    for index, name in enumerate(names):
        if not len(empty_rows) and not len(header_rows):
            break
        column = table.iloc[:, index]
        empty_rows = empty_rows[_is_empty(column.iloc[empty_rows])]
        if not name:
            header_rows = header_rows[_is_empty(column.iloc[header_rows])]
        elif column.dtype == STRING and not all(map(str.isdecimal, names)):
            is_name = column.iloc[header_rows].str.strip().eq(name)
            header_rows = header_rows[is_name.to_numpy(bool, na_value=False)]
        else:
            header_rows = header_rows[:0]
    if keep_empty_rows and len(header_rows):
        notes.append(f"Read {len(header_rows):,} repeated header(s) as empty rows.")
        table.iloc[header_rows, np.flatnonzero(list(map(bool, names)))] = None
        return table
    for rows, description in [(empty_rows, "empty row(s)"), (header_rows, "repeated header(s)")]:
        if len(rows):
            notes.append(f"Dropped {len(rows):,} {description}.")
    dropped_rows = np.union1d(empty_rows, header_rows)
    return table.drop(index=dropped_rows) if len(dropped_rows) else table


def _name_columns(table: pd.DataFrame, names: list[str], notes: list[str]) -> pd.DataFrame:
    """Assign distinct names, and drop the columns that have neither a name nor a value."""
    indices = [i for i, name in enumerate(names) if name or not _is_empty(table.iloc[:, i]).all()]
    if dropped_count := len(names) - len(indices):
        notes.append(f"Dropped {dropped_count:,} column(s) without a name or a value.")
        table, names = table.iloc[:, indices], [names[index] for index in indices]
    distinct = make_names_distinct([name or f"unnamed {i}" for i, name in enumerate(names, 1)])
    if renamed := [repr(new) for old, new in zip(names, distinct, strict=True) if old != new]:
        listing = ", ".join(renamed[:10]) + ", ..." * (len(renamed) > 10)
        notes.append(f"Renamed columns with an empty or duplicate name to {listing}.")
    table.columns = pd.Index(distinct)  # `set_axis` would visit every column.
    return table


def _read_parquet(path: Path, notes: list[str]) -> pd.DataFrame:
    is_compressed = path.suffix.lower() in COMPRESSION_SUFFIXES
    source = io.BytesIO(read_bytes(path)) if is_compressed else path
    # `pandas.read_parquet` cannot parse the names that pandas stores for nested Arrow dtypes.
    table = pq.read_table(source).to_pandas(types_mapper=select_dtype)
    notes += table.attrs.get(NOTES_KEY, [])
    table.attrs = {}
    return table


def _read_json_lines(path: Path, notes: list[str]) -> pd.DataFrame:
    records = []
    for number, line in enumerate(read_text(path, notes).splitlines(), 1):
        if line.strip():
            try:
                records.append(json.loads(line))
            except ValueError:
                records.append(None)
            if not isinstance(records[-1], dict):
                cause = f"expected one JSON object, got {line.decode()[:40]!r}."
                raise FeedlightError(f"{path}, line {number}: {cause}")
    return pd.DataFrame(records, dtype=object)
