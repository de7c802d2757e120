"""Atomic file writes: write a temporary file, call `fsync`, then rename it to the target path."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from feedlight.errors import FeedlightError


@contextmanager
def open_atomic(path: Path, binary: bool = False) -> Iterator[IO[Any]]:
    """Open a temporary file that replaces `path` when the `with` block succeeds.

    Args:
        path: The target path. Missing parent directories are created.
        binary: Whether to write bytes rather than UTF-8 text.

    Yields:
        The temporary file.

    Raises:
        FeedlightError: If the file cannot be written. `path` is then unchanged.
    """
    # In the same directory, because a rename is atomic only within one file system.
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.part")
    text_options: dict[str, Any] = {"encoding": "utf-8", "errors": "replace", "newline": ""}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = temporary_path.open("wb") if binary else temporary_path.open("w", **text_options)
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise FeedlightError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_text_atomic(path: Path, text: str) -> None:
    """Write a UTF-8 text file atomically.

    Args:
        path: The target path.
        text: The contents.
    """
    with open_atomic(path) as file:
        file.write(text)
