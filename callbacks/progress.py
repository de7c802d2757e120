"""One progress bar per stage of a run."""

from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar

from feedlight.utilities.progress import create_progress_bar


class StageProgressBar(ProgressBar):
    """A progress bar that counts a stage's epochs and shows one metric.

    Args:
        name: The name of the stage.
        metric: The key of the logged metric to show.
    """

    def __init__(self, name: str, metric: str) -> None:
        super().__init__()
        self.name = name
        self.metric = metric
        self.is_enabled = True
        self._bar: Any = None

    def enable(self) -> None:
        self.is_enabled = True

    def disable(self) -> None:
        self.is_enabled = False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        total = trainer.max_epochs if (trainer.max_epochs or 0) > 0 else None
        counter = "{bar:20}| {n:.1f}/{total}" if total else "{n:.1f}"
        options = {"total": total, "initial": trainer.current_epoch, "disable": not self.is_enabled}
        self._bar = create_progress_bar(self.name, f"{counter} epochs", **options)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        completed_epochs = trainer.current_epoch + (batch_idx + 1) / trainer.num_training_batches
        self._bar.update(completed_epochs - self._bar.n)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._bar.n = trainer.current_epoch + 1
        if (value := trainer.callback_metrics.get(self.metric)) is not None:
            label = self.metric.partition("/")[2].replace("_", " ")
            self._bar.set_postfix_str(f"{label} {value:.1%}", refresh=False)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.should_stop:
            self._bar.total = self._bar.n
        self._bar.close()

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        if self._bar is not None:
            self._bar.close()
