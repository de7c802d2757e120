"""Resuming from the checkpoint of the last epoch."""

from collections.abc import Sequence

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import StochasticWeightAveraging


class TrainEndReplay(Callback):
    """A callback that calls `on_train_start` and `on_train_end` if no epoch is left to train.

    Lightning skips both hooks in that case, but weight averaging and last-layer retraining
    produce their final weights in `on_train_end`. It must precede `ModelSelection`.

    Args:
        callbacks: The callbacks to call, before the module.
    """

    def __init__(self, callbacks: Sequence[Callback]) -> None:
        self.callbacks = callbacks
        self._has_trained = False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._has_trained = True

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._has_trained or not trainer.ckpt_path:
            return
        previous_device = pl_module.device
        pl_module.to(trainer.strategy.root_device)
        callbacks = [item for item in self.callbacks if not _has_finished(item, pl_module)]
        for hook in ("on_train_start", "on_train_end"):
            for callback in callbacks:
                getattr(callback, hook)(trainer, pl_module)
            getattr(pl_module, hook)()
        pl_module.to(previous_device)


def _has_finished(callback: Callback, module: LightningModule) -> bool:
    """With batch normalization, SWA applies its average in an extra epoch, not at the end."""
    is_swa = isinstance(callback, StochasticWeightAveraging)
    return is_swa and StochasticWeightAveraging.pl_module_contains_batch_norm(module)
