"""Diagnostics of environments and shortcuts. They do not affect training."""

from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger

from feedlight.data import Split
from feedlight.data.image_grid import create_sample_grid
from feedlight.evaluation.inference import run_inference
from feedlight.evaluation.loggers import log_image
from feedlight.evaluation.scalar_logging import log_scalars
from feedlight.losses import cross_entropy
from feedlight.metrics import is_bias_aligned, sufficiency_gap
from feedlight.partition import format_environment
from feedlight.seeding import generator
from feedlight.utilities import distributed

PROBE_SIZE = 256
MAX_LOGGED_ENVIRONMENTS = 10


def log_partition_statistics(trainer: Trainer, split: Split) -> None:
    """Log the size of each environment and, given the true attribute, the sufficiency gap.

    Args:
        trainer: The running Trainer.
        split: The training split.
    """
    sizes = enumerate(split.partition.count_cells().sum(1).tolist())
    scalars = {f"partition/size_{format_environment(index)}": size for index, size in sizes}
    if split.attributes is not None:
        gap = sufficiency_gap(split.labels, split.attributes, split.partition.environments)
        if gap is not None:
            scalars["partition/sufficiency_gap"] = gap
    log_scalars(trainer, scalars, trainer.global_step)


def log_sample_grids(trainer: Trainer, split: Split) -> None:
    """Log one grid of images per environment, if the samples are images.

    Args:
        trainer: The running Trainer.
        split: The training split.
    """
    if not trainer.is_global_zero or not trainer.loggers:
        return
    environments = range(min(split.partition.num_environments, MAX_LOGGED_ENVIRONMENTS))
    subsets = {format_environment(e): split.partition.get_indices(e) for e in environments}
    if split.attributes is not None and len(subsets) > 1:  # Figure 3 of the FEED paper
        is_conflicting = ~is_bias_aligned(split.labels, split.attributes)
        subsets["conflicting_in_e1"] = subsets["e1"][is_conflicting[subsets["e1"]]]
    for name, indices in subsets.items():
        if (grid := create_sample_grid(split, indices)) is not None:
            log_image(trainer.loggers, f"samples/{name}", grid, trainer.global_step)


class PartitionDiagnostics(Callback):
    """A callback that logs statistics and sample images of a `Classifier`'s environments.

    It logs the environment sizes and the sufficiency gap whenever the partition changes, and one
    image grid per environment when training ends.
    """

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._logged_environments = torch.empty(0)
        self.on_train_epoch_end(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        train = pl_module.data.splits["train"]
        if not train.partition.environments.equal(self._logged_environments):
            self._logged_environments = train.partition.environments.clone()
            log_partition_statistics(trainer, train)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        log_sample_grids(trainer, pl_module.data.splits["train"])


class ShortcutDiagnostics(Callback):
    """A callback that logs the losses of bias-aligned and bias-conflicting training samples.

    It evaluates a fixed subset of each kind after every epoch, as in Figure 1 of the
    [FEED paper](https://doi.org/10.3390/cmsf2024009002). It logs nothing without the true
    attribute.
    """

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        train = pl_module.data.splits["train"]
        self._probe_indices = {}
        if train.attributes is not None and trainer.loggers:
            is_aligned = is_bias_aligned(train.labels, train.attributes)
            order = torch.randperm(len(train), generator=generator(0, "probe"))
            for name, mask in {"aligned": is_aligned, "conflicting": ~is_aligned}.items():
                if mask.any():
                    self._probe_indices[name] = order[mask[order]][:PROBE_SIZE]
            if trainer.is_global_zero and isinstance(trainer.logger, TensorBoardLogger):
                chart = {"Loss, aligned against conflicting": ["Multiline", ["shortcut/.*"]]}
                trainer.logger.experiment.add_custom_scalars({"Shortcut": chart})
        self.on_train_epoch_end(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        train, batch_size = pl_module.data.splits["train"], pl_module.data.evaluation_batch_size
        for name, indices in self._probe_indices.items():
            loss_sum = torch.zeros(())
            if len(shard := indices[distributed.get_rank() :: distributed.get_world_size()]):
                batches = (train[chunk] for chunk in shard.split(batch_size))
                logits = run_inference(
                    trainer, pl_module, batches, lambda batch: pl_module(batch.inputs), len(shard)
                )
                loss_sum += cross_entropy(logits.cpu(), train.labels[shard]).sum()
            loss = float(distributed.all_reduce_sum(loss_sum.to(pl_module.device))) / len(indices)
            log_scalars(trainer, {f"shortcut/loss_{name}": loss}, trainer.global_step)
