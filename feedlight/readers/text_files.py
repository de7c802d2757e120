"""Decompress and decode text files."""

from pathlib import Path

import pyarrow as pa
from bs4.dammit import UnicodeDammit
from pandas.io.common import get_handle

from feedlight.errors import FeedlightError

ARROW_COMPRESSION_SUFFIXES = (".zst", ".lz4")
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zip", ".tar", *ARROW_COMPRESSION_SUFFIXES)


def get_format_suffix(path: Path) -> str:
    """Return the last suffix that is not a compression's, in lower case, or `""`.

    Args:
        path: A file name, such as `data.csv.gz`.
    """
    suffixes = map(str.lower, reversed(path.suffixes))
    return next((suffix for suffix in suffixes if suffix not in COMPRESSION_SUFFIXES), "")


def read_bytes(path: Path) -> bytes:
    """Return a file's content, decompressed according to its suffix.

    Args:
        path: The file.
    """
    try:
        if path.suffix in ARROW_COMPRESSION_SUFFIXES:
            with pa.input_stream(path) as stream:
                return stream.read()
        with get_handle(path, "rb", compression="infer", is_text=False) as handles:
            return handles.handle.read()
    except Exception as error:  # Every decompressor has its own exception types.
        cause = getattr(error, "strerror", None) or error
        raise FeedlightError(f"Cannot read {path}: {cause}.") from error


def read_text(path: Path, notes: list[str]) -> bytes:
    """Return a text file's content as UTF-8 with Unix line endings, which pyarrow can parse.

    Args:
        path: A file in UTF-8, Windows-1252, or UTF-16 with a byte order mark.
        notes: Receives a message if the encoding is not UTF-8.
    """
    decoded = UnicodeDammit(read_bytes(path), user_encodings=["utf-8", "windows-1252"])
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    if text and (decoded.contains_replacement_characters or "\0" in text[:1024].partition("\n")[0]):
        raise FeedlightError(
            f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as CSV UTF-8, or, if it "
            "is a workbook or an archive, correct its suffix."
        )
    if text and encoding != "utf-8":
        notes.append(f"Decoded {path.name} as {encoding}.")
    del decoded  # Releases the undecoded copy of a large file.
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Concatenated files have a byte order mark before each header.
    return text.replace("\ufeff", "").encode()
