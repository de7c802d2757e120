"""Splits, batches and their environments, independent of any data module."""

from feedlight.data.split import Batch, Split

__all__ = ["Batch", "Split"]
