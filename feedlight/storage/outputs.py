"""User-facing outputs: directories that are never overwritten, and spreadsheet-safe CSV files."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

from feedlight.errors import FeedlightError, require

if TYPE_CHECKING:
    import pandas as pd

MARKER_FILE = "UNFINISHED"
# Matches at the start of a string that a spreadsheet would evaluate as a formula.
FORMULA_PATTERN = r"^(?![+-]?[\d.]+$)(?=\s*[=+\-@]|[\t\r])"


@contextmanager
def create_output_directory(directory: Path, contents: tuple[str, ...]) -> Iterator[None]:
    """Create a directory, and reserve it with a marker file during a `with` block.

    Args:
        directory: A new or empty directory.
        contents: The names that the block writes. They are removed if it raises, so that the
            command can be retried.

    Raises:
        FeedlightError: If the directory is not empty, is in use or is not writable.
    """
    existed = directory.exists()
    marker = directory / MARKER_FILE
    message = f"{directory} is not empty, and nothing is overwritten. Choose another --out."
    try:
        directory.mkdir(parents=True, exist_ok=True)
        require(
            not marker.exists(),
            f"{directory} is in use, or its command was killed. Remove it or choose another --out.",
        )
        require(not any(directory.iterdir()), message)
        marker.touch(exist_ok=False)  # Succeeds in only one of two concurrent processes.
    except FileExistsError:
        raise FeedlightError(message) from None
    except OSError as error:
        raise FeedlightError(f"Cannot write to {directory}: {error.strerror}.") from error
    try:
        yield
    except BaseException:
        for path in (directory / name for name in (*contents, MARKER_FILE)):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        if not existed:
            with suppress(OSError):
                directory.rmdir()
        raise
    marker.unlink()


def format_file_list(directory: Path) -> str:
    """Return a line that lists the contents of a directory, except hidden files.

    Args:
        directory: A command's output directory.
    """
    names = [f"{path.name}/" if path.is_dir() else path.name for path in directory.glob("[!.]*")]
    return f"Files in {directory}: {', '.join(sorted(names))}"


def write_csv(table: "pd.DataFrame", file: IO[str]) -> None:
    """Write a table as CSV, with an apostrophe before strings that look like formulas.

    Args:
        table: The table. Its index is not written.
        file: An open text file.
    """
    strings = table.select_dtypes(exclude="number").astype(object)
    escaped = {name: strings[name].replace(FORMULA_PATTERN, "'", regex=True) for name in strings}
    header = [re.sub(FORMULA_PATTERN, "'", str(name)) for name in table]
    table.assign(**escaped).to_csv(
        file, header=header, index=False, float_format="%.6f", lineterminator="\r\n"
    )
