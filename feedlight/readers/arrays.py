"""Read embeddings from an `.npz` or `.npy` file."""

import math
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from numpy.lib import format as npy
from torch import Tensor

from feedlight.errors import FeedlightError, require

SUFFIXES = (".npz", ".npy")
FEATURE_NAMES = ("inputs", "embeddings", "features", "x")
MAX_IN_MEMORY_BYTES = 2**28
MAX_DENSE_BYTES = 2**32
CHUNK_ELEMENTS = 2**20


class FeatureArray:
    """A numeric array whose rows are read as flat `float32` tensors.

    Args:
        array: An array of shape `(N, ...)`, which may be memory-mapped.
    """

    def __init__(self, array: np.ndarray) -> None:
        require(array.dtype.kind in "biuf", f"Expected numeric embeddings, got {array.dtype}.")
        self.array = array
        self.feature_count = array[0].size

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(self.array[rows.numpy()].astype(np.float32, copy=False)).flatten(1)

    def iterate_chunks(self, rows: Tensor) -> Iterator[Tensor]:
        """Read rows in chunks of a few megabytes.

        Args:
            rows: The row indices, of shape `(N,)`.

        Yields:
            Tensors of shape `(chunk_size, feature_count)`.
        """
        return map(self.__getitem__, rows.split(max(1, CHUNK_ELEMENTS // self.feature_count)))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a memory map by reference, so that loader workers do not copy the data."""
        if isinstance(array := self.array, np.memmap):
            order = "F" if array.flags.fnc else "C"
            return _map_array, (array.filename, array.dtype, "r", array.offset, array.shape, order)
        return FeatureArray, (array,)


def convert_to_dense(matrix: Any) -> np.ndarray:
    """Return a SciPy sparse matrix as a dense array, unless it exceeds `MAX_DENSE_BYTES`.

    Args:
        matrix: A sparse matrix or array. A two-dimensional one becomes `float32`.
    """
    require(
        (size := 4 * math.prod(matrix.shape)) <= MAX_DENSE_BYTES,
        f"Expected a sparse matrix of at most {MAX_DENSE_BYTES >> 30} GiB when dense, got "
        f"{size / 2**30:.1f} GiB for shape {matrix.shape}. Reduce it, such as with `TruncatedSVD`.",
    )
    return (matrix.astype(np.float32) if matrix.ndim == 2 else matrix).toarray()


def read_arrays(path: Path) -> tuple[FeatureArray, pd.DataFrame]:
    """Read a NumPy file without unpickling.

    Args:
        path: A file with one array of shape `(N, ...)`, and any number with `N` elements.
            Among several such arrays, a name from `FEATURE_NAMES` selects the features.

    Returns:
        The features, and a table of the other arrays, indexed from 0.
    """
    try:
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            arrays = {"inputs": content}
        else:
            with content:
                arrays = {name: _load_member(path, content, name) for name in content}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        expected = "a NumPy file with arrays of numbers or of dtype str"
        raise FeedlightError(f"Cannot read {path}: expected {expected}.") from error
    if arrays.keys() >= {"format", "shape", "data"} and arrays["format"].ndim == 0:
        arrays = {"inputs": convert_to_dense(scipy.sparse.load_npz(path))}
    names = [name for name, array in arrays.items() if array.ndim > 1 and array[:1].size > 1]
    candidates = [name for name in names if len(names) == 1 or name.lower() in FEATURE_NAMES]
    require(
        len(candidates) == 1,
        f"{path}: expected one array of (samples, features), or one that is named "
        f"{', '.join(FEATURE_NAMES)}, got {names}.",
    )
    features = FeatureArray(arrays.pop(candidates[0]))
    row_count = len(features)
    columns: dict[str, Any] = {}
    for name, array in arrays.items():
        if name in names and len(array) == row_count:  # Such as a model's class probabilities.
            columns[name] = list(array)
            continue
        if array.size != row_count:
            raise FeedlightError(f"{path}: {name} has {array.size} values for {row_count} rows.")
        columns[name] = array.ravel().astype(str) if array.dtype.kind == "S" else array.ravel()
    return features, pd.DataFrame(columns, pd.RangeIndex(row_count))


def _load_member(path: Path, archive: Any, name: str) -> np.ndarray:
    """Memory-map a large uncompressed member of an archive, which `np.load` cannot do.

    Other members are read into memory, which verifies their checksum.
    """
    entry = archive.zip.infolist()[archive.files.index(name)]
    if entry.file_size <= MAX_IN_MEMORY_BYTES or entry.compress_type != zipfile.ZIP_STORED:
        return np.asarray(archive[name])
    with path.open("rb") as file:
        file.seek(entry.header_offset + 26)  # The lengths of the file name and the extra field.
        file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)
        is_version_1 = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        if dtype.hasobject:
            raise ValueError("Object arrays require pickle.")
        return np.memmap(path, dtype, "r", file.tell(), shape, "F" if is_fortran else "C")


def _map_array(*args: Any) -> FeatureArray:
    return FeatureArray(np.memmap(*args))
