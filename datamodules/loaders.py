"""DataLoaders that fetch a complete batch from a `Split` in one indexing operation."""

import multiprocessing
import os
import shutil
import sys
from typing import Any

import torch
from lightning.pytorch import Trainer
from torch.utils.data import DataLoader, Sampler, SequentialSampler

from feedlight.data import Split
from feedlight.data.protocols import BatchSamplerProvider
from feedlight.data.samples import return_batch
from feedlight.errors import require
from feedlight.samplers import DistributedBatchSampler, ShuffledSampler
from feedlight.utilities.lightning_compat import get_next_epoch

MAX_WORKERS = 16
# A worker prefetches two batches, and the loaders of two splits can hold theirs at once.
BATCHES_PER_WORKER = 4


def select_worker_options(
    device: torch.device, rank_count: int, batch_bytes: int
) -> dict[str, Any]:
    """Return `DataLoader` arguments with as many workers as the machine has room for.

    Args:
        device: The model's device. On the CPU, the model's threads have priority.
        rank_count: The number of ranks on this machine.
        batch_bytes: The size of a batch, which workers pass through shared memory.
    """
    # Any start method but fork would run a script without a `__main__` guard again.
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return {"num_workers": 0}
    model_threads = torch.get_num_threads() if device.type == "cpu" else 1
    idle_cores = len(os.sched_getaffinity(0)) // rank_count - model_threads
    # Containers have only 64 MB of shared memory by default.
    shared_bytes = shutil.disk_usage("/dev/shm").free if os.path.isdir("/dev/shm") else 0  # noqa: PTH112
    capacity = shared_bytes // (rank_count * BATCHES_PER_WORKER * batch_bytes)
    count = max(0, min(idle_cores, capacity, MAX_WORKERS))
    return {"num_workers": count, "multiprocessing_context": "fork" if count else None}


def create_training_loader(
    split: Split, batch_size: int, trainer: Trainer | None, **options: Any
) -> DataLoader:
    """Create the training loader.

    The batch sampler comes from the discovery callback if there is one, otherwise from the
    LightningModule. Without either, the split is shuffled.

    Args:
        split: The training split.
        batch_size: Samples per step, summed over all ranks.
        trainer: The attached Trainer, if any.
        **options: The `DataLoader` arguments that configure its workers.

    Returns:
        A loader of `Batch` objects.
    """
    if trainer is not None and trainer.overfit_batches:  # type: ignore[attr-defined]
        # Lightning would replace the batch sampler with a sampler of single indices.
        sampler = SequentialSampler(split)
        return create_loader(split, sampler, trainer, batch_size=batch_size, **options)
    if provider := trainer and _find_sampler_provider(trainer):
        batches = provider.create_batch_sampler(batch_size)
    else:
        batches = DistributedBatchSampler(ShuffledSampler(len(split)), batch_size)
    if trainer is not None:
        # On resuming, Lightning starts the loader before it calls `set_epoch`.
        batches.set_epoch(get_next_epoch(trainer))
    rng = batches.worker_generator
    return create_loader(split, batches, trainer, batch_size=None, generator=rng, **options)


def create_loader(
    split: Split, sampler: Sampler, trainer: Trainer | None, num_workers: int, **options: Any
) -> DataLoader:
    """Create a loader that needs no collation.

    Args:
        split: The split to load.
        sampler: Yields indices, or index tensors if `batch_size` is `None`.
        trainer: The attached Trainer, if any. Its device determines whether memory is pinned.
        num_workers: Loader processes per rank.
        **options: Other arguments of `DataLoader`.

    Returns:
        A loader of `Batch` objects.
    """
    if num_workers:
        # Otherwise the workers would not see changes to the environments.
        split.partition.environments.share_memory_()
        # Otherwise each worker would import torch and Lightning again in every epoch.
        multiprocessing.set_forkserver_preload(["__main__", __name__])
    is_cuda = trainer is not None and trainer.strategy.root_device.type == "cuda"
    return DataLoader(
        split,
        sampler=sampler,
        collate_fn=return_batch,
        num_workers=num_workers,
        pin_memory=is_cuda and num_workers > 0,
        **options,
    )


def _find_sampler_provider(trainer: Any) -> BatchSamplerProvider | None:
    providers = [item for item in trainer.callbacks if isinstance(item, BatchSamplerProvider)]
    names = [type(provider).__name__ for provider in providers]
    require(len(providers) <= 1, f"Expected at most one discovery callback, got {names}.")
    module = trainer.lightning_module
    return next(iter(providers), module if isinstance(module, BatchSamplerProvider) else None)
