"""List the images in a directory tree, with labels from its metadata files or its layout."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import pandas as pd

from feedlight.errors import FeedlightError, HeaderError, require
from feedlight.readers.categories import format_values
from feedlight.readers.image_layouts import infer_layout, match_split_names
from feedlight.readers.image_tables import find_image_column as find_image_column
from feedlight.readers.image_tables import get_image_paths, is_image
from feedlight.readers.labeled_table import LABEL_NAMES, find_column
from feedlight.readers.tables import read_table

METADATA_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def list_images(directory: Path, notes: list[str] | None = None) -> tuple[list[str], list[str]]:
    """List images recursively, following symbolic links and skipping hidden files.

    Args:
        directory: The root of the search.
        notes: Receives a description of the files and directories that are skipped.

    Returns:
        The sorted paths of the images and of the metadata files, relative to `directory`.
    """
    paths, directories, visited = [], [], set()
    for parent, subdirectories, files in os.walk(directory, followlinks=True):
        if (real_path := os.path.realpath(parent)) in visited:  # Symbolic links can form a cycle.
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(filter(_is_visible, subdirectories))
        prefix = Path(parent).relative_to(directory)
        directories += [(prefix / name).as_posix() for name in subdirectories]
        paths += [(prefix / name).as_posix() for name in files if _is_visible(name)]
    images = sorted(filter(is_image, paths))
    others = sorted(set(paths).difference(images))
    hint = f" If {others[0]} is a table of images, pass that file." if others else ""
    require(images, f"No images found in {directory}.{hint}")
    metadata = [path for path in others if path.rpartition("/")[2] in METADATA_FILES]
    if notes is not None:
        notes += _describe_skipped(images, sorted(set(others) - set(metadata)), directories)
    return images, metadata


def read_image_directory(
    directory: Path, label: str | None, notes: list[str]
) -> tuple[pd.DataFrame, bool]:
    """List a directory's images with their labels.

    Metadata files are used if they list images and have a label column. Otherwise the classes are
    directory names.

    Args:
        directory: The root of the tree.
        label: A column of the metadata files, or a directory level such as `level_2`.
        notes: Receives a sentence for everything that is skipped or assumed.

    Returns:
        A table with a `path` column, indexed from 1, and whether its labels are directory names.
    """
    images, metadata_files = list_images(directory, notes)
    label_names = [label] if label else LABEL_NAMES
    tables = {name: _read_metadata(directory, name, label_names, notes) for name in metadata_files}
    labeled = {name: table for name, table in tables.items() if table is not None}
    unused = format_values([name for name in tables if name not in labeled])
    cause = f"{unused}: expected a column of images and one named {' or '.join(label_names)}"
    if unused:
        notes.append(f"Ignored {cause}. To use another label column, set --label.")
    if labeled:
        return _merge_metadata(labeled, images, notes), False
    try:
        table = infer_layout(images, directory, label, notes)
        if unused and not label:
            require(table.label.nunique() > 1, f"{directory} has only one class directory.")
    except FeedlightError as error:
        hint = f" Cannot use {cause}. Specify the label column with --label." if unused else ""
        raise FeedlightError(f"{error}{hint}") from None
    return table, True


def _read_metadata(
    directory: Path, name: str, label_names: Sequence[str], notes: list[str]
) -> pd.DataFrame | None:
    """Return a metadata file's rows with paths relative to `directory`, if they are labeled."""
    path = directory / name
    try:
        table = read_table(path, [[label] for label in label_names], notes)
    except HeaderError:
        return None
    column = find_image_column(table, path.parent)
    if column is None or not any(find_column(table, label) for label in label_names):
        return None
    paths = get_image_paths(table[column])
    table = table.drop(columns=[column, find_column(table, "path") or column])
    return table.assign(path=[str(PurePosixPath(name).parent / image) for image in paths])


def _merge_metadata(
    tables: dict[str, pd.DataFrame], images: list[str], notes: list[str]
) -> pd.DataFrame:
    """Concatenate metadata files. As for Hugging Face, directory names can define the splits."""
    parents = [PurePosixPath(name).parent for name in tables]
    cause = f"Expected one metadata file per directory, got {format_values(list(tables))}."
    require(len(set(parents)) == len(parents), f"{cause} Pass the file instead of its directory.")
    table = pd.concat(tables.values(), ignore_index=True)
    table.index += 1
    notes.append(f"The labels are from {format_values(list(tables))}.")
    if unlisted := sorted(set(images).difference(table.path)):
        notes.append(f"Skipped {len(unlisted):,} images without metadata, such as {unlisted[0]}.")
    if not find_column(table, "split"):
        for _, names in table.path.str.split("/", expand=True).iloc[:, :-1].items():
            splits = names.map(match_split_names(names.dropna().unique().tolist()))
            if splits.notna().all() and (splits == "train").any() and splits.nunique() > 1:
                return table.assign(split=splits)
    return table


def _describe_skipped(images: list[str], files: list[str], directories: list[str]) -> list[str]:
    notes = []
    if files:
        notes.append(f"Skipped {len(files):,} files that are not images, such as {files[0]}.")
    parents = {PurePosixPath(name) for name in {image.rpartition("/")[0] for image in images}}
    used = parents.union(*(path.parents for path in parents))
    unused = [path for path in map(PurePosixPath, directories) if path not in used]
    if names := [str(path) for path in unused if path.parent in used]:
        cause = "directories that have no images, or link to another directory"
        notes.append(f"Skipped {len(names):,} {cause}: {format_values(names)}.")
    return notes


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"
