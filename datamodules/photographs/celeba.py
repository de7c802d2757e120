"""The CelebA dataset."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from feedlight.data.split import ValueNames
from feedlight.datamodules.photographs.base import SPLITS, Entry, Photographs
from feedlight.datamodules.sources.archives import find_dataset_directories
from feedlight.datamodules.sources.directories import get_data_directory
from feedlight.errors import FeedlightError, require
from feedlight.readers.csv_columns import CSVColumnReader
from feedlight.readers.csv_files import CSVFile, find_header

IMAGE_DIRECTORY = "img_align_celeba"
DIRECTORY_PATTERN = f"celeba.*|{IMAGE_DIRECTORY}.*|anno|eval|img"
TABLES = ("list_attr_celeba", "list_eval_partition")


class CelebA(Photographs):
    """Face images in which blond hair correlates with gender, in the original or Kaggle layout.

    The label and the attribute are 1 where their column is 1, and 0 elsewhere. See
    [Liu et al. 2015](https://arxiv.org/abs/1411.7766).

    Args:
        target: The column to predict.
        attribute: The column by which results are grouped.
        **kwargs: Arguments of `Photographs`.
    """

    def __init__(self, target: str = "Blond_Hair", attribute: str = "Male", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.columns = (target.lower(), attribute.lower())
        require(len(set(self.columns)) == 2, f"Expected `attribute` != `target`, got {target!r}.")

    @property
    def value_names(self) -> ValueNames:
        return ValueNames(*((f"not_{name}", name) for name in self.columns))

    def catalogue(self) -> tuple[Path, dict[str, list[Entry]]]:
        root = get_data_directory(self.root)
        attribute_path, split_path = (self._find_table(root, name) for name in TABLES)
        reader = _read_columns(split_path, ["partition"], has_header=False)
        split_indices = reader.parse_integers("partition", (0, 1, 2))
        splits = dict(zip(reader.get_text("image_id").tolist(), split_indices, strict=True))

        reader = _read_columns(attribute_path, self.columns, has_header=True)
        names = reader.get_text("image_id")
        is_unmatched = names.duplicated() | names.map(splits).isna()
        cause = f"is listed twice, or has no split in {split_path}."
        reader.reject_rows(is_unmatched, lambda row: f"{names[row]} {cause}")
        ids = names.str.replace(r"\..*", "", regex=True)
        prefix = "expected a numeric file name in `image_id`"
        reader.reject_rows(~ids.str.isdecimal(), lambda row: f"{prefix}, got {names[row]!r}.")
        flags = (reader.parse_integers(name, (1, -1, 0)).clip(lower=0) for name in self.columns)
        entries: dict[str, list[Entry]] = {name: [] for name in SPLITS}
        for id, name, label, attribute in zip(ids.tolist(), names.tolist(), *flags, strict=True):
            entries[SPLITS[splits.pop(name)]].append((int(id), name, label, attribute))
        require(not splits, f"{attribute_path} lacks {next(iter(splits), '')}. Is it truncated?")
        return self._find_images(root), entries

    def _iterate_directories(self, root: Path) -> Iterator[Path]:
        return find_dataset_directories(root, DIRECTORY_PATTERN, self.cache, depth=5)

    def _find_table(self, root: Path, name: str) -> Path:
        for directory in self._iterate_directories(root):
            for path in (directory / f"{name}.txt", directory / f"{name}.csv"):
                if path.is_file():
                    return path
        raise _create_missing_path_error(f"{name}.txt or .csv", root)

    def _find_images(self, root: Path) -> Path:
        for directory in self._iterate_directories(root):
            if directory.name.lower() == IMAGE_DIRECTORY and any(directory.glob("*.jpg")):
                return directory
        raise _create_missing_path_error(IMAGE_DIRECTORY, root)


def _read_columns(path: Path, columns: Sequence[str], has_header: bool) -> CSVColumnReader:
    """Read `image_id` and `columns`. `has_header` applies to `.txt` files only."""
    names = ["image_id", *columns]
    if path.suffix == ".csv":
        return CSVColumnReader(find_header(path, [names]), names, as_text=True)
    file = CSVFile(path, names, " ", has_header=False)
    if has_header:  # It omits the first column, so pandas must not parse it.
        header = find_header(path, [columns], separators=" \t")
        all_names = ["image_id", *filter(None, header.names)]
        file = file._replace(names=all_names, skipped_lines=header.skipped_lines + 1)
    # A missing value would shift the following columns without any error from pandas.
    with file.open() as lines:
        for line_number, line in enumerate(lines, file.skipped_lines + 1):
            if (value_count := len(line.split())) not in (0, len(file.names)):
                cause = f"expected {len(file.names)} values, got {value_count}."
                raise FeedlightError(f"{path}, line {line_number}: {cause}")
    return CSVColumnReader(file, names, as_text=True)


def _create_missing_path_error(name: str, root: Path) -> FeedlightError:
    return FeedlightError(
        f"CelebA's {name} is not in {root}. Put {IMAGE_DIRECTORY} (extracted or not), "
        f"{' and '.join(TABLES)} (.txt or .csv) in {root / 'celeba'}, or set FEEDLIGHT_DATA."
    )
