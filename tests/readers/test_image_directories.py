"""Classes and splits from directory layouts and metadata files."""

from pathlib import Path

import pytest

from feedlight.errors import FeedlightError
from feedlight.readers.image_directories import read_image_directory


def read_tree(directories, label=None):
    """Create two empty image files in each directory, and return the table and the notes."""
    for directory in directories.split():
        Path("set", directory).mkdir(parents=True, exist_ok=True)
        for name in ("0.png", "1.png"):
            Path("set", directory, name).touch()
    notes = []
    return read_image_directory(Path("set"), label, notes)[0], " ".join(notes)


@pytest.mark.parametrize(
    ("template", "train", "test"),
    [
        ("{split}/{label}", "training_set", "test_set"),
        ("{split}/{label}", "TrainData", "Testing-Images"),
        ("{split}/{label}", "train2017", "evaluation"),
        ("{split}/{split}/{label}", "seg_train", "seg_test"),
        ("archive/pets/{split}/{label}", "train", "test"),
        ("{split}/{label}/images", "train", "test"),
        ("{label}/{split}", "train", "test"),
    ],
)
def test_read_image_directory_finds_splits_and_classes(template, train, test):
    expected = {
        template.format(split=name, label=label): (split, label)
        for name, split in [(train, "train"), (test, "test")]
        for label in ("cat", "dog")
    }
    table, _ = read_tree(" ".join(expected))
    assert len(table) == 8
    for row in table.itertuples():
        assert (row.split, row.label) == expected[row.path.rpartition("/")[0]]


@pytest.mark.parametrize(
    ("directories", "classes"),
    [
        ("bus train", "bus train"),
        ("bus train train/night", "bus train"),
        ("test_tube train_station", "test_tube train_station"),
        ("0 1 2", "0 1 2"),
        ("0/a 1/b 2/c", "0 1 2"),
        ("pets/cat pets/dog", "cat dog"),
        ("cat/images dog/images", "cat dog"),
        ("ill/patient1 ill/patient2 well/patient3", "ill well"),
    ],
)
def test_read_image_directory_finds_classes_without_splits(directories, classes):
    table, _ = read_tree(directories)
    assert sorted(set(table.label)) == classes.split()
    assert "split" not in table and len(table) == 2 * len(directories.split())


@pytest.mark.parametrize(
    ("directories", "message"),
    [
        ("art/cat art/dog photo/cat photo/dog", "'art', 'photo'.*level_1.*'cat', 'dog'.*level_2"),
        ("a/train/x a/train/y a/test/x b/train/x b/train/y b/test/y", "level_1.*level_3"),
        ("train/a/x train/a/y train/b/x train/b/y", "level_2.*level_3"),
        ("train/cat train/dog test/cat extra", "rename or move 'extra'.*--label level_1"),
        ("seg_train/a seg_train/b seg_test/a seg_pred/all", "rename or move 'seg_pred'"),
        ("train test", "one subdirectory of images per class"),
    ],
)
def test_read_image_directory_rejects_ambiguous_layout(directories, message):
    with pytest.raises(FeedlightError, match=message):
        read_tree(directories)


def test_read_image_directory_reports_skipped_images_and_directories():
    Path("set/train/bird").mkdir(parents=True)
    Path("set/train/bird/0.dcm").touch()
    table, notes = read_tree("train/cat train/dog test .")
    assert len(table) == 4
    assert "Skipped 4 images" in notes and "'train/bird'" in notes and "0.dcm" in notes


def test_read_image_directory_merges_metadata_of_splits():
    read_tree("train/all test/all")
    Path("set/train/metadata.csv").write_text("file_name,label\nall/0.png,a\nall/1.png,b\n")
    Path("set/test/metadata.jsonl").write_text('{"file_name": "./all/1.png", "label": "a"}\n')
    table, notes = read_tree("")
    assert table[["path", "label", "split"]].to_numpy().tolist() == [
        ["test/all/1.png", "a", "test"],
        ["train/all/0.png", "a", "train"],
        ["train/all/1.png", "b", "train"],
    ]
    assert "Skipped 1 images without metadata, such as test/all/0.png" in notes


def test_read_image_directory_reports_metadata_without_label():
    read_tree("cat dog")
    Path("set/metadata.csv").write_text("file_name,age\ncat/0.png,1\ndog/0.png,2\n")
    table, notes = read_tree("")
    assert len(table) == 4 and "Ignored 'metadata.csv'" in notes
    assert read_tree("", "age")[0].age.tolist() == ["1", "2"]
