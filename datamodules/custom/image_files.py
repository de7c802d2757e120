"""The data module for user-supplied image files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from feedlight.data import Split
from feedlight.data.image_scan import ImageScan
from feedlight.data.images import LazyImages
from feedlight.data.value_range import ValueRange, fit_value_range
from feedlight.datamodules.custom.base import CustomDataModule, read_labeled_table
from feedlight.datamodules.photographs.base import Entry, Photographs
from feedlight.errors import require
from feedlight.preprocessing.standalone.images import Preprocessing
from feedlight.readers.image_directories import read_image_directory
from feedlight.readers.image_tables import apply_class_names, get_image_column, locate_images


class ImageFiles(CustomDataModule, Photographs):
    """Images in one directory per class, or listed or embedded in a table.

    The columns of a directory tree are those of its `metadata.csv` or `metadata.jsonl` files or,
    without any, its levels: `level_1` is the top directory of each image, `level_2` the next.

    Args:
        path: A `CLASS/...` or `SPLIT/CLASS/...` directory tree, a directory with metadata files,
            or a table with a column of image paths or of Hugging Face images.
        root: The base directory of a table's paths. Defaults to the table's directory.
        **kwargs: Arguments of `CustomDataModule` and `Photographs`.
    """

    def __init__(self, path: str, root: str | None = None, **kwargs: Any) -> None:
        super().__init__(path, root=root, validation_share=None, **kwargs)
        self._scan: ImageScan | None = None

    @cached_property
    def table(self) -> pd.DataFrame:
        if not self.path.is_dir():
            table = read_labeled_table(self.path, self.label, self.notes)
            return apply_class_names(table, self.path)
        require(not self.root, f"`root` requires a table, but {self.path} is a directory.")
        table, self.has_directory_labels = read_image_directory(self.path, self.label, self.notes)
        return table

    @cached_property
    def images(self) -> LazyImages:
        """The image of every labeled sample, with the fitted `value_range`."""
        scan = self._scan_images(self.samples.table)
        return LazyImages(scan.directory, scan.names, Preprocessing(value_range=self.value_range))

    @cached_property
    def thumbnails(self) -> Tensor:
        """The thumbnail of every labeled sample, as `uint8` of shape `(N, 3, H, W)`."""
        return self._scan_images(self.samples.table).create_thumbnails(self.value_range)

    @cached_property
    def value_range(self) -> ValueRange | None:
        statistics = self._scan_images(self.samples.table).statistics
        rows = self.samples.split_indices["train"].tolist()
        value_range = fit_value_range([statistics[row] for row in rows if row in statistics])
        if statistics:
            scale = "The training split has none, so each is scaled by its own bit depth."
            if value_range:
                scale = "In all of them, {:g} is black and {:g} is white.".format(*value_range)
            count = f"{len(statistics):,} of {len(self.samples.table):,} images"
            self.notes.append(f"{count} have more than 8 bits per value. {scale}")
        return value_range

    def compute_content_keys(
        self, table: pd.DataFrame, excluded_columns: Sequence[str]
    ) -> np.ndarray:
        return self._scan_images(table).compute_content_keys()

    def _scan_images(self, table: pd.DataFrame) -> ImageScan:
        """Decode the labeled rows' images, on the first call only."""
        if self._scan is None:
            self._scan = ImageScan(*locate_images(table, self._directory, self.cache / "unpacked"))
        return self._scan

    @cached_property
    def _image_column(self) -> str:
        return get_image_column(self.table, self._directory)

    @property
    def _directory(self) -> Path:
        return self.path if self.path.is_dir() else Path(self.root or self.path.parent).expanduser()

    def get_thumbnails(self, split: str, indices: Tensor) -> Tensor:
        """Return thumbnails as `uint8` of shape `(N, 3, H, W)`.

        Args:
            split: The split's name.
            indices: Sample indices within the split, of shape `(N,)`.
        """
        return self.thumbnails[self.samples.split_indices[split][indices]]

    def catalogue(self) -> tuple[Path, dict[str, list[Entry]]]:
        samples, paths = self.samples, self.images.names
        ids, labels = samples.table.index.tolist(), samples.labels.tolist()
        attributes = (
            [None] * len(ids) if samples.attributes is None else samples.attributes.tolist()
        )
        entries = list(zip(ids, paths, labels, attributes, strict=True))
        splits = {
            name: [entries[i] for i in rows.tolist()]
            for name, rows in samples.split_indices.items()
        }
        return self.images.directory, splits

    def build(self, split: str) -> Split:
        result = super().build(split)
        result.given_environments = self.samples.get_split_environments(split)
        return result

    def validate_images(self, images: LazyImages) -> None:
        """Do nothing, because `images` has decoded the files of all splits."""

    def adapt_preprocessing(self, preprocessing: Preprocessing) -> Preprocessing:
        """Disable cropping, because watermarks and scanner labels are often near the border."""
        crop_mode = "border" if preprocessing.crop_mode == "border" else "center"
        return replace(preprocessing, crop_share=None, crop_mode=crop_mode)

    @property
    def input_schema(self) -> dict[str, Any]:
        return self.active_input_schema | {"column": self._image_column}

    def describe_data(self) -> dict[str, Any]:
        _ = self.value_range  # Fitting it adds a note.
        return super().describe_data()

    def get_input_roles(self) -> dict[str, str]:
        levels = self.table.columns if self.has_directory_labels else []
        roles = dict.fromkeys(levels, "left out: a directory level")
        return roles | {self._image_column: "the image"}
