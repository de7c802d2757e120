"""`read_table` and `clean_table` keep every row, index and column, or report what they drop."""

import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from feedlight.errors import FeedlightError
from feedlight.readers.in_memory import save_to_directory
from feedlight.readers.tables import clean_table, read_table

TABLE = pd.DataFrame({"a": ["x", "y"], "label": ["p", "q"]})


def read_content(content, name="data.csv", label="label", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    notes = []
    table = read_table(Path(name), [[label]], notes, **options)
    assert table.index.tolist() == list(range(1, len(table) + 1))
    return table.to_dict("list"), " ".join(notes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("value", ["é", "€5", "£", "°C", "Genève", "<meta charset=latin1>½"])
def test_read_table_decodes_short_file(encoding, value):
    columns, notes = read_content(f"label\r\n{value}".encode(encoding))
    assert columns == {"label": [value]}
    assert bool(notes) != encoding.startswith("utf-8")


@pytest.mark.parametrize("suffix", ["gz", "GZ", "bz2", "xz", "zip", "tar.gz", "zst", "lz4"])
def test_read_table_decompresses(suffix):
    path = Path(f"data.csv.{suffix}")
    if suffix in ("zst", "lz4"):
        with pa.output_stream(path) as stream:
            stream.write(TABLE.to_csv(index=False).encode())
    else:
        TABLE.to_csv(path, index=False)
    assert read_table(path, [["label"]]).to_dict("list") == TABLE.to_dict("list")


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "values", [['"a', "b", '"c', "d"], ["a", '"b'], ['5" disk', '"a" b'], ['"', "a"]]
)
def test_read_table_keeps_stray_quotes(separator, values):
    columns, notes = read_content(
        "\n".join(f"{x}{separator}label" + "s" * (x != "text") for x in ["text", *values])
    )
    assert columns["text"] == values
    assert "quotation marks" in notes


def test_read_table_does_not_merge_rows_between_stray_quotes():
    content = 'text,label\n"a,p\nb,q\nc 5",p\n'
    assert read_content(content.replace(",", "\t"))[0]["text"] == ['"a', "b", 'c 5"']
    with pytest.raises(FeedlightError, match="lines 2 and 4 enclose complete rows"):
        read_content(content)


@pytest.mark.parametrize("separator", ",;\t")
def test_read_table_reads_quoted_values(separator):
    table = pd.DataFrame({"two\nlines": ["a, b\nc", 'say "hi"', "x\n\ny;\tz", ""], "label": "p"})
    columns, notes = read_content(table.to_csv(index=False, sep=separator))
    assert columns == table.to_dict("list")
    assert "3 multiline" in notes and "blank" not in notes


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("a,label\nx,p,\ny,q,,\n", ""),
        ('a, "label"\nx, "p" \n y, q', ""),
        ("a,label,\nx,p,\ny,q,\n", "1 column(s) without a name"),
        ("Title\n\na,label\nx,p\ny,q\n", "1 line(s) above"),
        ("a,label\nx,p\n,\ny,q\n", "1 empty row"),
        ("a,label\n\nx,p\n \ny,q,\n\n", "3 blank line"),
        ("a,label\nx,p\n\ufeffa,label\ny,q\n", "1 repeated header"),
    ],
)
def test_read_table_reports_what_it_drops(content, note):
    columns, notes = read_content(content)
    assert columns == TABLE.to_dict("list")
    assert note in notes and bool(note) == bool(notes)


@pytest.mark.parametrize("value", ["Dear Ann,\nthanks", "1 Main St, Apt 2\nOslo", "a\0b"])
def test_read_table_does_not_mistake_prose_for_rows(value):
    assert read_content(f'text,label\n"{value}",p\n')[0]["text"] == [value]


@pytest.mark.parametrize(
    ("content", "message"), [(b"", "has no rows"), (b"PK\3\4\0\0label", "correct its suffix")]
)
def test_read_table_rejects_file_without_text(content, message):
    with pytest.raises(FeedlightError, match=message):
        read_content(content)


def test_read_table_keeps_order_of_ragged_rows():
    columns, notes = read_content("label,a,b\n1\n\n2,x,y,\n3,x,y\n4,x\n5\n")
    assert columns["label"] == list("12345") and columns["b"] == ["", "y", "y", "", ""]
    assert "3 row(s) with fewer than 3 fields" in notes and "line 2" in notes


def test_read_table_reads_row_names_of_r():
    columns, _ = read_content('"a"\t"label"\n"1"\tx\tp\n"2"\ty\tq\n')
    assert columns == {"unnamed 1": ["1", "2"]} | TABLE.to_dict("list")
    with pytest.raises(FeedlightError, match="Expected 2 fields in line 2, saw 3"):
        read_content("a,label\n1,5,p\n1,7,q\n")


@pytest.mark.parametrize("required", ["a", "a.2"])
def test_read_table_renames_duplicate_columns(required):
    columns, notes = read_content("a,a,a.1,X,x\n1,2,3,4,5\n", label=required)
    assert list(columns) == ["a", "a.2", "a.1", "X.1", "x"]
    assert "'a.2', 'X.1'" in notes


@pytest.mark.parametrize("separator", [", ", ";", "\t", "  "])
def test_read_table_numbers_columns_without_header(separator):
    content = "Title\n3,?,p\n7,3,q\n1,2,p\n".replace(",", separator)
    columns, notes = read_content(content, "rows.data", "3")
    assert columns == {"1": list("371"), "2": list("?32"), "3": list("pqp")}
    assert "no header" in notes
    with pytest.raises(FeedlightError, match="label's column number"):
        read_content(content)


@pytest.mark.parametrize("header", ["0,1,2", "age,size,2"])
def test_read_table_recognizes_numeric_names(header):
    content = f"{header}\n5,6,0\n7,8,1\n"
    assert read_content(content, label="2")[0]["2"] == ["0", "1"]
    with pytest.raises(FeedlightError, match="no header with the columns 3"):
        read_content(content, label="3")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("label,b\n01,1\n,\n02,2\n\n", ["01", "", "02"]),
        ("label\n\n01\n\n02\n", ["", "01", "", "02"]),
        ("label\n1,5\n\n2,5\n", ["1,5", "", "2,5"]),
        ("label\na, b; c\n", ["a, b; c"]),
    ],
)
def test_read_table_keeps_empty_rows(content, expected):
    assert read_content(content, keep_empty_rows=True)[0]["label"] == expected


def test_clean_table_keeps_repeated_header_as_empty_row():
    table = pd.DataFrame({"a": ["x", "a"], "b": ["y", "b"]}, dtype="string")
    result = clean_table(table, "table", keep_empty_rows=True)
    assert result.isna().all(axis=1).tolist() == [False, True]
    assert table["a"].tolist() == ["x", "a"]


@pytest.mark.parametrize("names", [["label"], ["label", "b"]])
def test_read_table_keeps_blank_rows_of_workbook(names):
    pd.DataFrame({name: [1, None, 2] for name in names}).to_excel("a.xlsx", index=False, startrow=1)
    table = read_table(Path("a.xlsx"), [["label"]], keep_empty_rows=True)
    assert table["label"].tolist() == [1, pd.NA, 2]
    assert len(read_table(Path("a.xlsx"), [["label"]])) == 2


def test_read_table_reads_json_lines():
    content = '{"a": "01", "b": 1, "label": [1]}\n\n{"a": "2", "b": "x", "label": [2]}\n'
    expected = {"a": ["01", "2"], "b": ["1", "x"], "label": [[1], [2]]}
    assert read_content(content, "data.jsonl")[0] == expected
    with pytest.raises(FeedlightError, match="line 4: expected one JSON object"):
        read_content(content + "{", "data.jsonl")


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (TABLE.set_index("a"), ["a", "label"]),
        (TABLE.set_index("a", drop=False), ["a", "label"]),
        (TABLE.rename_axis("id"), ["id", "a", "label"]),
        (TABLE.assign(b=1).set_index(["a", "b"]), ["a", "b", "label"]),
        (TABLE.set_index("a", append=True), ["a", "label"]),
    ],
)
def test_named_index_becomes_column(table, expected):
    table.to_parquet("data.parquet")
    for result in read_table(Path("data.parquet"), []), clean_table(table, "table"):
        assert list(result) == expected and result["a"].tolist() == ["x", "y"]


@pytest.mark.parametrize(
    ("column", "dtype"),
    [
        (pd.array([2**60 + 1, None], "int64[pyarrow]"), "Int64"),
        (pd.array([0.5, None], "double[pyarrow]"), "float64"),
        (pd.array([0.5, None], "Float32"), "float32"),
        (pd.array([True, None], "bool[pyarrow]"), "boolean"),
        (pd.array(["a", None], pd.ArrowDtype(pa.string())), "string"),
        (pd.array(["a", None], pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))), "string"),
        (pd.array([[1.0], None], pd.ArrowDtype(pa.list_(pa.float64()))), "object"),
        (pd.Categorical([3, 4]), "int64"),
        (pd.period_range("2024-01", periods=2, freq="M"), "string"),
        (pd.interval_range(0, 2), "string"),
        (pd.to_timedelta([1, None], "s").as_unit("us"), "timedelta64[us]"),
        (pd.date_range("2024", periods=2, tz="UTC", unit="us"), "datetime64[us, UTC]"),
        ([datetime.date(2024, 1, 2), None], "datetime64[ms]"),
        ([datetime.time(1, 2), None], "object"),
        ([Decimal("1.5"), None], "object"),
        ([True, None], "boolean"),
        ([None, None], "string"),
        ([b"a", None], "string"),
        ([np.ones(1), None], "object"),
        ([{"bytes": b"\xff", "path": "a"}, None], "object"),
    ],
)
def test_dataframe_and_parquet_give_same_table(column, dtype):
    table = TABLE.assign(value=column)
    table.to_parquet("data.parquet")
    expected = clean_table(table, "table")
    assert expected["value"].dtype == dtype
    for path in Path("data.parquet"), save_to_directory(table, Path("saved")):
        pd.testing.assert_frame_equal(read_table(path, []), expected)
