"""All collective operations. Each is a no-op in a single process."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from feedlight.errors import require


def get_world_size() -> int:
    """Return the number of ranks, or 1 if there is no process group."""
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def get_rank() -> int:
    """Return the global rank of this process, or 0 if there is no process group."""
    return dist.get_rank() if get_world_size() > 1 else 0


class _AllReduceSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, local: Tensor) -> Tensor:
        total = local.clone()
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        # Each rank has the total loss but only its shard's gradient, and DDP averages gradients.
        return gradient * get_world_size()


def all_reduce_sum(local: Tensor) -> Tensor:
    """Sum a tensor over all ranks, such that DDP yields the single-process gradient.

    Args:
        local: This rank's term. Its shape must be equal on all ranks.

    Returns:
        The sum, on every rank.
    """
    return _AllReduceSum.apply(local) if get_world_size() > 1 else local


def all_gather_rows(local: Tensor) -> Tensor:
    """Concatenate the rows of all ranks, with the gradient scaling of `all_reduce_sum`.

    Args:
        local: This rank's rows, shape `(N, ...)`. `N` can differ between ranks.

    Returns:
        All rows in rank order, on every rank.
    """
    if get_world_size() == 1:
        return local
    sizes = torch.zeros(get_world_size(), dtype=torch.long, device=local.device)
    sizes[get_rank()] = len(local)
    shards = [local.new_zeros(size, *local.shape[1:]) for size in all_reduce_sum(sizes).tolist()]
    shards[get_rank()] = local
    return all_reduce_sum(torch.cat(shards))


def broadcast_from_rank_zero(values: Tensor) -> Tensor:
    """Return rank 0's value of a result that ranks might round differently.

    Args:
        values: This rank's result. It may be overwritten in place.
    """
    if get_world_size() > 1:
        values = values.contiguous()
        dist.broadcast(values, src=0)
    return values


def wait_for_ranks() -> None:
    """Block until all ranks have called this function."""
    if get_world_size() > 1:
        dist.barrier()


def broadcast_buffers(module: nn.Module) -> None:
    """Copy rank 0's buffers to all ranks, because batch statistics differ between ranks.

    Args:
        module: The module whose buffers are overwritten in place.
    """
    if get_world_size() > 1:
        for buffer in module.buffers():
            dist.broadcast(buffer, src=0)


def validate_samples_per_rank(sample_count: int, subject: str) -> None:
    """Raise `FeedlightError` on all ranks if any rank would get no sample.

    A rank without samples would skip collective operations and deadlock the others.

    Args:
        sample_count: The number of samples, summed over all ranks.
        subject: The subject of the message, such as `"A batch"`.
    """
    expected = f"expected at least {get_world_size()} (one per device). Use fewer devices."
    require(sample_count >= get_world_size(), f"{subject} has {sample_count} samples, {expected}")
