"""A disk cache of tensors that are slow to compute."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from feedlight.errors import FeedlightError
from feedlight.storage.atomic_write import open_atomic


def load_or_compute_tensor(directory: Path, key: object, compute: Callable[[], Tensor]) -> Tensor:
    """Return a tensor from the cache, or compute and store it.

    Args:
        directory: The directory of the cache files.
        key: Built-in values that identify all inputs of `compute`. Their `repr` is hashed.
        compute: Returns the tensor, on the CPU.
    """
    path = directory / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.npy"
    with suppress(OSError, ValueError, EOFError):  # The file is missing or corrupt.
        return torch.from_numpy(np.load(path))
    tensor = compute()
    # A read-only cache directory only costs time.
    with suppress(FeedlightError), open_atomic(path, binary=True) as file:
        np.save(file, tensor.numpy())
    return tensor
