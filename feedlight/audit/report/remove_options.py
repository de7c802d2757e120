"""The `--remove` options of a finding, quoted for a POSIX shell."""

import shlex
from collections.abc import Collection

from feedlight.preprocessing.standalone.tabular import normalize_name


def format_rank_option(rank: int, columns: Collection[str]) -> str:
    """Return the option that removes a finding by its rank.

    Args:
        rank: The rank, from 1.
        columns: The names of all columns of the data.
    """
    return _format_option(f"rank:{rank}" if str(rank) in columns else str(rank))


def format_name_option(name: str, is_token: bool, columns: Collection[str]) -> str:
    """Return the option that removes a column or a token, with a prefix if it is ambiguous.

    Args:
        name: The name of the column, or the token.
        is_token: Whether `name` is a token.
        columns: The names of all columns of the data.
    """
    is_ambiguous = (
        name == "auto"
        or name.removeprefix("rank:").isdecimal()
        or name.startswith(("column:", "token:"))
        or (is_token and normalize_name(name) in map(normalize_name, columns))
    )
    prefix = "token:" if is_token else "column:"
    return _format_option(prefix + name if is_ambiguous else name)


def _format_option(value: str) -> str:
    # As a separate argument, a value with a leading dash would be parsed as an option.
    return f"--remove{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"
