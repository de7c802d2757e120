"""One decoding pass over image files, which validates them and collects what later steps need."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from scipy.spatial import KDTree
from torch import Tensor

from feedlight.data.value_range import ValueRange, ValueStatistics, compute_value_statistics
from feedlight.errors import require
from feedlight.preprocessing.standalone import images

THUMBNAIL_SIZE = 12
THUMBNAIL_PREPROCESSING = images.Preprocessing(THUMBNAIL_SIZE, None, "box")
# Exceeding the value range by this fraction of its width does not change a thumbnail visibly.
RANGE_TOLERANCE = 0.05
# The mean colors of a JPEG's full and reduced decodings differ by less than this.
MAX_COLOR_DIFFERENCE = 12


class _Record(NamedTuple):
    thumbnail: np.ndarray  # RGB bytes, or the unscaled values of a high-bit-depth image.
    key: int
    sides: list[int]  # Sorted, so that they do not depend on the orientation.
    is_reduced: bool
    statistics: ValueStatistics | None


class ImageScan:
    """The thumbnails, content hashes and value statistics of image files.

    Args:
        directory: The root directory of the images.
        names: The paths of the `N` images, relative to `directory`.

    Attributes:
        statistics: The value statistics of the high-bit-depth images, by index.

    Raises:
        FeedlightError: If any image is unreadable. The message lists all of them.
    """

    def __init__(self, directory: Path, names: Sequence[str]) -> None:
        self.directory = directory
        self.names = names
        self._records = self._map_files(_scan_file, range(len(names)))
        self.statistics = {
            index: record.statistics
            for index, record in enumerate(self._records)
            if record.statistics
        }

    def compute_content_keys(self) -> np.ndarray:
        """Return integers of shape `(N,)`, which are equal for images with the same pixels."""
        keys = np.array([record.key for record in self._records], np.int64)
        is_reduced = np.array([record.is_reduced for record in self._records])
        if is_reduced.any() and not is_reduced.all():
            # The hash of a reduced JPEG differs from that of its lossless copy. Only the JPEGs that
            # may have such a copy, by their size and mean color, are decoded in full.
            points = np.array([_get_size_and_color(record) for record in self._records])
            distances, _ = KDTree(points[~is_reduced]).query(points[is_reduced], p=np.inf)
            indices = np.flatnonzero(is_reduced)[distances < MAX_COLOR_DIFFERENCE]
            keys[indices] = self._map_files(lambda path: _scan_file(path, None).key, indices)
        return keys

    def create_thumbnails(self, value_range: ValueRange | None) -> Tensor:
        """Return `uint8` pixels of shape `(N, 3, THUMBNAIL_SIZE, THUMBNAIL_SIZE)`.

        Args:
            value_range: See `Preprocessing`.
        """
        pixels = np.empty((len(self.names), THUMBNAIL_SIZE, THUMBNAIL_SIZE, 3), np.uint8)
        clipped_indices = []
        for index, record in enumerate(self._records):
            if record.thumbnail.dtype == np.uint8:
                pixels[index] = record.thumbnail
            elif value_range and _is_within_range(record, value_range):
                pixels[index] = images.scale_values(record.thumbnail, value_range)[..., None]
            else:  # Outliers must be clipped before they are averaged.
                clipped_indices.append(index)
        if clipped_indices:
            preprocessing = replace(THUMBNAIL_PREPROCESSING, value_range=value_range)
            pixels[clipped_indices] = self._map_files(preprocessing.decode_image, clipped_indices)
        return torch.from_numpy(pixels).permute(0, 3, 1, 2)

    def _map_files[T](self, function: Callable[[Path], T], indices: Iterable[int]) -> list[T]:
        """Apply a function to files in parallel threads, and report all its errors at once."""

        def apply_function(index: int) -> T | ValueError:
            try:
                return function(self.directory / self.names[index])
            except ValueError as error:
                return ValueError(str(error))  # Its traceback would retain the pixels.

        with ThreadPoolExecutor(torch.get_num_threads()) as executor:
            results = list(executor.map(apply_function, indices))
        errors = [str(result) for result in results if isinstance(result, ValueError)]
        heading = f"{len(errors):,} of {len(self.names):,} images are unreadable."
        require(not errors, "\n".join([f"{heading} Repair or remove them.", *errors]))
        return [result for result in results if not isinstance(result, ValueError)]


def _scan_file(path: Path, size: int | None = THUMBNAIL_SIZE) -> _Record:
    with images.open_image(path, size) as image:
        sides, statistics = sorted(image.info["stored_size"]), None
        if images.has_high_bit_depth(image):
            values = images.read_values(image)
            statistics = compute_value_statistics(values)
            converted = Image.fromarray(values.astype(np.float32))
        else:
            converted = images.convert_to_rgb(image, None)
        digest = hashlib.sha256(f"{converted.mode} {converted.size} {sides}".encode())
        digest.update(converted.tobytes())
        key = int.from_bytes(digest.digest()[:8], signed=True)
        thumbnail = np.asarray(THUMBNAIL_PREPROCESSING.crop_and_resize(converted))
        return _Record(thumbnail, key, sides, sorted(image.size) != sides, statistics)


def _get_size_and_color(record: _Record) -> list[float]:
    """Return a point whose distance to that of another size exceeds any color difference."""
    color = record.thumbnail.mean((0, 1)) if record.thumbnail.ndim == 3 else [-256] * 3
    return [*(256 * side for side in record.sides), *color]


def _is_within_range(record: _Record, value_range: ValueRange) -> bool:
    low, high = value_range
    margin = RANGE_TOLERANCE * (high - low)
    if record.statistics is None:
        return False
    # The statistics omit NaN and no-data values, but the thumbnail shows them.
    values = np.append(record.thumbnail, record.statistics)
    return bool(((low - margin <= values) & (values <= high + margin)).all())
