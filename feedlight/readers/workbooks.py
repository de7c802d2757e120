"""Find the table in an Excel or OpenDocument workbook."""

import io
from pathlib import Path

import pandas as pd

from feedlight.errors import require
from feedlight.preprocessing.standalone.tabular import normalize_name
from feedlight.readers.headers import (
    MAX_LINES_ABOVE_HEADER,
    Headers,
    create_header_error,
    is_positional,
    matches_header,
    number_columns,
    starts_with_header,
)
from feedlight.readers.text_files import read_bytes

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_workbook(path: Path, headers: Headers, notes: list[str]) -> pd.DataFrame:
    """Read the only sheet that has a matching header.

    Args:
        path: The file.
        headers: Alternative lists of required column names, in normalized form.
        notes: Receives a message for everything that is skipped or assumed.

    Returns:
        The rows below the header, as objects, with the column names as written.
    """
    options = {"header": None, "engine": "calamine", "na_filter": False, "dtype": object}
    sheets = pd.read_excel(io.BytesIO(read_bytes(path)), None, **options)
    sheets = {name: sheet for name, sheet in sheets.items() if not sheet.empty}
    layouts = {name: _find_first_row(sheet, headers) for name, sheet in sheets.items()}
    matches = {name: layout for name, layout in layouts.items() if layout}
    if not matches:
        raise create_header_error(path, headers)
    require(len(matches) == 1, f"{path} has data in the sheets {list(matches)}. Keep only one.")
    name, (start, has_header) = matches.popitem()
    sheet = sheets.pop(name)
    if sheets:
        notes.append(f"Read the sheet {name!r}, and ignored {list(sheets)}.")
    if title_count := sheet[:start].ne("").any(axis=1).sum():
        notes.append(f"Skipped {title_count} row(s) above the table.")
    names = sheet.iloc[start].tolist() if has_header else number_columns(sheet.shape[1], notes)
    table = sheet[start + has_header :].reset_index(drop=True)
    return table.where(table.ne(""), None).set_axis(pd.Index(names, dtype=object), axis=1)


def _find_first_row(sheet: pd.DataFrame, headers: Headers) -> tuple[int, bool] | None:
    """Return the index of the table's first row, and whether that row is a header."""
    rows = [list(map(normalize_name, row)) for row in sheet.values[: MAX_LINES_ABOVE_HEADER + 1]]
    if not is_positional(headers):
        return next(((i, True) for i, row in enumerate(rows) if matches_header(row, headers)), None)
    # A title has at most one value.
    start = next((index for index, row in enumerate(rows) if any(row[1:])), 0)
    if starts_with_header(rows[start:]):
        return (start, True) if matches_header(rows[start], headers) else None
    return (start, False) if matches_header(number_columns(sheet.shape[1], []), headers) else None
