"""Safe console output of text that comes from users' data."""

from collections.abc import Iterable


def join_printable_lines(lines: Iterable[str]) -> str:
    """Join lines, replacing control characters so that data cannot inject escape sequences.

    Args:
        lines: The lines, without line endings.

    Returns:
        The text, with a space for each character that is not printable.
    """
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)
