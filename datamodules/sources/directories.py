"""Default directories of datasets and cached files."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def get_cache_directory() -> Path:
    """Return the per-user cache directory."""
    return user_cache_path("feedlight")


def get_data_directory(root: str | None) -> Path:
    """Return `root` if it is set, else `$FEEDLIGHT_DATA`, else the per-user cache directory.

    Args:
        root: The data module's `root` option. A leading `~` is expanded.
    """
    return Path(root or os.environ.get("FEEDLIGHT_DATA") or get_cache_directory()).expanduser()
