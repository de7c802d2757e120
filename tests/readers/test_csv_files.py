"""The values and the line numbers that the CSV reader reports."""

from pathlib import Path

import pytest

from feedlight.errors import FeedlightError
from feedlight.readers.csv_columns import CSVColumnReader
from feedlight.readers.csv_files import find_header
from feedlight.readers.tables import read_table

PATH = Path("data.csv")
COLUMNS = ("name", "count")


def create_reader(content, as_text=True):
    PATH.write_text(content)
    return CSVColumnReader(find_header(PATH, [COLUMNS]), COLUMNS, as_text)


def test_column_reader_keeps_text_verbatim_and_skips_empty_rows():
    reader = create_reader('Count;Name\n1,0;NA\n\n\t;\n2.0 ; 007 ;extra\n3;"a;b"\n4\n')
    assert reader.get_text("name").tolist() == ["NA", "007", "a;b", ""]
    assert reader.parse_integers("count").tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("choices", [(), (0, 1)])
@pytest.mark.parametrize("value", ["", "x", "-1", "0.5", "True"])
def test_parse_integers_names_line_below_title_and_multiline_field(value, choices, as_text):
    reader = create_reader(f'"Title\nname,count,note\na,1,"two\nlines"\n\nb,{value}\n', as_text)
    with pytest.raises(
        FeedlightError, match=f"data.csv, line 6: expected `count` .* got '{value}'"
    ):
        reader.parse_integers("count", choices)


def test_read_table_counts_title_lines_in_parser_error():
    PATH.write_text("Title\n\nname,count\na,1\n\nb,2,3\n")
    with pytest.raises(FeedlightError, match="Expected 2 fields in line 6, saw 3"):
        read_table(PATH, [COLUMNS])


def test_read_table_keeps_literal_quotes_in_unquoted_tsv():
    PATH.write_text('name\tcount\n"a" b\t1\n"c\t2\n')
    assert read_table(PATH, [COLUMNS])["name"].tolist() == ['"a" b', '"c']
