"""Create the optimizer and the scheduler that a `Classifier`'s arguments describe."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal

from lightning.pytorch import Trainer
from torch import nn
from torch.optim import SGD, AdamW, Optimizer, lr_scheduler

from feedlight.errors import FeedlightError
from feedlight.modules.schedule import create_cosine_scheduler
from feedlight.networks.features import find_last_linear

OptimizerOption = Literal["adamw", "sgd"] | Callable[[Iterable], Optimizer]
ScheduleOption = Literal["cosine", "constant"] | Callable[[Optimizer], lr_scheduler.LRScheduler]
ScheduleInterval = Literal["auto", "step", "epoch"]

PER_STEP_SCHEDULERS = (lr_scheduler.OneCycleLR, lr_scheduler.CyclicLR)


def group_parameters(
    parameters: list[nn.Parameter], network: nn.Module, last_layer_lr: float | None
) -> list[Any]:
    """Return the parameters or, with `last_layer_lr`, a group for the head and one for the rest.

    Args:
        parameters: The parameters to optimize.
        network: Its last `nn.Linear` is the head.
        last_layer_lr: The learning rate of the head.
    """
    if last_layer_lr is None:
        return parameters
    head = set(find_last_linear(network).parameters())
    groups: list[dict[str, Any]] = [
        {"params": [item for item in parameters if item not in head]},
        {"params": [item for item in parameters if item in head], "lr": last_layer_lr},
    ]
    return [group for group in groups if group["params"]]


def create_optimizer(
    option: OptimizerOption, parameters: Iterable, lr: float, weight_decay: float, trainer: Trainer
) -> Optimizer:
    """Return the optimizer.

    Args:
        option: A name, or a function of the parameters that sets its own hyperparameters.
        parameters: Parameters, or parameter groups.
        lr: The learning rate of a named optimizer.
        weight_decay: Its weight decay.
        trainer: The Trainer that will use it.
    """
    if callable(option):
        return option(parameters)
    if option == "sgd":
        return SGD(parameters, lr, momentum=0.9, weight_decay=weight_decay)
    if option == "adamw":
        # Under mixed precision, Lightning cannot clip the gradients of a fused optimizer.
        return AdamW(parameters, lr, weight_decay=weight_decay, fused=not trainer.gradient_clip_val)
    raise FeedlightError(f"Expected `optimizer` 'adamw', 'sgd' or a function, got {option!r}.")


def create_scheduler_config(
    option: ScheduleOption, interval: ScheduleInterval, optimizer: Optimizer, trainer: Trainer
) -> dict[str, Any]:
    """Return Lightning's `lr_scheduler` entry, or an empty dict for a constant learning rate.

    Args:
        option: A name, or a function of the optimizer.
        interval: When a function's scheduler steps.
        optimizer: The optimizer, with its peak learning rate.
        trainer: Provides the number of steps.
    """
    if option == "constant":
        return {}
    if option == "cosine":
        cosine = create_cosine_scheduler(optimizer, trainer.estimated_stepping_batches)
        return {"lr_scheduler": {"scheduler": cosine, "interval": "step"}}
    if not callable(option):
        raise FeedlightError(f"Expected `schedule` 'cosine', 'constant' or a function: {option!r}.")
    if _lacks_step_count(option):
        option = partial(option, total_steps=trainer.estimated_stepping_batches)  # type: ignore[call-arg]
    scheduler = option(optimizer)
    if interval == "auto":
        interval = "step" if isinstance(scheduler, PER_STEP_SCHEDULERS) else "epoch"
    monitor = getattr(scheduler, "monitor", None)  # LightningCLI's `ReduceLROnPlateau` has one.
    return {"lr_scheduler": {"scheduler": scheduler, "interval": interval, "monitor": monitor}}


def _lacks_step_count(option: Any) -> bool:
    is_one_cycle = isinstance(option, partial) and option.func is lr_scheduler.OneCycleLR
    return is_one_cycle and not any(map(option.keywords.get, ("total_steps", "steps_per_epoch")))
