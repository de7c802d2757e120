"""Recognize a table's header, and make its column names distinct."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from feedlight.errors import HeaderError
from feedlight.preprocessing.standalone.tabular import normalize_name

MAX_LINES_ABOVE_HEADER = 50
NUMBER = re.compile(r"[+-]?[\d.,]*\d[\d.,]*(e[+-]?\d+)?")
# Values that can occur in a column of any type.
UNTYPED_VALUE = re.compile(r"\W*|#?n/?a|nan|null|none|-?inf")

Headers = Sequence[Sequence[str]]


def is_positional(headers: Headers) -> bool:
    """Return whether all required names are column numbers, so that a header is optional.

    Args:
        headers: Alternative lists of required column names.
    """
    return all(name.isdecimal() for header in headers for name in header)


def matches_header(names: Sequence[str], headers: Headers) -> bool:
    """Return whether a row contains all names of one of `headers`.

    Args:
        names: The row's normalized values.
        headers: Alternative lists of required column names, in normalized form.
    """
    return any(map({*names, *make_names_distinct(names)}.issuperset, headers))


def starts_with_header(rows: Sequence[Sequence[str]]) -> bool:
    """Return whether the first row is a header, where names are numbers and so resemble values.

    Args:
        rows: The normalized values of a table's first rows, all of the same length.
    """
    numbers = [name for name in rows[0] if NUMBER.fullmatch(name)]
    if len(numbers) > 2 and numbers[0].isdecimal():
        first = int(numbers[0])
        if numbers == [str(first + offset) for offset in range(len(numbers))]:
            return True
    for name, *values in zip(*rows, strict=True):
        is_number = [bool(NUMBER.fullmatch(x)) for x in values if not UNTYPED_VALUE.fullmatch(x)]
        if len(is_number) < 2 or UNTYPED_VALUE.fullmatch(name):
            continue
        # Text above numbers, or a column number above text.
        if not any(is_number) and name in ("0", "1") and name == rows[0][0]:
            return True
        if all(is_number) and not NUMBER.fullmatch(name) and re.search(r"[^\W\d]", name):
            return True
    return False


def number_columns(column_count: int, notes: list[str]) -> list[str]:
    """Return the column names of a table without a header.

    Args:
        column_count: The number of columns.
        notes: Receives a message that states the names.
    """
    notes.append(f"Found no header, so the columns are named 1 to {column_count}.")
    return [str(number) for number in range(1, column_count + 1)]


def make_names_distinct(names: Sequence[str]) -> list[str]:
    """Append `.1`, `.2`, ... to repeated names, as `pandas.read_csv` does, but ignoring case.

    Args:
        names: The column names.

    Returns:
        The names, in the same order.
    """
    keys = [normalize_name(name) for name in names]
    distinct, used_keys, counts = list(names), set(keys), Counter[str]()
    # Sorting makes the names of `x` and `X` independent of the column order.
    for index in sorted(range(len(names)), key=names.__getitem__, reverse=True):
        if counts[key := keys[index]]:
            while f"{key}.{counts[key]}" in used_keys:
                counts[key] += 1
            distinct[index] += f".{counts[key]}"
        counts[key] += 1
    return distinct


def create_header_error(path: Path, headers: Headers) -> HeaderError:
    """Return the error for a file without a matching header.

    Args:
        path: The file.
        headers: The alternative lists of column names that were searched for.
    """
    # An alternative that contains another one adds no information.
    singles = {header[0] for header in headers if len(header) == 1}
    minimal = [header for header in headers if len(header) == 1 or singles.isdisjoint(header)]
    expected = " or ".join(dict.fromkeys(", ".join(header) for header in minimal[:10]))
    return HeaderError(f"{path} has no header with the columns {expected}.")
