"""Vectorized validation of known columns in a CSV file that may have millions of rows."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import pandas as pd
import pyarrow as pa

from feedlight.errors import FeedlightError
from feedlight.readers.csv_files import CSVFile
from feedlight.readers.dtypes import convert_strings
from feedlight.readers.text_files import read_text

MAX_INTEGER = 10**18 - 1
MISSING_VALUES = ("", "nan", "NaN", "NAN", "NA")


class CSVColumnReader:
    """Typed columns of a CSV file, with errors that name the file and the line.

    Columns are Series indexed by row. Rows that are empty in all of `columns` are skipped.

    Args:
        file: The file's layout.
        columns: The normalized names of the columns to read. An absent column is empty.
        as_text: Keep values such as `NA` as written. Otherwise they are missing.
    """

    def __init__(self, file: CSVFile, columns: Sequence[str], as_text: bool = False) -> None:
        self.file = file
        fields = file.parse_rows(read_text(file.path, []), [])[0][int(file.has_header) :]
        indices = {name: index for index, name in enumerate(file.names) if name in columns}
        table = convert_strings(fields.select(list(indices.values())))
        table.columns = pd.Index(list(indices))
        del fields  # Each column is released when it is replaced.
        for name in indices:
            text = table[name].str.strip()
            is_missing = text.isin([""] if as_text else MISSING_VALUES)
            table[name] = text.mask(is_missing) if is_missing.any() else text
        self.table = table.dropna(how="all").reindex(columns=columns).astype("string")
        pa.default_memory_pool().release_unused()  # NumPy and torch cannot reuse Arrow's pool.

    def reject_rows(self, is_invalid: pd.Series, format_cause: Callable[[int], str]) -> None:
        """Raise `FeedlightError` for the first invalid row, if there is one.

        Args:
            is_invalid: A boolean mask, indexed by row.
            format_cause: Maps that row's index to the error message.
        """
        if is_invalid.any():
            row = is_invalid.idxmax()
            line = self.file.find_line_number(row)
            raise FeedlightError(f"{self.file.path}, line {line}: {format_cause(row)}")

    def get_text(self, column: str) -> pd.Series:
        """Return a column as strings, with `""` for an empty field.

        Args:
            column: The column's name.
        """
        return self.table[column].fillna("")

    def parse_integers(self, column: str, choices: Sequence[int] = ()) -> pd.Series:
        """Return a column as `int64`.

        Args:
            column: The column's name.
            choices: The valid values. Defaults to all non-negative integers of up to 18 digits.
        """
        values = self._parse_numbers(column, "int64")
        if choices:
            self._validate_column(column, values.isin(choices), f"one of {choices}")
        else:
            is_valid = values.between(0, MAX_INTEGER) & (values % 1 == 0)
            self._validate_column(column, is_valid.fillna(False), "an integer >= 0")
        return values.astype("int64")

    def parse_fractions(self, column: str) -> pd.Series:
        """Return a column as `float32` in [0, 1], with NaN for an empty field.

        Args:
            column: The column's name.
        """
        values = self._parse_numbers(column, "float64").astype("float32")
        is_valid = self.table[column].isna() | values.between(0, 1)
        self._validate_column(column, is_valid, "in [0, 1] or empty")
        return values

    def _parse_numbers(self, column: str, dtype: str) -> pd.Series:
        text = self.table[column]
        # Arrow's cast is much faster than `to_numeric`, but rejects `1.0` as an integer.
        with suppress(pa.ArrowInvalid):
            return pa.array(text).cast(dtype).to_pandas().set_axis(text.index)
        # A comma that is a thousands separator yields an invalid or duplicate ID, and so an error.
        return pd.to_numeric(text.str.replace(",", "."), errors="coerce")

    def _validate_column(self, column: str, is_valid: pd.Series, expected: str) -> None:
        prefix = f"expected `{column}` to be {expected}"
        self.reject_rows(~is_valid, lambda row: f"{prefix}, got {self.get_text(column)[row]!r}.")
