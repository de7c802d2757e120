"""`ImageFiles` reads class directories and tables of paths."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from feedlight.datamodules import ImageFiles
from feedlight.datamodules.photographs.base import Photographs
from feedlight.errors import FeedlightError
from feedlight.preprocessing.standalone.images import Preprocessing
from tests.support.custom_data import write_images


def load_image_files(path, **options):
    data = ImageFiles(str(path), **options)
    data.setup()
    return data


def test_image_files_uses_split_directories_and_skips_other_files():
    table = write_images(Path("set"), 40)
    for name in [".DS_Store", "train/benign/._1.png", "train/benign/Thumbs.db", "__MACOSX/a.png"]:
        Path("set", name).parent.mkdir(exist_ok=True)
        Path("set", name).write_text("junk")
    Path("set/train/benign/loop").symlink_to(Path("set").absolute())
    data = load_image_files("set")
    assert data.samples.classes == ["benign", "bösartig"]
    assert set(data.samples.get_split_rows("test").path) == set(table.path[table.split == "test"])
    assert len(data.samples.table) == 40
    assert data.notes[0].startswith("Skipped 1 files that are not images")
    assert set(load_image_files("set/train").samples.split_indices) == {"train", "val", "test"}


def test_image_files_resolves_paths_relative_to_table():
    table = write_images(Path("set"), 40)
    table.assign(path=table.path.str.replace("/", "\\")).to_csv("set/list.csv", sep=";")
    data = load_image_files("set/list.csv", attribute="color")
    assert data.splits["test"].attributes.tolist() == table.color[::4].tolist()
    assert data.get_column_roles()["color"] == "the attribute"


def test_image_files_lists_unreadable_images_of_all_splits():
    table = write_images(Path("set"), 40)
    table.to_csv("set/list.csv")
    empty, truncated, missing = (Path("set", name) for name in table.path[:3])
    empty.write_bytes(b"")
    truncated.write_bytes(truncated.read_bytes()[:200])
    missing.unlink()
    with pytest.raises(FeedlightError, match="3 of 40") as error:
        load_image_files("set/list.csv")
    assert all(str(path) in str(error.value) for path in (empty, truncated, missing))


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("set/train/benign", {}, "one subdirectory of images per class"),
        ("set", {"attribute": "a"}, "no column called a"),
        ("set", {"label": "a"}, "Expected `label` in .*level_2"),
        ("set", {"root": "a"}, "`root` requires a table"),
    ],
)
def test_image_files_rejects_invalid_directory(path, options, message):
    write_images(Path("set"), 40)
    with pytest.raises(FeedlightError, match=message):
        load_image_files(path, **options)


def write_scans(values_by_split):
    """Write 16-bit images whose value is constant within each split, apart from their index."""
    for split, value in values_by_split.items():
        for index in range(20):
            Path("set", split, str(index % 2)).mkdir(parents=True, exist_ok=True)
            pixels = np.full((24, 24), value + 10 * index, np.uint16)
            pixels[0, 0] = 65535 if index == 5 else pixels[0, 0]
            Image.fromarray(pixels).save(f"set/{split}/{index % 2}/{index:02}.png")


def test_image_files_fits_value_range_on_training_split():
    write_scans({"train": 4000, "val": 4000, "test": 30000})
    data = load_image_files("set", backbone=None, image_size=12)
    data.setup("fit")
    assert data.input_schema["preprocessing"]["value_range"] == (4000, 4190)
    assert data.splits["train"].source.preprocessing.value_range == (4000, 4190)
    assert "4000 is black and 4190 is white" in " ".join(ImageFiles("set").describe_data()["notes"])
    preprocessing = replace(
        data.images.preprocessing, size=12, crop_share=None, interpolation="box"
    )
    expected = replace(data.images, preprocessing=preprocessing)[torch.arange(60)]
    assert data.thumbnails.equal(expected) and data.images.load_thumbnails().equal(expected)


def test_image_files_restores_decoding_of_version_1_checkpoint():
    write_scans({"train": 4000, "val": 4000, "test": 4000})
    data = load_image_files("set", backbone=None, image_size=12)
    data.setup("test")
    data.load_state_dict({k: v for k, v in data.state_dict().items() if k != "decoding"})
    assert data.splits["test"].source.preprocessing.value_range is None
    assert data.state_dict()["inputs"]["preprocessing"]["value_range"] is None


def test_photographs_subclass_fits_value_range():
    class Scans(Photographs):
        def catalogue(self):
            return Path("set"), {
                split: [(i, f"{split}/{i % 2}/{i:02}.png", i % 2, None) for i in range(20)]
                for split in ("train", "val", "test")
            }

    write_scans({"train": 4000, "val": 100, "test": 30000})
    assert Scans().build("test").images.preprocessing.value_range == (4000, 4190)


def test_image_files_keeps_copies_in_one_split_and_decodes_once(monkeypatch):
    rng, suffixes = np.random.default_rng(0), ("png", "bmp", "tif")
    for index in range(30):
        Path("set", str(index % 2)).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(rng.integers(0, 256, (8, 8), np.uint8))
        for suffix, mode in zip(suffixes, ("L", "RGB", "RGBA"), strict=True):
            image.convert(mode).save(f"set/{index % 2}/{index}.{suffix}")
    opened, open_file = [], Image.open
    monkeypatch.setattr(Image, "open", lambda path: opened.append(path) or open_file(path))
    data = ImageFiles("set")
    stems = [
        {Path(data.images.names[row]).stem for row in rows}
        for rows in data.samples.split_indices.values()
    ]
    assert sum(map(len, stems)) == 30 and all(stems)
    assert len(data.thumbnails) == len(opened) == 90
    assert data.images.preprocessing == Preprocessing()


def test_image_files_passes_environments_to_splits():
    table = write_images(Path("set"), 40)
    table.to_csv("set/list.csv", index=False)
    data = load_image_files("set/list.csv", environment="color")
    for split in data.splits.values():
        assert split.given_environments.tolist() == table.color[np.array(split.ids) - 1].tolist()


def test_image_files_reads_domain_directories_as_environments():
    table = write_images(Path("set"), 40)
    for split, domain in {"train": "art", "test": "sketch"}.items():
        Path("set", split).rename(Path("set", domain))
    data = load_image_files("set", label="level_2", environment="level_1")
    assert data.samples.classes == sorted(set(table.label))
    assert data.splits["train"].given_environments.unique().tolist() == [0, 1]


def test_image_files_reads_embedded_images():
    table = write_images(Path("set"), 40)
    images = [{"bytes": Path("set", path).read_bytes(), "path": "a.png"} for path in table.path]
    pd.DataFrame({"img": images, "label": table.label}).to_parquet("set.parquet")
    data = load_image_files("set.parquet")
    expected = data.images.preprocessing.load_batch([Path("set", path) for path in table.path])
    assert data.images[torch.arange(40)].equal(expected)
    assert data.get_column_roles()["img"] == "the image"
