"""Locate, download and read MNIST's four IDX files."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torchvision.datasets import MNIST

from feedlight.datamodules.sources.directories import get_cache_directory, get_data_directory
from feedlight.errors import FeedlightError

FILE_NAMES = [name.removesuffix(".gz") for name, _ in MNIST.resources]


class MNISTFiles:
    """MNIST in torchvision's directory layout, either gzip-compressed or uncompressed.

    Only the per-user cache is written to. A user-specified directory is treated as read-only.

    Args:
        root: The directory that contains `MNIST/raw`. See `get_data_directory` for the default.
        resolution: Side length, 14 or 28, of the images that `load_split` returns.
    """

    def __init__(self, root: str | None = None, resolution: int = 28) -> None:
        self.root = get_data_directory(root)
        self.uses_cache = self.root == get_cache_directory()
        self.stride = 28 // resolution
        self.directory = self.root / "MNIST" / "raw"

    def download_if_needed(self) -> None:
        """Download MNIST if `root` is the per-user cache and a file is missing."""
        if self.uses_cache and not all(self._find_file(name) for name in FILE_NAMES):
            try:
                MNIST(self.root, download=True)
            except (RuntimeError, OSError) as error:
                raise self._create_error("MNIST could not be downloaded.") from error

    def load_split(self, name: str) -> tuple[Tensor, Tensor, Tensor]:
        """Load one split.

        Args:
            name: `"train"` (the first 5/6 of the training file), `"val"` (the rest) or `"test"`.

        Returns:
            The `uint8` images `(N, resolution, resolution)`, their digits `(N,)`, and their row
            indices in the file `(N,)`.
        """
        images, digits = self.read_arrays("t10k" if name == "test" else "train")
        val_start = len(digits) * 5 // 6
        rows = {"train": slice(val_start), "val": slice(val_start, None), "test": slice(None)}[name]
        return (
            torch.from_numpy(images[rows, :: self.stride, :: self.stride].copy()),
            torch.from_numpy(digits[rows].astype(np.int64)),
            torch.arange(len(digits))[rows],
        )

    def read_arrays(self, prefix: str) -> tuple[np.ndarray, np.ndarray]:
        """Read an image file and its label file.

        Args:
            prefix: The prefix of the file names: `"train"` or `"t10k"`.

        Returns:
            Read-only `uint8` arrays of the images `(N, 28, 28)` and their digits `(N,)`.

        Raises:
            FeedlightError: If a file is missing or corrupt.
        """
        images = self._read_array(f"{prefix}-images-idx3-ubyte", (28, 28))
        label_file = f"{prefix}-labels-idx1-ubyte"
        digits = self._read_array(label_file, ())
        if len(images) != len(digits) or digits.max() > 9:
            raise self._create_error(f"{label_file} does not contain one digit (0 to 9) per image.")
        return images, digits

    def _find_file(self, name: str) -> Path | None:
        paths = (self.directory / name, self.directory / f"{name}.gz")
        return next((path for path in paths if path.is_file()), None)

    def _read_array(self, name: str, sample_shape: tuple[int, ...]) -> np.ndarray:
        if (path := self._find_file(name)) is None:
            raise self._create_error(f"{self.directory / name} is missing.")
        try:
            if path.suffix == ".gz":
                content = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8)
            else:
                content = np.memmap(path, np.uint8, mode="r")
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise self._create_error(f"{path} cannot be read ({error}).") from error
        ndim = len(sample_shape) + 1
        payload = content[4 + 4 * ndim :]
        sample_count, remainder = divmod(len(payload), math.prod(sample_shape))
        header = struct.pack(f">{ndim + 1}I", 0x800 + ndim, sample_count, *sample_shape)
        if remainder or sample_count == 0 or content[: len(header)].tobytes() != header:
            raise self._create_error(f"{path} is corrupt: it is truncated, or not an MNIST file.")
        return np.asarray(payload).reshape(sample_count, *sample_shape)

    def _create_error(self, cause: str) -> FeedlightError:
        if self.uses_cache:
            alternative = "set FEEDLIGHT_DATA to a directory that contains them in MNIST/raw"
        else:
            alternative = "unset FEEDLIGHT_DATA and --data.root to download them automatically"
        return FeedlightError(
            f"{cause} Put {', '.join(FILE_NAMES)} (or their .gz files, from {MNIST.mirrors[0]}) "
            f"in {self.directory}, or {alternative}."
        )
