"""Errors caused by invalid input, which the command line prints without a traceback."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager

COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


class FeedlightError(ValueError):
    """Invalid input. The message names the cause."""


class HeaderError(FeedlightError):
    """A table lacks a required column."""


class PartitionError(FeedlightError):
    """The environments are unusable, or belong to a different dataset."""


class DiscoveryWarning(UserWarning):
    """Discovery has finished, but its environments may be unreliable."""


def validate_range(
    name: str,
    value: float | None,
    *,
    gt: float | None = None,
    ge: float | None = None,
    lt: float | None = None,
    le: float | None = None,
) -> None:
    """Raise `FeedlightError` if a parameter is out of range.

    Args:
        name: The name of the parameter, for the message.
        value: Its value. `None` is always valid, and NaN never is.
        gt: An exclusive lower bound.
        ge: An inclusive lower bound.
        lt: An exclusive upper bound.
        le: An inclusive upper bound.

    Example:
        >>> validate_range("q", 1.5, ge=0, le=1)
        Traceback (most recent call last):
        feedlight.errors.FeedlightError: Expected `q` >= 0 and <= 1, got 1.5.
    """
    symbols = zip(COMPARISONS, (gt, ge, lt, le), strict=True)
    bounds = {symbol: bound for symbol, bound in symbols if bound is not None}
    is_number = value is None or hasattr(value, "__float__")
    require(is_number, f"Expected `{name}` to be a number, got {type(value).__name__}.")
    if value is not None and not all(COMPARISONS[key](value, bounds[key]) for key in bounds):
        expected = " and ".join(f"{symbol} {bound}" for symbol, bound in bounds.items())
        raise FeedlightError(f"Expected `{name}` {expected}, got {value}.")


def require(condition: object, message: str) -> None:
    """Raise `FeedlightError` if a condition is false.

    Args:
        condition: The value to test for truth.
        message: The error message.
    """
    if not condition:
        raise FeedlightError(message)


@contextmanager
def convert_value_errors(source: object = None) -> Iterator[None]:
    """Re-raise a `ValueError` from within the context as a `FeedlightError`.

    `feedlight.preprocessing.standalone` runs without feedlight, so it can only raise `ValueError`.

    Args:
        source: A prefix for the message, such as the path of the file being read.
    """
    try:
        yield
    except ValueError as error:
        raise FeedlightError(f"{source}: {error}" if source else str(error)) from error


def get_error_message(error: BaseException | None) -> str | None:
    """Find the first `FeedlightError` in a chain of causes.

    Args:
        error: The outermost exception. jsonargparse wraps errors that constructors raise.

    Returns:
        The message of the `FeedlightError`, or `None` if there is none.
    """
    while error is not None and not isinstance(error, FeedlightError):
        error = error.__cause__
    # A loader worker's error is re-raised with its traceback in the message.
    return None if error is None else str(error).rpartition(".FeedlightError: ")[2].rstrip()


def validate_format_version(version: object, latest: int, source: object) -> None:
    """Raise `FeedlightError` if stored data has an unsupported format version.

    Args:
        version: The stored version.
        latest: The highest version that this release reads.
        source: The path or description of the data, for the message.
    """
    message = f"{source} has format version {version}, expected <= {latest}. Upgrade feedlight."
    require(version in range(1, latest + 1), message)
