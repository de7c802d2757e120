"""Checkpoint writing. A single checkpoint file suffices to resume or evaluate a run."""

import io
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from feedlight.callbacks.selection import ModelSelection
from feedlight.storage.atomic_write import open_atomic
from feedlight.storage.checkpoints import add_metadata

# Checkpoint entries that describe the last epoch, not the selected one.
LAST_EPOCH_KEYS = (
    *("optimizer_states", "lr_schedulers", "loops", "callbacks"),
    *("current_model_state", "averaging_state"),  # from `WeightAveraging`
)


class AtomicCheckpointIO(TorchCheckpointIO):
    """A checkpoint plugin that keeps the previous file until the new one is complete.

    Lightning's plugin writes to the system's temporary directory first, so it overwrites the old
    file non-atomically if that is on another file system. It also ignores permission errors.
    """

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        if "://" in str(path) or storage_options:
            super().save_checkpoint(checkpoint, path, storage_options)
            return
        # Serialize to memory first: `torch.save` reports a failed write as RuntimeError.
        torch.save(checkpoint, buffer := io.BytesIO())
        with open_atomic(Path(path), binary=True) as file:
            file.write(buffer.getbuffer())


class RunMetadataCallback(Callback):
    """A callback that adds the run's config and stage to every checkpoint.

    Args:
        config: The resolved config of the run.
        stage: The name of the stage, such as `"discovery"` or `"training"`.
    """

    def __init__(self, config: dict[str, Any], stage: str) -> None:
        self.config = config
        self.stage = stage

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict) -> None:
        add_metadata(checkpoint, config=self.config, stage=self.stage)


class ResumeCheckpoint(Checkpoint):
    """A callback that overwrites one checkpoint after each complete epoch.

    `ModelCheckpoint` also saves an epoch that `max_time` or `max_steps` has truncated, and a run
    resumed from that checkpoint would skip the epoch's remaining batches.

    Args:
        path: The checkpoint file.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_last_batch:
            trainer.save_checkpoint(self.path, weights_only=False)


class BestCheckpoint(Checkpoint):
    """A callback that saves the selected weights when fitting ends.

    Args:
        path: The checkpoint file.
        selection: The callback that restores the selected weights.
    """

    def __init__(self, path: Path, selection: ModelSelection) -> None:
        self.path = path
        self.selection = selection
        self._is_saving = False

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._is_saving = True
        trainer.save_checkpoint(self.path, weights_only=False)
        self._is_saving = False

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict) -> None:
        if self._is_saving:
            add_metadata(checkpoint, stage="chosen")
            # Other callbacks may have replaced the weights, in the module or in the checkpoint.
            checkpoint["state_dict"] = self.selection.weights
            for key in LAST_EPOCH_KEYS:
                checkpoint.pop(key, None)
            checkpoint["feedlight"].pop("network_state", None)
            if self.selection.epoch is not None:
                checkpoint["epoch"] = self.selection.epoch
