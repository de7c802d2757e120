"""The metadata that feedlight adds to a Lightning checkpoint, under the key `"feedlight"`."""

import pickle
from pathlib import Path
from typing import Any

import torch

from feedlight.errors import FeedlightError, require, validate_format_version
from feedlight.storage.migrations import migrate_checkpoint

FORMAT_VERSION = 3


def add_metadata(checkpoint: dict[str, Any], **entries: Any) -> None:
    """Add metadata and the format version to a checkpoint.

    Args:
        checkpoint: The checkpoint to modify.
        **entries: The metadata to add.
    """
    checkpoint.setdefault("feedlight", {}).update(format_version=FORMAT_VERSION, **entries)


def get_metadata(checkpoint: Any, source: str | Path = "The checkpoint") -> dict[str, Any]:
    """Return the validated metadata of a checkpoint.

    Args:
        checkpoint: The loaded checkpoint.
        source: Its name, for error messages.

    Raises:
        FeedlightError: If the metadata is missing or has an unsupported format version.
    """
    if not isinstance(checkpoint, dict) or "feedlight" not in checkpoint:
        raise FeedlightError(f"{source} was not written by feedlight: it has no 'feedlight' key.")
    validate_format_version(checkpoint["feedlight"].get("format_version"), FORMAT_VERSION, source)
    return checkpoint["feedlight"]


def load_metadata(path: str | Path) -> dict[str, Any]:
    """Return the validated metadata of a checkpoint file.

    Args:
        path: The checkpoint file.
    """
    return load_checkpoint(path)["feedlight"]


def load_checkpoint(path: str | Path) -> dict[str, Any]:
    """Load a checkpoint, unpickling only tensors and built-in types.

    Args:
        path: The checkpoint file.

    Returns:
        The migrated checkpoint, with its tensors memory-mapped on the CPU.

    Raises:
        FeedlightError: If the file is missing or corrupt, or its metadata is invalid.
    """
    require(Path(path).is_file(), f"Checkpoint file not found: {path}.")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (RuntimeError, OSError, pickle.UnpicklingError) as error:
        raise FeedlightError(f"{path} is corrupt, or is not a feedlight checkpoint.") from error
    get_metadata(checkpoint, path)
    migrate_checkpoint(checkpoint)
    return checkpoint
