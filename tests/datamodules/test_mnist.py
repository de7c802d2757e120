"""The MNIST files, and the ColoredMNIST and ColoredDigits splits."""

import gzip

import pytest
from torchvision.datasets import MNIST

from feedlight.datamodules import ColoredDigits, ColoredMNIST
from feedlight.datamodules.sources import directories
from feedlight.errors import FeedlightError
from tests.support.helpers import write_mnist

IMAGE_FILE = "train-images-idx3-ubyte"


def build_splits(data):
    data.prepare_data()
    data.setup()
    return data.splits


def test_mnist_reads_gzip_files_without_modifying_directory(mnist):
    expected = build_splits(ColoredMNIST())["test"].fingerprint
    for path in list(mnist.iterdir()):
        path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert build_splits(ColoredMNIST())["test"].fingerprint == expected
    assert {path.suffix for path in mnist.iterdir()} == {".gz"}


@pytest.mark.parametrize(
    ("corrupt_file", "cause"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(b""), "cannot be read"),
        (lambda path: path.write_bytes(path.read_bytes()[:-784]), "is corrupt"),
        (lambda path: path.write_text("<html>Not mnist_splits</html>"), "is corrupt"),
        (lambda path: path.rename(path.with_suffix(".gz")), "cannot be read"),
    ],
)
def test_mnist_invalid_file_error_names_cause_and_directory(mnist, corrupt_file, cause):
    corrupt_file(mnist / IMAGE_FILE)
    with pytest.raises(FeedlightError, match=rf"{IMAGE_FILE}(\.gz)? {cause}") as error:
        build_splits(ColoredMNIST())
    assert f"in {mnist}" in str(error.value)


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.delenv("FEEDLIGHT_DATA")
    monkeypatch.setattr(directories, "user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path / "cache"


def test_mnist_downloads_into_empty_cache_once(cache, monkeypatch):
    # write_mnist fails if it is called again.
    monkeypatch.setattr(MNIST, "download", lambda self: write_mnist(cache))
    assert (
        len(build_splits(ColoredMNIST())["train"])
        == len(build_splits(ColoredMNIST())["train"])
        == 1000
    )


def test_mnist_download_error_suggests_remedy(cache, monkeypatch):
    def raise_download_error(self):
        raise RuntimeError("Error downloading")

    monkeypatch.setattr(MNIST, "download", raise_download_error)
    with pytest.raises(FeedlightError, match=r"could not be downloaded.*FEEDLIGHT_DATA"):
        build_splits(ColoredMNIST())


def compute_mean(mask):
    return mask.float().mean().item()


def test_colored_mnist_matches_paper_definition(tmp_path):
    write_mnist(tmp_path / "data", train=12000, test=4000)
    for name, split in build_splits(ColoredMNIST()).items():
        source = MNIST(tmp_path / "data", train=name != "test")
        images, digits = source.data[split.ids], source.targets[split.ids]
        assert split.inputs[range(len(split)), split.attributes].equal(images[:, ::2, ::2])
        assert not split.inputs[range(len(split)), 1 - split.attributes].any()
        assert compute_mean(split.labels != (digits >= 5)) == pytest.approx(0.25, abs=0.03)
        for environment, probability in enumerate([0.9] if name == "test" else [0.2, 0.1]):
            in_environment = split.given_environments == environment
            is_conflicting = (split.labels != split.attributes)[in_environment]
            assert compute_mean(is_conflicting) == pytest.approx(probability, abs=0.04)


def test_colored_splits_are_disjoint(mnist):
    mnist_splits = build_splits(ColoredMNIST())
    assert [*mnist_splits["train"].ids, *mnist_splits["val"].ids] == list(range(1200))
    rows = [row for split in build_splits(ColoredDigits()).values() for row in split.ids]
    assert sorted(rows) == list(range(1797))


def test_colored_digits_is_determined_by_seed():
    fingerprints = [
        build_splits(ColoredDigits(seed=seed))["train"].fingerprint for seed in (1, 1, 2)
    ]
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]
