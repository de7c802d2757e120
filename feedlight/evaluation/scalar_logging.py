"""Low-overhead logging of scalars."""

from collections.abc import Iterable, Mapping

import torch
from lightning.pytorch import Trainer

from feedlight.utilities.lightning_compat import update_callback_metrics


def log_scalars(
    trainer: Trainer, values: Mapping[str, float], step: int, keys: Iterable[str] = ()
) -> None:
    """Pass scalars to the loggers, and to callbacks that monitor them.

    This bypasses `LightningModule.log`, of which five calls take as long as one training step of a
    small network.

    Args:
        trainer: The running Trainer.
        values: Scalars by tag. They must already be reduced over all ranks.
        step: The step at which the loggers record them.
        keys: The names by which callbacks monitor the values, if they differ from the tags.
    """
    tensors = torch.tensor(list(values.values()), dtype=torch.float32)
    update_callback_metrics(trainer, dict(zip(keys or values, tensors, strict=True)))
    for logger in trainer.loggers:
        logger.log_metrics(dict(values), step=step)
