"""The `version_N` directories of runs, and the checkpoints from which runs resume."""

from contextlib import suppress
from pathlib import Path

from feedlight.errors import FeedlightError, require

PREFIX = "version_"


def parse_local_directory(value: str | Path, option: str) -> Path:
    """Return the value of an option as a local path.

    Args:
        value: The path, which may start with `~`.
        option: The name of the option, for the error message.

    Raises:
        FeedlightError: If `value` is a URL, which `Path` would treat as a relative path.
    """
    require(
        "://" not in str(value),
        f"Expected a local directory for {option}, got the URL {value}. "
        "Use a local or mounted directory, and upload its contents afterward.",
    )
    return Path(value).expanduser()


def list_run_directories(root: Path) -> list[Path]:
    """Return the run directories in `root`, oldest first.

    Args:
        root: The parent directory, which need not exist.
    """
    paths = (path for path in root.glob(f"{PREFIX}*") if path.name.removeprefix(PREFIX).isdecimal())
    return sorted(paths, key=_parse_version)


def create_run_directory(root: Path) -> Path:
    """Create the next `version_N` directory. Concurrent runs get different directories.

    Args:
        root: The parent directory, which is created if necessary.

    Returns:
        The new directory.

    Raises:
        FeedlightError: If `root` is not writable.
    """
    try:
        root.mkdir(parents=True, exist_ok=True)
        version = max(map(_parse_version, list_run_directories(root)), default=-1)
        while True:
            version += 1
            with suppress(FileExistsError):
                (directory := root / f"{PREFIX}{version}").mkdir()
                return directory
    except OSError as error:
        raise FeedlightError(
            f"Cannot write to {root}: {error.strerror}. Choose another --trainer.default_root_dir."
        ) from error


def find_latest_checkpoint(directory: Path) -> Path | None:
    """Find the checkpoint from which a run resumes.

    Args:
        directory: A run directory, or a directory of runs, which are searched newest first.

    Returns:
        The first `last.ckpt` or `discovery.ckpt`, or `None` if there is none.
    """
    runs = [directory, *reversed(list_run_directories(directory))]
    paths = (run / "checkpoints" / name for run in runs for name in ("last.ckpt", "discovery.ckpt"))
    return next(filter(Path.is_file, paths), None)


def _parse_version(directory: Path) -> int:
    return int(directory.name.removeprefix(PREFIX))
