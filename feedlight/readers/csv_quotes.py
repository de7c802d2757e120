"""Distinguish quoted fields from literal quotation marks, which would otherwise merge rows."""

import re
from typing import NamedTuple


class Quoting(NamedTuple):
    """Delimited text in which every quoted field is well-formed.

    Attributes:
        content: The text.
        is_quoted: Whether quotation marks delimit fields. Otherwise all are literal.
        continuation_count: The number of line breaks inside quoted fields.
    """

    content: bytes
    is_quoted: bool = False
    continuation_count: int = 0


def resolve_quotes(
    content: bytes, separator: str, column_count: int, first_line: int, notes: list[str]
) -> Quoting:
    """Escape each opening quotation mark that has no closing one at the end of a field.

    Args:
        content: UTF-8 text that ends with a line break.
        separator: The field separator.
        column_count: The expected number of fields per row.
        first_line: The line number of the start of `content`, for messages.
        notes: Receives messages about literal quotation marks and multiline fields.

    Returns:
        The escaped text.

    Raises:
        ValueError: It is ambiguous whether a pair of quotation marks encloses complete rows.
    """
    if b'"' not in content:
        return Quoting(content)
    stray_offsets: list[int] = []
    multiline_fields: list[tuple[int, int]] = []

    def escape_field(match: re.Match[bytes]) -> bytes:
        regular, quoted, stray = match.groups()
        if quoted and b"\n" in quoted:
            multiline_fields.append(match.span(2))
        if stray:
            stray_offsets.append(match.start(3))
            quoted = b'"%s"' % stray.replace(b'"', b'""')
        return regular + (quoted or b"")

    def get_line_number(offset: int) -> int:
        return first_line + content.count(b"\n", 0, offset)

    escaped = _compile_pattern(separator).sub(escape_field, content)
    encloses_rows = bool(multiline_fields) and all(
        _encloses_rows(content, *span, separator, column_count) for span in multiline_fields
    )
    if encloses_rows and separator != "\t":
        start, end = map(get_line_number, multiline_fields[0])
        raise ValueError(
            f"the quotation marks in lines {start} and {end} enclose complete rows. Remove them "
            "if they are literal, or save the table as Parquet if they delimit one value."
        )
    if stray_offsets or encloses_rows:
        line = get_line_number((stray_offsets or multiline_fields[0])[0])
        notes.append(f"Read unescaped quotation marks as text, first in line {line}.")
        # Tab-separated text is often written without quoting, which also applies to paired marks.
        if separator == "\t" and (encloses_rows or not (multiline_fields or content[:1] == b'"')):
            return Quoting(content)
    line_counts = {span[0]: content.count(b"\n", *span) for span in multiline_fields}
    if line_counts:
        offset = max(line_counts, key=line_counts.__getitem__)
        notes.append(
            f"Read {len(line_counts):,} multiline quoted value(s). The longest starts "
            f"in line {get_line_number(offset)} and has {line_counts[offset] + 1:,} lines."
        )
    return Quoting(escaped, True, sum(line_counts.values()))


def _compile_pattern(separator: str) -> re.Pattern[bytes]:
    """Match any regular fields, and then one padded or multiline field, or one with a stray mark.

    Regular fields are consumed in bulk, because one Python call per field would be slow.
    """
    end = re.escape(separator) + r"\n"
    regular = rf'(?:(?:"[^"\n]*+(?:""[^"\n]*+)*+"|[^"{end}]*+)[{end}])*+'
    quoted = rf' *("[^"]*+(?:""[^"]*+)*+") *?(?=[{end}])'
    return re.compile(rf"({regular})(?:{quoted}|([^{end}]+))?".encode())


def _encloses_rows(content: bytes, start: int, end: int, separator: str, column_count: int) -> bool:
    """Return whether every line that a quoted field overlaps has `column_count` fields."""
    lines = content[content.rfind(b"\n", 0, start) + 1 : content.index(b"\n", end)].split(b"\n")
    pattern = re.escape(separator.encode())
    if separator != "\t":  # Unlike a separator, punctuation precedes a space or ends a salutation.
        pattern += b"(?! |$)" if column_count == 2 else b"(?! )"
    unquoted_lines = (re.sub(rb'"[^"]*"', b"_", line) for line in lines if line)
    counts = (len(re.findall(pattern, line)) + 1 for line in unquoted_lines)
    return column_count > 1 and all(count == column_count for count in counts)
