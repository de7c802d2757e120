"""Image columns: paths, embedded images and Hugging Face's class names."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from PIL import Image

from feedlight.errors import FeedlightError
from feedlight.readers import image_tables


@pytest.fixture
def content():
    Image.new("L", (2, 2)).save("a.png")
    return Path("a.png").read_bytes()


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"path": "missing.png"}, "path"),
        ({"other": "a.png", "File_Name": "a.png"}, "File_Name"),
        ({"place_filename": "/missing/b.jpg", "img_filename": "a.png"}, "img_filename"),
        ({"mask": "a.png", "scan": "a.png"}, "scan"),
        ({"path": "/home/index.html", "photo": "a.png"}, "photo"),
        ({"avatar": "https://example.com/a.png"}, None),
        ({"audio": {"bytes": b"RIFF", "path": "a.wav"}, "size": 1}, None),
        ({"image": {"bytes": None, "path": "a.png"}}, "image"),
    ],
)
def test_find_image_column_selects_input(content, columns, expected):
    assert image_tables.find_image_column(pd.DataFrame([columns]), Path()) == expected


def test_find_image_column_reports_missing_files():
    table, notes = pd.DataFrame({"file_name": ["missing.png"]}), []
    assert image_tables.find_image_column(table, Path(), notes) is None
    assert "--root" in notes[0]
    assert image_tables.find_image_column(table) == "file_name"


def test_find_image_column_rejects_tie():
    with pytest.raises(FeedlightError, match=r"\['left', 'right'\]"):
        image_tables.find_image_column(pd.DataFrame({"left": ["a.png"], "right": ["b.png"]}))


def test_locate_images_extracts_embedded_images(content):
    images = [{"bytes": content, "path": "../b.png"}, {"bytes": None, "path": "a.png"}]
    pd.DataFrame({"image": images}).to_parquet("a.parquet")
    table = image_tables.read_image_table(Path("a.parquet"))
    for _ in range(2):
        directory, names = image_tables.locate_images(table, Path(), Path("cache"))
        assert names[0] == "row_1_b.png"
        assert [(directory / name).read_bytes() for name in names] == [content] * 2
    assert list(Path("cache").iterdir()) == [directory]


def test_locate_images_names_row_without_image():
    with pytest.raises(FeedlightError, match="column path of row 1"):
        image_tables.locate_images(pd.DataFrame({"path": ["a.png", " "]}), Path(), Path())


@pytest.mark.parametrize("text", ["scan\na.png\n", "id,scan\n1,a.png\n"])
def test_read_image_table_accepts_column_of_training(content, text):
    Path("a.csv").write_text(text)
    table = image_tables.read_image_table(Path("a.csv"), column="scan")
    assert image_tables.locate_images(table, Path(), Path()) == (Path(), ["a.png"])


def test_apply_class_names_reads_schema_metadata():
    features = {"label": {"names": ["dog", "crane", "crane"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pyarrow.parquet.write_table(pa.table({"label": [2, 0, -1, 1]}, metadata=metadata), "a.parquet")
    table = image_tables.apply_class_names(pd.read_parquet("a.parquet"), Path("a.parquet"))
    assert table.label.fillna("").tolist() == ["crane (2)", "dog", "", "crane (1)"]
