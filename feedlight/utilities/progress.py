"""The progress bar that all commands use."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

_is_enabled = ContextVar("are_progress_bars_enabled", default=True)


@contextmanager
def show_bars(is_enabled: bool) -> Iterator[None]:
    """Enable or disable the progress bars that are created within the context.

    Args:
        is_enabled: Whether to show them.
    """
    token = _is_enabled.set(is_enabled)
    try:
        yield
    finally:
        _is_enabled.reset(token)


def create_progress_bar(label: str, counter: str, **options: Any) -> tqdm:
    """Return a progress bar on standard output.

    Args:
        label: The text before the bar.
        counter: The bar and its count, in the syntax of tqdm's `bar_format`.
        **options: Other arguments of `tqdm`.
    """
    bar_format = "{desc:<10}|" + counter + " [{elapsed}<{remaining}{postfix}]"
    options["disable"] = options.get("disable") or not _is_enabled.get()
    interval = 0.1 if sys.stdout.isatty() else 10  # A log file stores every redraw.
    return tqdm(desc=label, bar_format=bar_format, mininterval=interval, file=sys.stdout, **options)
