"""Read a user's delimited text file, whose header may be absent or shorter than its rows."""

from pathlib import Path
from statistics import mode

import numpy as np
import pandas as pd
import pyarrow as pa

from feedlight.errors import FeedlightError, require
from feedlight.preprocessing.standalone.tabular import normalize_name
from feedlight.readers import csv_files
from feedlight.readers.csv_files import SEPARATORS, CSVFile
from feedlight.readers.dtypes import convert_strings
from feedlight.readers.headers import (
    Headers,
    create_header_error,
    is_positional,
    matches_header,
    number_columns,
    starts_with_header,
)
from feedlight.readers.text_files import read_text

ABSENT_SEPARATOR = "\x1f"


def read_csv_table(path: Path, headers: Headers, notes: list[str]) -> pd.DataFrame:
    """Read the rows below the header as strings.

    Args:
        path: The file.
        headers: Alternative lists of required column names, in normalized form.
        notes: Receives a message for everything that is skipped or assumed.

    Returns:
        The table, with the column names as written, and its separator in `attrs`.
    """
    content = read_text(path, notes)
    require(content and not content.isspace(), f"{path} has no rows.")
    lines = csv_files.get_sample_lines(content)
    find_layout = _find_positional_layout if is_positional(headers) else csv_files.match_header
    file = find_layout(path, lines, headers)
    separator = file.separator
    if len(file.names) == 1 and _has_literal_commas(file, lines):
        # A locale with decimal commas separates by semicolons, and so does not quote commas.
        file, separator = file._replace(separator=ABSENT_SEPARATOR), ";"
    if title_count := sum(bool(line.strip()) for line in lines[: file.skipped_lines]):
        notes.append(f"Skipped {title_count} line(s) above the table.")
    fields, field_counts = file.parse_rows(content, notes)
    if file.has_header:
        names = [column[0].as_py() for column in fields.columns[: field_counts[0]]]
        fields, field_counts = fields[1:], field_counts[1:]
    else:
        names = number_columns(len(file.names), notes)
    names = _align_names(file, fields, names, field_counts, notes)
    table = convert_strings(fields.select(range(len(names))))
    table.columns = pd.Index(names)
    table.attrs["separator"] = separator
    return table


def _has_literal_commas(file: CSVFile, lines: list[str]) -> bool:
    """Return whether a table of one column has unquoted commas, and is not a title and a table."""
    rows = [line.split(",") for line in lines[file.skipped_lines :] if '"' not in line]
    rows = [list(map(normalize_name, row)) for row in rows if len(row) > 1]
    return bool(rows) and file.names[0] not in rows[0]


def _find_positional_layout(path: Path, lines: list[str], headers: Headers) -> CSVFile:
    """Find the layout if the required names are numbers, which data rows can also contain."""
    min_column_count = min(max(map(int, header)) for header in headers)
    separator = csv_files.infer_separator(lines, SEPARATORS)
    if min_column_count > 1 and not any(separator in line for line in lines):
        separator = " "
    rows = [csv_files.split_first_row([line], separator) for line in lines]
    column_count = mode([len(row) for row in rows if row] or [1])
    # A title has at most one value. A longer row is part of the table, even if it is incomplete.
    is_row = [(len(row) > 1 and any(row[1:])) or column_count == 1 for row in rows]
    start = is_row.index(True) if any(is_row) else 0
    sample = [list(map(normalize_name, row)) for row in rows[start:] if len(row) == column_count]
    if sample and starts_with_header(sample):
        if matches_header(sample[0], headers):
            return csv_files.match_header(path, lines, [sample[0]], separator)
    elif column_count >= min_column_count:
        return CSVFile(path, number_columns(column_count, []), separator, start, has_header=False)
    raise create_header_error(path, headers)


def _align_names(
    file: CSVFile, fields: pa.Table, names: list[str], field_counts: np.ndarray, notes: list[str]
) -> list[str]:
    """Return the names of the leading fields. A row may have fewer, or additional empty ones."""
    if (is_short := field_counts < len(names)).any():
        notes.append(
            f"Filled {is_short.sum():,} row(s) with fewer than {len(names)} fields with empty "
            f"values, first in line {file.find_line_number(int(is_short.argmax()))}."
        )
    is_long = np.zeros(len(fields), bool)
    for index in range(len(names), fields.num_columns):
        is_long |= fields[index].to_pandas().str.strip().ne("").to_numpy(bool)
    if not is_long.any():
        return names
    # R's `write.table` writes distinct row names, and no header for them.
    has_extra_field = len(names) > 1 and (field_counts == len(names) + 1).all()
    if file.has_header and has_extra_field and len(fields[0].unique()) == len(fields):
        notes.append("The header has one field fewer than the rows, so the first is a row name.")
        return ["", *names]
    row = int(is_long.argmax())
    raise FeedlightError(
        f"Cannot read {file.path}: Expected {len(names)} fields in line "
        f"{file.find_line_number(row)}, saw {field_counts[row]}. Enclose values that contain "
        f"{file.separator!r} in a pair of quotation marks."
    )
