"""The default learning rate schedule, and support for parameter groups that are added later."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from feedlight.errors import FeedlightError

WARMUP_FRACTION = 0.1


def create_cosine_scheduler(optimizer: Optimizer, step_count: float) -> LambdaLR:
    """Return a scheduler with a linear warm-up, followed by a cosine decay to zero.

    Args:
        optimizer: The optimizer, with its peak learning rate.
        step_count: The total number of optimizer steps.

    Raises:
        FeedlightError: If `step_count` is not finite.
    """
    if not 0 <= step_count < math.inf:
        raise FeedlightError("The cosine `schedule` requires a finite run. Set `max_epochs`.")
    warmup_steps = max(1, round(WARMUP_FRACTION * step_count))

    def compute_lr_factor(step: int) -> float:
        progress = min(1, max(0, step - warmup_steps) / max(1, step_count - warmup_steps))
        return min(1, (step + 1) / warmup_steps) * (1 + math.cos(math.pi * progress)) / 2

    return LambdaLR(optimizer, compute_lr_factor)


@contextmanager
def schedule_added_groups(optimizer: Optimizer) -> Iterator[None]:
    """Let a scheduler step within the context, although parameter groups were added after it.

    Schedulers require the groups that they were created with. Later groups are hidden from them,
    and their learning rates change by the same factor as that of the first group.

    Args:
        optimizer: The scheduler's optimizer.
    """
    groups = optimizer.param_groups
    scheduled_groups = [group for group in groups if "initial_lr" in group] or groups
    added_groups, previous_lr = groups[len(scheduled_groups) :], float(groups[0]["lr"])
    optimizer.param_groups = scheduled_groups
    try:
        yield
    finally:
        optimizer.param_groups = groups
    for group in added_groups if previous_lr else ():
        group["lr"] *= float(groups[0]["lr"]) / previous_lr
