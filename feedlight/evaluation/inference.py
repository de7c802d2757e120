"""Inference outside Lightning's evaluation loops, for example in a callback."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.trainer.states import RunningStage
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor

from feedlight.errors import require
from feedlight.seeding import seed_cpu_generators
from feedlight.utilities import distributed
from feedlight.utilities.lightning_compat import create_batch_transfer
from feedlight.utilities.precision import upcast_to_float32


@torch.no_grad()
def run_inference(
    trainer: Trainer,
    module: LightningModule,
    batches: Iterable,
    forward: Callable[[Any], Tensor],
    row_count: int,
) -> Tensor:
    """Apply a function to this rank's batches, in evaluation mode and without gradients.

    The batches pass through the transfer hooks, during which `trainer.validating` is true.

    Args:
        trainer: The Trainer that determines the device and the precision.
        module: The module to put in evaluation mode. Its submodules' modes are restored afterward.
        batches: The output of a loader.
        forward: Maps a batch on the device to outputs of shape `(batch_size, ...)`.
        row_count: The total number of output rows.

    Returns:
        The concatenated outputs, in at least float32.
    """
    modes = [(submodule, submodule.training) for submodule in module.modules()]
    stage, trainer.state.stage = trainer.state.stage, RunningStage.VALIDATING
    module.eval()
    try:
        outputs, offset = None, 0
        for batch in map(create_batch_transfer(trainer, module), batches):
            with trainer.precision_plugin.forward_context():
                rows = upcast_to_float32(forward(batch))
            # Filled in place: small results between large freed batches would fragment the heap.
            outputs = rows.new_empty(row_count, *rows.shape[1:]) if outputs is None else outputs
            offset += len(rows)
            if offset <= row_count:
                outputs[offset - len(rows) : offset] = rows
        require(
            offset == row_count, f"Expected {row_count:,} outputs (one per sample), got {offset:,}."
        )
        return torch.empty(0) if outputs is None else outputs
    finally:
        trainer.state.stage = stage
        for submodule, is_training in modes:
            submodule.training = is_training


def compute_split_rows(trainer: Trainer, loader: Any, function: Callable[[Any], Tensor]) -> Tensor:
    """Apply a function to all batches of a split, without changing the random state.

    Random augmentation is the same in every call, so that it cannot keep changing a partition.

    Args:
        trainer: Provides the module, the device and the precision.
        loader: A loader with an `EvaluationSampler`.
        function: Maps a batch on the device to one row per sample.

    Returns:
        The rows of all ranks in dataset order, on the CPU.
    """
    with isolate_rng(include_cuda=False):
        seed_cpu_generators(0)
        shard = run_inference(
            trainer, trainer.lightning_module, loader, function, len(loader.sampler)
        )
    return gather_shards(shard, len(loader.dataset))


def gather_shards(shard: Tensor, length: int) -> Tensor:
    """Gather the outputs of all ranks in dataset order.

    Args:
        shard: This rank's outputs, one row per index of `EvaluationSampler(length)`.
        length: The number of samples, summed over all ranks.

    Returns:
        A CPU tensor of shape `(length, ...)`, on every rank.

    Raises:
        FeedlightError: If any output is NaN or infinite.
    """
    gathered = shard.new_zeros(length, *shard.shape[1:])
    gathered[distributed.get_rank() :: distributed.get_world_size()] = shard
    gathered = distributed.all_reduce_sum(gathered).cpu()
    message = "The model's outputs are not finite. Check for NaN in the inputs, or reduce `lr`."
    require(gathered.isfinite().all(), message)
    return gathered
