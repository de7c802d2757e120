"""Names of a comparison's run directories, and the outcomes stored in them.

A seed directory (`STAGE/NAME/seed_N`) holds one `version_N` directory per attempt, and the run's
error and warnings.
"""

import hashlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from feedlight.errors import FeedlightError, validate_format_version
from feedlight.storage.atomic_write import write_text_atomic
from feedlight.storage.formats import RESULTS_FORMAT_VERSION
from feedlight.storage.run_directories import list_run_directories

ERROR_FILE = "error.txt"
WARNINGS_FILE = "warnings.txt"


def build_directory_name(names: list[str], identity: Any, file_digests: list[str]) -> str:
    """Return a readable name that is valid on any file system and ends with a hash.

    Args:
        names: The readable components of the name.
        identity: The JSON-serializable options to hash.
        file_digests: Digests of the input files, hashed so that changed files are run again.
    """
    hashed = [identity, file_digests] if file_digests else identity
    digest = hashlib.sha256(json.dumps(hashed, sort_keys=True).encode()).hexdigest()[:10]
    slugs = [re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40] for name in names]
    return "_".join([*filter(None, slugs), digest])


def compute_content_digest(name: str) -> str:
    """Return the SHA-256 digest of a file's bytes, or of a directory's file names and sizes.

    Args:
        name: The path of the file or directory.
    """
    path = Path(name).expanduser()
    try:
        if not path.is_dir():
            with path.open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest()
        files = filter(Path.is_file, path.rglob("*"))
        listing = sorted((file.relative_to(path).parts, file.stat().st_size) for file in files)
    except OSError as error:
        raise FeedlightError(f"Cannot read {path}: {error.strerror}.") from error
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()


@dataclass
class Outcome:
    """The results or the error of one run.

    Attributes:
        seed: The run's seed.
        directory: The run directory, or the seed directory if the run has not finished.
        results: The contents of results.json, if the run has finished.
        error: The first line of the error message, if it has not.
        warnings: The warnings of discovery and training.
        discovery_directory: The run directory of the discovery, if there was one.
    """

    seed: int
    directory: Path
    results: dict[str, Any] | None = None
    error: str = ""
    warnings: list[str] = field(default_factory=list)
    discovery_directory: Path | None = None


def read_outcome(directory: Path, seed: int) -> Outcome:
    """Return the outcome of the latest finished attempt, or else the stored error.

    Args:
        directory: The seed directory.
        seed: The run's seed.
    """
    for attempt in reversed(list_run_directories(directory)):
        if (path := attempt / "results.json").is_file():
            try:
                results = json.loads(path.read_bytes())
                version = results["format_version"]
            except (ValueError, KeyError, TypeError) as error:
                raise FeedlightError(f"{path} is damaged. Remove it to repeat its run.") from error
            validate_format_version(version, RESULTS_FORMAT_VERSION, path)
            return Outcome(seed, attempt, results, warnings=_read_lines(directory / WARNINGS_FILE))
    error_lines = _read_lines(directory / ERROR_FILE) or ["The run has not finished."]
    return Outcome(seed, directory, error=error_lines[0])


def add_warning(directory: Path, message: object) -> None:
    """Store a warning immediately, so that it survives a kill just after the run ends.

    Args:
        directory: The seed directory.
        message: The warning. Duplicates are ignored.
    """
    lines, line = _read_lines(directory / WARNINGS_FILE), " ".join(str(message).split())
    if line not in lines:
        write_text_atomic(directory / WARNINGS_FILE, "\n".join([*lines, line, ""]))


def _read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").splitlines() if path.is_file() else []
