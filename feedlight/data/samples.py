"""Read the samples of a dataset that feedlight did not create."""

from collections.abc import Sequence
from typing import Any


def fetch_samples(dataset: Any, indices: Sequence[int]) -> Any:
    """Return the argument of a collate function, as a `DataLoader` would fetch it.

    Args:
        dataset: A map-style dataset.
        indices: The indices of the samples.
    """
    if fetch := getattr(dataset, "__getitems__", None):
        return fetch(indices)
    return [dataset[index] for index in indices]


def return_batch(batch: Any) -> Any:
    """Return `batch` unchanged. It is the collate function of datasets that yield batches.

    Args:
        batch: A complete batch.
    """
    return batch
