"""Locate a dataset's directory, and extract its archive if necessary."""

import hashlib
import os
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from feedlight.errors import FeedlightError

ARCHIVE_SUFFIXES = (".zip", ".tar.gz", ".tgz", ".tar")


def find_dataset_directories(
    root: Path, pattern: str, cache: Path, depth: int = 3
) -> Iterator[Path]:
    """Search recursively for directories that may contain a dataset.

    Args:
        root: The directory to search.
        pattern: A case-insensitive regular expression that the complete name of a subdirectory
            or archive must match.
        cache: The directory into which archives are extracted.
        depth: Maximum recursion depth.

    Yields:
        Matching subdirectories, then `root`, then the directories in matching archives. An
        archive is extracted only when the iteration reaches it.
    """
    if not root.is_dir():
        return
    names = os.listdir(root) if depth else []  # noqa: PTH208 (pathlib is slow for many files)
    matches = [root / name for name in sorted(filter(re.compile(pattern, re.I).fullmatch, names))]
    for path in matches:
        yield from find_dataset_directories(path, pattern, cache, depth - 1)
    yield root
    for path in matches:
        if path.name.lower().endswith(ARCHIVE_SUFFIXES):
            directory = extract_archive(path, cache)
            yield from find_dataset_directories(directory, pattern, cache, depth - 1)


def extract_archive(archive: Path, cache: Path) -> Path:
    """Extract an archive atomically, unless it has already been extracted.

    Args:
        archive: A zip or tar file.
        cache: The cache directory.

    Returns:
        The subdirectory of `cache` that contains the archive's files.

    Raises:
        FeedlightError: If the archive is invalid, or `cache` is not writable.
    """
    stat = archive.stat()
    key = hashlib.sha256(f"{archive.resolve()} {stat.st_size} {stat.st_mtime_ns}".encode())
    directory = cache / "unpacked" / key.hexdigest()[:32]
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.with_suffix(".lock")):
            if not directory.is_dir():
                with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
                    _extract_files(archive, Path(temporary_directory, "files"))
                    Path(temporary_directory, "files").rename(directory)
    except OSError as error:
        raise FeedlightError(f"Cannot extract {archive} into {directory}: {error}") from error
    return directory


def _extract_files(archive: Path, directory: Path) -> None:
    directory.mkdir()
    try:
        if archive.suffix.lower() == ".zip":
            shutil.unpack_archive(archive, directory, "zip")
        else:
            shutil.unpack_archive(archive, directory, "tar", filter="data")
    except (shutil.ReadError, tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error) as error:
        raise FeedlightError(
            f"{archive} is not a valid archive. It may be truncated, or be an HTML page saved by "
            "a failed download. Download it again."
        ) from error
