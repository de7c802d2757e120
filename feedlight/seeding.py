"""Independent random streams, all derived from the run seed."""

import hashlib
import os
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from lightning.pytorch import seed_everything


def get_run_seed() -> int:
    """Return the seed of `seed_everything`, or 0 if it is unset. It is equal on all ranks."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


def derive_seed(seed: int, *purpose: str | int) -> int:
    """Derive the seed of an independent random stream.

    Streams with the same seed are correlated: a random partition could equal the random labels.

    Args:
        seed: The base seed.
        *purpose: Values that identify the stream, such as `"order"` and the epoch.

    Returns:
        A 56-bit seed.
    """
    digest = hashlib.sha256(repr((seed, *purpose)).encode()).digest()
    return int.from_bytes(digest[:7])


def generator(seed: int, *purpose: str | int) -> torch.Generator:
    """Return a new CPU generator that is seeded with `derive_seed(seed, *purpose)`.

    Args:
        seed: The base seed.
        *purpose: Values that identify the stream.
    """
    return torch.Generator().manual_seed(derive_seed(seed, *purpose))


def seed_cpu_generators(seed: int) -> None:
    """Seed the global generators that data augmentation uses, but not the run or any GPU.

    Args:
        seed: A seed below 2**32.
    """
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)


@contextmanager
def seed_temporarily(seed: int) -> Iterator[None]:
    """Call `seed_everything`, and restore the caller's random state and run seed on exit.

    Args:
        seed: The run seed within the context.
    """
    with torch.random.fork_rng(range(torch.cuda.device_count())), ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        for name in ("PL_GLOBAL_SEED", "PL_SEED_WORKERS"):
            if name in os.environ:
                stack.callback(os.environ.update, {name: os.environ[name]})
            else:
                stack.callback(os.environ.pop, name, None)
        seed_everything(seed, verbose=False)
        yield
