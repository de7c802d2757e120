"""`Waterbirds` and `CelebA`, in their published layouts."""

import re
import shutil

import pytest

from feedlight.datamodules import CelebA, Waterbirds
from feedlight.errors import FeedlightError
from tests.support.image_data import SPLIT_SIZES, iterate_samples, write_celeba, write_waterbirds


def assert_expected_samples(data):
    data.setup()
    for split_index, split in enumerate(data.splits.values()):
        samples = zip(split.ids, split.labels.tolist(), split.attributes.tolist(), strict=True)
        assert list(samples) == [
            (id, y, a) for id, index, y, a in iterate_samples() if index == split_index
        ]
        corners = split[range(len(split))].inputs[:, :, 0, 0]
        assert corners.argmax(1).equal(2 * split.attributes)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["waterbird_complete95_forest2water2", "waterbirds_v1.0", "Waterbirds/waterbirds", "."]
)
def test_waterbirds_finds_directory(tmp_path, name):
    write_waterbirds(tmp_path / "data" / name)
    assert_expected_samples(Waterbirds())


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["original", "kaggle"])
@pytest.mark.parametrize("images", ["img_align_celeba", "img_align_celeba/img_align_celeba"])
@pytest.mark.parametrize("name", ["CelebA", "."])
def test_celeba_finds_directory(tmp_path, layout, images, name):
    write_celeba(tmp_path / "data" / name, layout, images)
    assert_expected_samples(CelebA())


def test_celeba_reads_official_layout(tmp_path):
    source, directory = write_celeba(tmp_path / "source"), tmp_path / "data/CelebA"
    shutil.make_archive(directory / "Img/img_align_celeba", "zip", source, "img_align_celeba")
    for name, table in {"Anno": "list_attr_celeba.txt", "Eval": "list_eval_partition.txt"}.items():
        (directory / name).mkdir()
        shutil.move(source / table, directory / name)
    assert_expected_samples(CelebA())


def test_celeba_accepts_other_columns(tmp_path):
    write_celeba(tmp_path / "data/celeba")
    default, swapped = CelebA().build("val"), CelebA("male", "Blond_Hair").build("val")
    assert swapped.labels.equal(default.attributes) and swapped.attributes.equal(default.labels)
    with pytest.raises(FeedlightError, match=r"list_attr_celeba.txt has no header .* blonde"):
        CelebA("Blonde").setup()


def test_archive_is_extracted_once_into_cache(tmp_path):
    name = "waterbird_complete95_forest2water2"
    write_waterbirds(tmp_path / name)
    shutil.make_archive(tmp_path / "data" / name, "gztar", tmp_path, name)
    assert_expected_samples(Waterbirds())
    (table,) = (tmp_path / "cache").rglob("metadata.csv")
    creation_time = table.stat().st_ctime_ns
    assert_expected_samples(Waterbirds())
    assert table.stat().st_ctime_ns == creation_time
    assert [path.name for path in (tmp_path / "data").iterdir()] == [f"{name}.tar.gz"]


@pytest.mark.parametrize("corruption", ["web page", "truncated"])
@pytest.mark.parametrize(
    ("module", "name", "archive_format"),
    [(Waterbirds, "waterbird_complete95", "gztar"), (CelebA, "img_align_celeba", "zip")],
)
def test_corrupt_archive_error_names_file(tmp_path, module, name, archive_format, corruption):
    directory = write_celeba(tmp_path / "data")
    shutil.make_archive(directory / name, archive_format, directory, "img_align_celeba")
    shutil.rmtree(directory / "img_align_celeba")
    (archive,) = directory.glob(f"{name}.*")
    page = b"<!DOCTYPE html><title>Quota exceeded</title>"
    archive.write_bytes(page if corruption == "web page" else archive.read_bytes()[:50_000])
    with pytest.raises(FeedlightError, match=f"{re.escape(str(archive))} is not a valid archive"):
        module().setup()
    assert not list((tmp_path / "cache").rglob("*.jpg"))


@pytest.mark.parametrize("module", [Waterbirds, CelebA])
def test_missing_dataset_error_names_expected_location(module):
    with pytest.raises(FeedlightError, match=r"is not in .*data\. Put .* FEEDLIGHT_DATA"):
        module().setup()


def test_celeba_reports_missing_image_during_setup(tmp_path):
    directory = write_celeba(tmp_path / "data")
    last_id = max(id for id, split, _, _ in iterate_samples() if split == 2)
    (directory / f"img_align_celeba/{last_id:06}.jpg").unlink()
    with pytest.raises(FeedlightError, match=rf"{last_id:06}.jpg is missing\.$"):
        CelebA().setup()


@pytest.mark.parametrize(
    ("table", "old", "new", "message"),
    [
        (
            "list_attr_celeba.txt",
            "000002.jpg -1",
            "000002.jpg",
            "line 4: expected 41 values, got 40",
        ),
        ("list_attr_celeba.txt", "000001.jpg", "000001.jpg 1", "line 3: expected 41 .* got 42"),
        ("list_attr_celeba.txt", "000002.jpg", "\n \n000001.jpg", "line 6: 000001.jpg is listed"),
        ("list_attr_celeba.txt", "000002.jpg", "000001.jpg", "line 4: 000001.jpg is listed twice"),
        (
            "list_eval_partition.txt",
            "000002.jpg ",
            "000002.jpg 3",
            "line 2: expected `partition` to be",
        ),
        ("list_eval_partition.txt", "000002", "999999.jpg 0\n000002", "lacks 999999.jpg"),
    ],
)
def test_celeba_rejects_invalid_row(tmp_path, table, old, new, message):
    path = write_celeba(tmp_path / "data") / table
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(FeedlightError, match=message):
        CelebA().setup()


def test_waterbirds_rejects_duplicate_id(tmp_path):
    path = write_waterbirds(tmp_path / "data") / "metadata.csv"
    path.write_text(path.read_text() + path.read_text().splitlines()[7])
    with pytest.raises(FeedlightError, match="the id 7 2 times"):
        Waterbirds().setup()


def test_dataset_search_ignores_unrelated_files(tmp_path):
    write_waterbirds(tmp_path / "data/waterbirds_v1.0")
    for name in ("metadata.csv", "annotations.zip"):
        (tmp_path / "data" / name).write_text("of another dataset")
    assert_expected_samples(Waterbirds())
    with pytest.raises(FeedlightError, match="is not in"):
        CelebA().setup()


def test_waterbirds_reads_reformatted_metadata(tmp_path):
    path = write_waterbirds(tmp_path / "data") / "metadata.csv"
    header, *rows = path.read_text().replace(",", ";").replace("/", "\\").splitlines()
    path.write_text("\r\n".join(["Birds", "", header.upper(), *rows, ";;;;;"]), "utf-8-sig")
    assert_expected_samples(Waterbirds())


def test_validation_share_holds_out_training_samples(tmp_path):
    write_waterbirds(tmp_path / "data")
    published = set(Waterbirds().build("train").ids)
    train, val = map(Waterbirds(validation_share=0.25).build, ["train", "val"])
    assert (len(train), len(val)) == (0.75 * SPLIT_SIZES[0], 0.25 * SPLIT_SIZES[0])
    assert set(train.ids) | set(val.ids) == published
    assert val[range(len(val))].inputs[:, :, 0, 0].argmax(1).equal(2 * val.attributes)
