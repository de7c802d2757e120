"""Find the images that a table lists or embeds, and read Hugging Face's conventions for them."""

import hashlib
import io
import json
import os
import re
import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
import pyarrow.parquet
from PIL import Image

from feedlight.errors import FeedlightError, require
from feedlight.preprocessing.standalone.tabular import normalize_name
from feedlight.readers.labeled_table import find_column
from feedlight.readers.tables import PARQUET_SUFFIXES, read_table

IMAGE_SUFFIX = re.compile(r"\.(jpe?g?|jfif|jp2|png|bmp|gif|tiff?|webp|avif|heic|p[pgb]m)$", re.I)
CONVENTIONAL_COLUMNS = ("path", "file_name")
COMMON_COLUMNS = ("image", "image_path", "file", "filename")
DERIVED_IMAGE_PATTERN = re.compile("mask|seg|thumb|annot|label")
SAMPLE_SIZE = 100


def is_image(name: str) -> bool:
    """Return whether a file name has an image suffix.

    Args:
        name: A file name or path.
    """
    return bool(IMAGE_SUFFIX.search(name))


def find_image_column(
    table: pd.DataFrame, directory: Path | None = None, notes: list[str] | None = None
) -> str | None:
    """Find the column that holds image paths or encoded images.

    Args:
        table: The table to search.
        directory: The base directory of the paths. If given, a column other than `path` must name
            an existing file, because tables of features often have file names as IDs.
        notes: Receives a sentence for each column whose files do not exist, if none is found.

    Returns:
        The column's name, or `None` if the table has no images.

    Raises:
        FeedlightError: If several columns are equally likely to be the input.
    """
    candidates, missing_files = [], []
    for name, column in table.items():
        if column.dtype.kind in "biufcmM":
            continue
        values = _sample_values(column)
        if any(_is_encoded_image(_get_bytes(value)) for value in values):
            candidates.append(str(name))
        elif 2 * len(paths := list(filter(is_image, map(_get_path, values)))) > len(values):
            if directory is None or normalize_name(name) == "path" or _has_file(directory, paths):
                candidates.append(str(name))
            elif "://" not in paths[0]:
                missing_files.append(
                    f"{name} lists images that are not in {directory}, such as {paths[0]}. "
                    "To train on the images, set --root to their base directory."
                )
    if not candidates:
        if notes is not None:
            notes += missing_files
        return None
    best_rank = min(map(_rank_column, candidates))
    best = [name for name in candidates if _rank_column(name) == best_rank]
    require(len(best) == 1, f"Expected one column of images, got {best}. Rename the input to path.")
    return best[0]


def get_image_column(table: pd.DataFrame, directory: Path) -> str:
    """Return the image column of a table that must have one, even if its files are missing.

    Args:
        table: The table to search.
        directory: The base directory of the paths.
    """
    # File names without a suffix are recognized only by the column's name.
    column = find_image_column(table, directory) or find_column(table, "path")
    column = column or find_column(table, "file_name") or find_image_column(table)
    if column is None:
        cause = "Expected a column of image paths, such as path or file_name"
        raise FeedlightError(f"{cause}, got {', '.join(table.columns[:50])}.")
    return column


def get_image_paths(column: pd.Series) -> list[str]:
    """Return each row's path with forward slashes, or a unique file name for an embedded image.

    Args:
        column: An image column.
    """
    paths = []
    for row, value in zip(column.index, column.tolist(), strict=True):
        path = _get_path(value)
        if _get_bytes(value):
            # The stored path is only a name: it may be absolute, repeated or invalid here.
            name = re.sub(r"[^\w.-]", "_", PurePosixPath(path).name)[-50:]
            path = f"row_{row}_{name}".rstrip("_.")
        require(path, f"Expected an image in column {column.name} of row {row}, got an empty cell.")
        paths.append(path)
    return paths


def locate_images(
    table: pd.DataFrame, directory: Path, extraction_directory: Path
) -> tuple[Path, list[str]]:
    """Return the image file of each row. Embedded images are written to files first.

    Args:
        table: A table with an image column.
        directory: The base directory of the table's paths.
        extraction_directory: Receives a subdirectory with the embedded images, if there are any.

    Returns:
        A directory, and the path of each row's image relative to it.
    """
    column = table[get_image_column(table, directory)]
    paths = get_image_paths(column)
    contents = dict(zip(paths, map(_get_bytes, column.tolist()), strict=True))
    contents = {path: content for path, content in contents.items() if content}
    if not contents:
        return directory, paths
    paths = [path if path in contents else str(directory.absolute() / path) for path in paths]
    return _extract_images(contents, extraction_directory), paths


def read_image_table(
    path: Path, notes: list[str] | None = None, column: str | None = None
) -> pd.DataFrame:
    """Return a table of images that need not have a label column.

    Args:
        path: A file that `read_table` accepts.
        notes: Receives a sentence for everything that the reader drops, renames or assumes.
        column: The name of the image column in training, which also identifies the header.
    """
    names = dict.fromkeys(filter(None, [column, *CONVENTIONAL_COLUMNS, *COMMON_COLUMNS]))
    return read_table(path, [[name] for name in names], notes)


def apply_class_names(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Replace the indices in Hugging Face's `ClassLabel` columns by their names.

    Args:
        table: The contents of the file. Not modified.
        path: The file. Only Parquet stores class names, in its schema metadata.

    Returns:
        The table, in which the index -1 has become a missing value.
    """
    if path.suffix.lower() not in PARQUET_SUFFIXES:
        return table
    metadata = pyarrow.parquet.read_schema(path).metadata or {}
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    for column, feature in features.items():
        names = feature.get("names") if isinstance(feature, dict) else None
        if names and column in table and table[column].dtype.kind in "iuf":
            counts = Counter[str](names)  # ImageNet has two classes called crane.
            mapping = {i: f"{n} ({i})" if counts[n] > 1 else n for i, n in enumerate(names)}
            indices = table[column].astype("float64")
            for value in indices[indices.notna() & ~indices.isin([-1, *mapping])].head(1):
                cause = f"Expected class indices below {len(names)} in {column}, got {value:g}."
                raise FeedlightError(f"{path}: {cause}")
            table = table.assign(**{column: indices.map(mapping).astype("string")})
    return table


def _sample_values(column: pd.Series) -> list[Any]:
    """Return up to `SAMPLE_SIZE` non-empty values, from all parts of the column."""
    column = column.dropna()
    values = column.iloc[:: 1 + len(column) // SAMPLE_SIZE].tolist()
    return [value for value in values if not isinstance(value, str) or value.strip()]


def _has_file(directory: Path, paths: list[str]) -> bool:
    # Unlike `Path.is_file` in Python 3.12, this accepts names that are too long.
    return any(os.path.isfile(directory / path) for path in paths)  # noqa: PTH113


def _rank_column(name: str) -> tuple[bool, ...]:
    """Return a sort key by which the most likely input column is first."""
    name = normalize_name(name)
    is_derived = bool(DERIVED_IMAGE_PATTERN.search(name))
    is_other = [name != conventional for conventional in CONVENTIONAL_COLUMNS]
    return *is_other, is_derived, name not in ("image", "img"), not re.search("image|img", name)


def _get_path(value: Any) -> str:
    path = value.get("path") if isinstance(value, Mapping) else value
    if not isinstance(path, str | int | os.PathLike):
        return ""
    return str(path).strip().replace("\\", "/")


def _get_bytes(value: Any) -> bytes:
    content = value.get("bytes") if isinstance(value, Mapping) else value
    return content if isinstance(content, bytes) else b""


def _is_encoded_image(content: bytes) -> bool:
    """Distinguish images from audio, which Hugging Face stores in the same struct."""
    try:
        return bool(content and Image.open(io.BytesIO(content)))
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def _extract_images(contents: dict[str, bytes], parent: Path) -> Path:
    """Write the files to a directory that is named after them, unless it exists."""
    digest = hashlib.sha256()
    for name, content in contents.items():
        digest.update(f"{name} {len(content)}\n".encode() + content)
    directory = parent / f"images-{digest.hexdigest()[:32]}"
    try:
        if not directory.is_dir():
            parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=parent) as temporary_directory:
                (staging_directory := Path(temporary_directory, "images")).mkdir()
                for name, content in contents.items():
                    (staging_directory / name).write_bytes(content)
                staging_directory.rename(directory)
    except OSError as error:
        # Another process may have extracted the same images in the meantime.
        require(directory.is_dir(), f"Cannot extract the images to {parent}: {error.strerror}.")
    return directory
