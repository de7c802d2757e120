"""A memory-mapped file that caches the features of a frozen backbone."""

import hashlib
import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch import Tensor
from torch.utils.data import DataLoader

from feedlight.data.images import LazyImages
from feedlight.errors import FeedlightError, require
from feedlight.utilities import distributed
from feedlight.utilities.progress import create_progress_bar

LAYOUT_VERSION = 2  # Increment when the file layout or the image decoding changes.
CHUNK_SIZE = 256


class FeatureCache:
    """Cached features of a list of images.

    The file contains one `float32` row per image, followed by one flag byte per chunk of
    `CHUNK_SIZE` rows, which is set when the chunk is complete. Each chunk has a file lock, so
    ranks and concurrent runs divide the computation among them.

    Args:
        directory: The directory of the cache file.
        images: The images. Their paths, sizes and timestamps are hashed into the file name.
        feature_count: Number of features per image.
        key: Identifies all other inputs of the computation: weights, preprocessing and precision.
    """

    def __init__(self, directory: Path, images: LazyImages, feature_count: int, key: str) -> None:
        self.images = images
        self.shape = (len(images), feature_count)
        self.chunk_count = math.ceil(len(images) / CHUNK_SIZE)
        self.row_bytes = 4 * feature_count
        self.flags_offset = len(images) * self.row_bytes
        digest = hashlib.sha256(f"{LAYOUT_VERSION} {images.directory.resolve()} {key}".encode())
        for name in images.names:
            stat = (images.directory / name).stat()
            # ctime detects a replaced file whose size and mtime are unchanged.
            digest.update(f"\n{name} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}".encode())
        self.path = directory / f"{digest.hexdigest()[:32]}.features"

    def __getitem__(self, rows: Tensor) -> Tensor:
        """Return the features `(N, feature_count)` of the images with the indices `rows`."""
        # The file is mapped per batch, so that no process retains or pickles its pages.
        return torch.from_numpy(np.memmap(self.path, np.float32, "r", 0, self.shape)[rows.numpy()])

    def get_missing_chunks(self) -> list[int]:
        """Return the indices of the chunks that have not been written."""
        flags = b""
        with suppress(FileNotFoundError, NotADirectoryError), self.path.open("rb") as file:
            file.seek(self.flags_offset)
            flags = file.read(self.chunk_count)
        return [
            index for index, flag in enumerate(flags.ljust(self.chunk_count, b"\0")) if flag != 1
        ]

    def fill(self, embed: Callable[[Tensor], Tensor], description: str, **options: Any) -> None:
        """Compute and write the missing chunks.

        Args:
            embed: Maps `uint8` pixels `(N, 3, H, W)` to `float32` features `(N, feature_count)`.
            description: The label of the progress bar.
            **options: Arguments of the `DataLoader` that decodes the images.

        Raises:
            FeedlightError: If the file is not writable, or a feature is not finite.
        """
        progress_bar = create_progress_bar(
            description,
            "{bar:20}| {n}/{total} images",
            total=len(self.images),
            initial=self._count_cached_rows(),
            disable=distributed.get_rank() > 0,
        )
        try:
            with progress_bar:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.path.touch()
                # The first pass skips locked chunks. The second waits, in case their owner fails.
                for blocking in (False, True):
                    for _ in self._fill_chunks(embed, blocking, options):
                        progress_bar.update(self._count_cached_rows() - progress_bar.n)
                progress_bar.update(len(self.images) - progress_bar.n)
        except OSError as error:
            raise FeedlightError(
                f"Cannot write {self.path}: {error.strerror}. Choose another --data.cache."
            ) from error

    def _count_cached_rows(self) -> int:
        cached_chunk_count = self.chunk_count - len(self.get_missing_chunks())
        return min(len(self.images), CHUNK_SIZE * cached_chunk_count)

    def _fill_chunks(
        self, embed: Callable[[Tensor], Tensor], blocking: bool, options: dict[str, Any]
    ) -> Iterator[None]:
        """Embed each chunk while the next ones are decoded and the previous one is written."""
        if not self.get_missing_chunks():
            return
        rows = torch.arange(len(self.images)).split(CHUNK_SIZE)
        locked: deque[tuple[int, Any]] = deque()

        def iterate_rows() -> Iterator[Tensor]:
            for chunk, lock in self._lock_missing_chunks(stack, blocking):
                locked.append((chunk, lock))
                yield rows[chunk]

        # Its own generator, so that a cold cache does not change the global random state.
        options = options | {"sampler": iterate_rows(), "generator": torch.Generator()}
        loader: Any = DataLoader(self.images, None, **options)  # type: ignore[arg-type]
        with (
            ExitStack() as stack,
            ThreadPoolExecutor(1) as decoder,
            ThreadPoolExecutor(1) as writer,
        ):
            batches = iter(loader)
            decoding = decoder.submit(next, batches, None)
            write: Future | None = None
            while (pixels := decoding.result()) is not None:
                decoding = decoder.submit(next, batches, None)
                features = embed(pixels)
                if write:
                    write.result()
                chunk, lock = locked.popleft()
                write = writer.submit(self._write_chunk, chunk, features, lock)
                yield
            if write:
                write.result()

    def _lock_missing_chunks(self, stack: ExitStack, blocking: bool) -> Iterator[tuple[int, Any]]:
        """Yield each missing chunk with its acquired lock. Ascending order prevents deadlock."""
        for chunk in self.get_missing_chunks():
            path = self.path.with_suffix(f".{chunk}.lock")
            lock = FileLock(path, blocking=blocking, thread_local=False)
            with suppress(Timeout):
                stack.enter_context(lock)
                if chunk in self.get_missing_chunks():
                    yield chunk, lock
                else:
                    lock.release()

    def _write_chunk(self, chunk: int, features: Tensor, lock: Any) -> None:
        require(features.isfinite().all(), "Expected finite backbone features, got NaN or inf.")
        with self.path.open("r+b") as file:
            file.seek(chunk * CHUNK_SIZE * self.row_bytes)
            file.write(features.cpu().numpy().tobytes())
            file.flush()
            os.fsync(file.fileno())  # The rows must reach the disk before the flag does.
            file.seek(self.flags_offset + chunk)
            file.write(b"\1")
        lock.release()
