"""Filters for Lightning's log messages and warnings."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Warnings about intended behavior, or that the user cannot act on.
IGNORED_WARNING_PATTERNS = (
    r".*does not have many workers",  # In-memory data loads fastest without workers.
    r"The number of training batches .* is smaller than the logging interval",  # It spans epochs.
    r".*LeafSpec",  # Lightning uses a deprecated torch API.
    r"It is recommended to use `self.log\(.*sync_dist=True",  # Already reduced over all ranks.
)


@contextmanager
def suppress_lightning_warnings() -> Iterator[None]:
    """Hide Lightning's per-stage banners and `IGNORED_WARNING_PATTERNS` within the context."""
    names = ("lightning", "lightning.pytorch", "lightning.fabric")
    with warnings.catch_warnings(), ExitStack() as stack:
        for logger in map(logging.getLogger, names):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        for pattern in IGNORED_WARNING_PATTERNS:
            warnings.filterwarnings("ignore", pattern)
        yield
