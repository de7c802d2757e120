"""The CSV reader: detect the header line and the separator, then parse with pyarrow."""

import csv
import io
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from feedlight.errors import FeedlightError
from feedlight.preprocessing.standalone.tabular import normalize_name
from feedlight.readers.csv_quotes import Quoting, resolve_quotes
from feedlight.readers.headers import (
    MAX_LINES_ABOVE_HEADER,
    Headers,
    create_header_error,
    matches_header,
)
from feedlight.readers.text_files import read_text

SEPARATORS = ",;\t|"
SAMPLE_LINES = 2 * MAX_LINES_ABOVE_HEADER


class CSVFile(NamedTuple):
    """The layout of a delimited text file.

    Attributes:
        path: The file.
        names: The normalized name of every column.
        separator: The field separator. A space stands for any sequence of spaces and tabs.
        skipped_lines: The number of lines above the table.
        has_header: Whether the table's first line contains the column names.
    """

    path: Path
    names: list[str]
    separator: str
    skipped_lines: int = 0
    has_header: bool = True

    def open(self) -> TextIO:
        """Return the decoded file, from the table's first line."""
        return io.TextIOWrapper(io.BytesIO(self._trim(read_text(self.path, []))), "utf-8")

    def parse_rows(self, content: bytes, notes: list[str]) -> tuple[pa.Table, np.ndarray]:
        """Split the table, including its header, into fields.

        A blank line is a row only in a table of one column.

        Args:
            content: The result of `read_text` for `path`.
            notes: Receives messages about quotation marks and blank lines.

        Returns:
            The string fields, padded with `""` to the longest row; and each row's field count.
        """
        quoting, column_count = self._resolve_quotes(content, notes), len(self.names)
        table, field_counts = _parse_ragged_rows(quoting, self.separator, column_count)
        if b" " in quoting.content:
            columns = [pc.ascii_ltrim(column, " ") for column in table.columns]
            table = pa.table(columns, table.column_names)
        line_count = quoting.content.count(b"\n")
        if blank_count := line_count - quoting.continuation_count - len(table):
            notes.append(f"Skipped {blank_count:,} blank line(s).")
        return table, field_counts

    def find_line_number(self, row_index: int) -> int:
        """Find a row's line by rescanning the file, because a quoted field can span lines.

        Args:
            row_index: The row's index below the header, in the result of `parse_rows`.

        Returns:
            The number of the row's last line, from 1.
        """
        quoting = self._resolve_quotes(read_text(self.path, []), [])
        is_in_quotes, remaining = False, row_index + self.has_header
        for number, line in enumerate(io.BytesIO(quoting.content), self.skipped_lines + 1):
            is_in_quotes ^= quoting.is_quoted and line.count(b'"') % 2 == 1
            if not is_in_quotes and not _is_blank(line.decode(), self.separator, len(self.names)):
                if remaining == 0:
                    return number
                remaining -= 1
        raise IndexError(row_index)

    def _trim(self, content: bytes) -> bytes:
        """Remove the lines above the table, and terminate the last line."""
        content = content.split(b"\n", self.skipped_lines)[-1]
        return content if content.endswith(b"\n") else content + b"\n"

    def _resolve_quotes(self, content: bytes, notes: list[str]) -> Quoting:
        content = self._trim(content)
        if self.separator == " ":
            content = b"".join(b" ".join(line.split()) + b"\n" for line in io.BytesIO(content))
        first_line = self.skipped_lines + 1
        try:
            return resolve_quotes(content, self.separator, len(self.names), first_line, notes)
        except ValueError as error:
            raise FeedlightError(f"Cannot read {self.path}: {error}") from error


def find_header(path: Path, headers: Headers, separators: str = SEPARATORS) -> CSVFile:
    """Find the first line that contains all names of one of `headers`, each exactly once.

    Args:
        path: A text file.
        headers: Alternative lists of required column names, in normalized form.
        separators: The candidate separators.

    Returns:
        The file's layout.

    Raises:
        HeaderError: No line matches.
    """
    file = match_header(path, get_sample_lines(read_text(path, [])), headers, separators)
    for name in (name for header in headers for name in header if file.names.count(name) > 1):
        cause = f"duplicate column name {name!r}."
        raise FeedlightError(f"{path}, line {file.skipped_lines + 1}: {cause}")
    return file


def get_sample_lines(content: bytes) -> list[str]:
    """Return the lines from which a file's layout is detected.

    Args:
        content: The result of `read_text`.
    """
    return [line.decode() for line in islice(io.BytesIO(content), SAMPLE_LINES)]


def match_header(
    path: Path, lines: list[str], headers: Headers, separators: str = SEPARATORS
) -> CSVFile:
    """Return the layout for the first line that contains all names of one of `headers`.

    Args:
        path: The file.
        lines: Its first lines.
        headers: Alternative lists of required column names, in normalized form.
        separators: The candidate separators.

    Raises:
        HeaderError: No line matches.
    """
    for index, line in enumerate(lines[: MAX_LINES_ABOVE_HEADER + 1]):
        for separator in sorted(separators, key=line.count, reverse=True):
            names = list(map(normalize_name, split_first_row(lines[index:], separator)))
            if matches_header(names, headers):
                return CSVFile(path, names, separator, index)
    raise create_header_error(path, headers)


def infer_separator(lines: list[str], separators: str) -> str:
    """Return the separator that most consistently splits lines, without relying on a header.

    Args:
        lines: A file's first lines.
        separators: The candidates. The last one wins a tie, and the first one is the default.
    """

    def count_consistent_lines(separator: str) -> int:
        counts = Counter(len(split_first_row([line], separator)) for line in lines if line.strip())
        return max((count * (width > 1) for width, count in counts.most_common(1)), default=0)

    best = max(reversed(separators), key=count_consistent_lines)
    return best if count_consistent_lines(best) else separators[0]


def split_first_row(lines: list[str], separator: str) -> list[str]:
    """Return the fields of the first row, which may span lines.

    Args:
        lines: At least one line.
        separator: The field separator.
    """
    if separator == " ":
        lines = [" ".join(lines[0].split())]
    try:
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:  # A stray quotation mark, or a field above the module's size limit.
        return [field.strip().strip('"') for field in lines[0].split(separator)]


def _is_blank(line: str, separator: str, column_count: int) -> bool:
    return column_count > 1 and separator not in line and not line.strip()


def _parse_ragged_rows(
    quoting: Quoting, separator: str, column_count: int
) -> tuple[pa.Table, np.ndarray]:
    """Parse the rows of each length separately, because pyarrow requires equal lengths."""
    # By field count, then by row index.
    ragged_rows: dict[int, dict[int, str]] = defaultdict(dict)

    def defer_row(row: pa.csv.InvalidRow) -> str:
        is_blank = _is_blank(row.text, separator, column_count)
        ragged_rows[0 if is_blank else row.actual_columns][row.number - 1] = row.text
        return "skip"

    def parse_rows(content: bytes, field_count: int) -> pa.Table:
        names = list(map(str, range(field_count)))
        # Every block adds a chunk to every column, so a wide table needs large blocks.
        block_size = min(max(2**22, field_count * 2**13), 2**30)
        return pa.csv.read_csv(
            pa.py_buffer(content),
            pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=block_size),
            pa.csv.ParseOptions(
                delimiter=separator,
                quote_char=quoting.is_quoted and '"',
                newlines_in_values=quoting.continuation_count > 0,
                ignore_empty_lines=column_count > 1,
                invalid_row_handler=defer_row,
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
            ),
        )

    tables = [parse_rows(quoting.content, column_count)]
    row_count = len(tables[0]) + sum(map(len, ragged_rows.values()))
    field_counts = np.full(row_count, column_count, np.int32)
    if not ragged_rows:
        return tables[0], field_counts
    for field_count, rows in ragged_rows.items():
        field_counts[list(rows)] = field_count
        if field_count:
            tables.append(parse_rows("\n".join([*rows.values(), ""]).encode(), field_count))
    field_counts = field_counts[field_counts > 0]
    tables.sort(key=lambda table: table.num_columns)
    table = pa.concat_tables(tables, promote_options="default")
    table = table.take(field_counts.argsort(kind="stable").argsort())
    return pa.table([column.fill_null("") for column in table], table.column_names), field_counts
