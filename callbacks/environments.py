"""The second stage in a project's own LightningModule: training on discovered environments."""

from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader

from feedlight.callbacks.discovery.base import PartitionCallback
from feedlight.callbacks.project.batches import BatchFormat, LabelFunction, LogitFunction
from feedlight.callbacks.project.data import ProjectData, load_environments
from feedlight.errors import PartitionError, require
from feedlight.evaluation.inference import compute_split_rows
from feedlight.losses import to_class_logits
from feedlight.losses.base import find_environment_loss
from feedlight.metrics import GroupAccuracy
from feedlight.partition import Partition, format_environment
from feedlight.samplers import BalancedSampler, ShuffledSampler
from feedlight.utilities import distributed
from feedlight.utilities.lightning_compat import transform_training_loader

MAX_LOGGED_CELLS = 40


class EnvironmentCallback(Callback):
    """A callback that trains any LightningModule on a partition, with its own loaders.

    It replaces the training loader's sampler, binds the module's `EnvironmentLoss` to the
    partition, and adds the environments to each training batch: under the key `"environment"` of a
    dict, or as the last element of a tuple. In each validation, it logs `val/worst_cell_accuracy`
    and the accuracy of each (environment, class) cell.

    Args:
        source: A discovery callback that has been fitted on the same loaders, the path of a
            `partition.csv`, or a `Partition` of the training set.
        balance_cells: Whether to sample equally from each cell, or else to shuffle. Defaults to
            what the `EnvironmentLoss` needs, and to true without one.
        add_to_batches: Whether to add the environments to the batches. Defaults to whether the
            module has an `EnvironmentLoss`.
        get_labels: As for `PartitionCallback`. Defaults to that of `source`.
        compute_logits: As for `PartitionCallback`. Defaults to that of `source`.
    """

    def __init__(
        self,
        source: PartitionCallback | Partition | str | Path,
        balance_cells: bool | None = None,
        add_to_batches: bool | None = None,
        get_labels: LabelFunction | None = None,
        compute_logits: LogitFunction | None = None,
    ) -> None:
        self.source = source
        self.balance_cells = balance_cells
        self.add_to_batches = add_to_batches
        default = source.batch_format if isinstance(source, PartitionCallback) else BatchFormat()
        self.batch_format = BatchFormat(
            get_labels or default.label_function, compute_logits or default.logit_function
        )
        self._data = ProjectData(self.batch_format)
        self._loader: DataLoader | None = None
        self._metrics: dict[str, Tensor] = {}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit":
            self._data, self._loader = ProjectData(self.batch_format), None
            transform_training_loader(trainer, lambda _: self._get_loader(trainer))

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        transform_training_loader(trainer, None)
        self._data.release_workers()
        self._loader = None

    def _get_loader(self, trainer: Trainer) -> DataLoader:
        if self._loader is None:
            self._data.attach_trainer(trainer)
            self._assign_environments()
            partition = self._data.splits["train"].partition
            loss = find_environment_loss(trainer.lightning_module)
            environments = loss.bind_partition(partition) if loss else partition.environments
            default = loss.balances_cells if loss else True
            is_balanced = default if self.balance_cells is None else self.balance_cells
            is_added = bool(loss) if self.add_to_batches is None else self.add_to_batches
            self._loader = self._data.templates["train"].create_loader(
                BalancedSampler(partition) if is_balanced else ShuffledSampler(len(partition)),
                environments if is_added else None,
            )
        return self._loader

    def _assign_environments(self) -> None:
        source, splits = self.source, self._data.splits
        if isinstance(source, str | Path):
            load_environments(self._data, source)
            return
        if isinstance(source, PartitionCallback):
            require(source.changed_fraction is not None, "Fit the reference with `source` first.")
        partitions = {"train": source} if isinstance(source, Partition) else source.partitions
        self._data.splits = {name: splits[name] for name in splits if name in partitions}
        for name, split in self._data.splits.items():
            if not split.labels.equal(partitions[name].labels):
                raise PartitionError(
                    f"The {name} loader's {len(split):,} labels differ from the partition's "
                    f"{len(partitions[name]):,}. Both stages need the same samples in the same "
                    "order: pass a seeded `generator` to `random_split`."
                )
            split.partition = partitions[name]

    def on_validation_batch_start(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        # Not in an epoch hook, in which other callbacks may swap the weights.
        is_first_batch = batch_idx == dataloader_idx == 0 and not trainer.sanity_checking
        if is_first_batch and trainer.state.fn == "fit" and "val" in self._data.splits:
            self._metrics = self._evaluate_cells(trainer, pl_module)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        pl_module.log_dict(self._metrics, sync_dist=True)
        self._metrics = {}

    def _evaluate_cells(self, trainer: Trainer, module: LightningModule) -> dict[str, Tensor]:
        """Run a separate pass, because the order and the padding of the Trainer's are unknown."""

        def predict_classes(batch: Any) -> Tensor:
            logits = to_class_logits(
                self.batch_format.compute_logits(module, self.batch_format.get_inputs(batch))
            )
            return logits.argmax(1).where(~logits.isnan().any(1), torch.nan)  # NaN is an error.

        distributed.broadcast_buffers(module)
        partition = self._data.splits["val"].partition
        cell_count = partition.num_environments * partition.num_classes
        metric = GroupAccuracy(cell_count, sync_on_compute=False)
        loader = self._data.create_evaluation_loader("val")
        predictions = compute_split_rows(trainer, loader, predict_classes)
        metric.update(predictions, partition.labels, partition.cells())
        result = metric.compute()
        metrics = {"val/worst_cell_accuracy": result["worst_group_accuracy"]}
        for cell in result["group_sizes"].nonzero()[:MAX_LOGGED_CELLS, 0].tolist():
            environment, label = divmod(cell, partition.num_classes)
            tag = f"val_cells/{format_environment(environment)}_y{label}"
            metrics[tag] = result["group_accuracies"][cell]
        return {tag: value.to(module.device) for tag, value in metrics.items()}
