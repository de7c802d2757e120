"""The base class of discovery rules: score each sample with a reference model, then assign it."""

import math
import warnings
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader

from feedlight import samplers
from feedlight.callbacks.diagnostics import log_partition_statistics, log_sample_grids
from feedlight.callbacks.discovery.scoring import samplewise, score_split
from feedlight.callbacks.project.batches import BatchFormat, LabelFunction, LogitFunction
from feedlight.callbacks.project.data import ProjectData, save_environments
from feedlight.callbacks.project.loaders import LoaderTemplate
from feedlight.data.environments import assign_random_environments
from feedlight.data.protocols import PartitionedData
from feedlight.errors import (
    DiscoveryWarning,
    PartitionError,
    require,
    validate_format_version,
    validate_range,
)
from feedlight.losses import to_class_logits
from feedlight.losses.base import find_environment_loss
from feedlight.partition import Partition
from feedlight.seeding import derive_seed, get_run_seed
from feedlight.storage.checkpoints import FORMAT_VERSION
from feedlight.utilities import distributed
from feedlight.utilities.lightning_compat import (
    get_start_method,
    request_loaders,
    transform_training_loader,
)

# With many small steps, the reference would learn the true feature as well as the shortcut.
DEFAULT_BATCH_COUNT = 12
MAX_DEFAULT_BATCH_SIZE = 4096
MAX_DEFAULT_BATCH_COUNT = 16
REFERENCE_OVERFIT_MESSAGE = (
    "The reference fits every sample: either none conflicts with a shortcut, or it overfits."
)


class PartitionCallback(Callback):
    """A callback that assigns all samples to environments after the last epoch.

    Subclasses implement `assign`. The callback uses the Trainer's `EnvironmentDataModule`, or else
    its training loader and its first validation loader.

    Args:
        dataset: The training set to score in place of the loader's, for example without
            augmentation. It must have the same samples in the same order.
        labels: The labels of the training set, which saves one pass over it.
        val_dataset: With `dataset`, a validation set to assign to environments as well.
        batch_size: The reference's batch size, summed over all devices. Defaults to a twelfth of
            the training set, at most 4096, and at most that of a project's own loader. With the
            default, an epoch on all samples has at most 16 batches, and an epoch on a subset has
            proportionally fewer.
        get_labels: Maps a batch to its labels. By default, they are the second element of a tuple,
            or the entry `labels`, `label`, `targets`, `target` or `y` of a dict.
        compute_logits: Maps the module and a batch to logits. By default, the module is called on
            the first element of a tuple, or with the entries of a dict as keyword arguments. It
            may return a tensor, a dict with `logits`, or an object with `.logits`.

    Attributes:
        reference_class: The class path of the command line's default reference.
        reference_q: The default `q` of the reference's generalized cross-entropy.
        default_epochs: The command line's default number of discovery epochs.
        requires_sampler: Whether the reference must train on `sampler`.
        sampler: Yields the indices on which the reference trains.
        epochs: The number of completed epochs.
        changed_fraction: The fraction of training samples whose environment changed in the last
            assignment, or `None` before the first.
    """

    reference_class: ClassVar[str] = "feedlight.modules.Reference"
    reference_q: ClassVar[float] = 0.0
    default_epochs: ClassVar[int] = 5
    requires_sampler: ClassVar[bool] = False

    def __init__(
        self,
        dataset: Any = None,
        labels: Any = None,
        val_dataset: Any = None,
        batch_size: int | None = None,
        get_labels: LabelFunction | None = None,
        compute_logits: LogitFunction | None = None,
    ) -> None:
        validate_range("batch_size", batch_size, gt=0)
        self._batch_size = batch_size
        self._max_batch_size = MAX_DEFAULT_BATCH_SIZE
        self.batch_format = BatchFormat(get_labels, compute_logits)
        self.epochs = 0
        self.changed_fraction: float | None = None
        self.data: PartitionedData | None = None
        self.partitions: dict[str, Partition] = {}
        self._project = ProjectData(self.batch_format)
        self._labels = labels
        self._loader: Any = None
        self._resumed_state: dict[str, Any] | None = None
        require(dataset is not None or val_dataset is None, "`val_dataset` requires `dataset`.")
        if dataset is not None:
            self._project.add_dataset("train", dataset, labels)
            if val_dataset is not None:
                self._project.add_dataset("val", val_dataset)
            self._initialize_partitions(self._project)

    def assign(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Assign the samples of one split to environments.

        Args:
            outputs: The result of `compute_outputs` for the split, by default logits `(N, C)`.
            labels: Class indices, shape `(N,)`.

        Returns:
            Zero-based environment indices, shape `(N,)`.
        """
        raise NotImplementedError

    def compute_outputs(self, module: LightningModule, inputs: Any) -> Tensor:
        """Compute the values that `assign` needs for one batch.

        Args:
            module: The reference model, in evaluation mode.
            inputs: A tensor of shape `(N, ...)`, or a project's complete batch.

        Returns:
            One row per sample, by default the logits `(N, C)`.
        """
        return to_class_logits(self.batch_format.compute_logits(module, inputs))

    def extract_logits(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Extract the logits from which the partition's scores and predictions are computed.

        Args:
            outputs: The result of `compute_outputs` for a split, shape `(N, ...)`.
            labels: Class indices, shape `(N,)`.

        Returns:
            Logits of shape `(N, C)`.
        """
        return outputs

    @samplewise
    def fit(self, outputs: Tensor, labels: Tensor) -> None:
        """Fit any state that `assign` needs, on the training split only.

        Args:
            outputs: The result of `compute_outputs` for the training split, shape `(N, ...)`.
            labels: Class indices, shape `(N,)`.
        """

    def initialize_partition(self, seed: int) -> samplers.ShardedSampler:
        """Set the initial environments.

        Args:
            seed: The seed of the discovery stage.

        Returns:
            The sampler of the reference's training samples.
        """
        return samplers.ShuffledSampler(len(self.partition), seed)

    def should_assign(self, trainer: Trainer) -> bool:
        """Return whether to assign environments after the epoch that has just ended.

        Args:
            trainer: The reference's Trainer.
        """
        return self.epochs == trainer.max_epochs

    def configure_trainer(self, trainer: Any) -> None:
        """Validate and adjust the Trainer before fitting.

        Args:
            trainer: The reference's Trainer.
        """
        require(
            (trainer.max_epochs or 0) > 0,
            f"Expected `max_epochs` > 0, got {trainer.max_epochs}: "
            f"{type(self).__name__} assigns environments after the last epoch.",
        )

    @property
    def partition(self) -> Partition:
        """The environments of the training set."""
        return self.partitions["train"]

    @property
    def val_partition(self) -> Partition:
        """The environments of the validation set."""
        return self.partitions["val"]

    @property
    def batch_size(self) -> int:
        """The reference's batch size."""
        default = math.ceil(len(self.partition) / DEFAULT_BATCH_COUNT)
        return self._batch_size or min(default, self._max_batch_size)

    def save_partition(self, path: str | Path) -> None:
        """Write the `partition.csv` that `EnvironmentCallback` and `fit --partition` read.

        Args:
            path: The file to write, on rank 0. A `.json` file with the same stem accompanies it.
        """
        require(self.changed_fraction is not None, "Fit the reference before `save_partition`.")
        save_environments(self.data or self._project, path)

    def _initialize_partitions(self, data: PartitionedData) -> None:
        self.partitions = {name: item.partition for name, item in data.partitioned_splits.items()}
        self.sampler = self.initialize_partition(derive_seed(get_run_seed(), "discovery"))
        if self._batch_size is None:
            # In proportion, so that warm-up on half of a large dataset takes half of the steps.
            limit = MAX_DEFAULT_BATCH_COUNT * max(
                self._max_batch_size, 2 * self.partition.num_classes
            )
            size = len(self.partition)
            self.sampler = samplers.TruncatedSampler(self.sampler, limit, dataset_size=size)

    def create_batch_sampler(self, batch_size: int) -> samplers.DistributedBatchSampler:
        """Return the batch sampler that an `EnvironmentDataModule` uses during discovery.

        Args:
            batch_size: The data module's batch size. It is ignored in favor of `self.batch_size`.
        """
        return samplers.DistributedBatchSampler(self.sampler, self.batch_size)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage != "fit":
            return
        validate_strategy(trainer)
        data = trainer.datamodule  # type: ignore[attr-defined]
        if not self.partitions and isinstance(data, PartitionedData):
            self.data = data
            self._max_batch_size = data.max_reference_batch_size or MAX_DEFAULT_BATCH_SIZE
            self._initialize_partitions(data)
        if not self.data:
            transform_training_loader(trainer, partial(self._adapt_loader, trainer))
        self.configure_trainer(trainer)

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not self.data:  # Not in `setup`, which precedes that of the module.
            self._adapt_loader(trainer, request_loaders(trainer)["train"])

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit" and not self.data:
            transform_training_loader(trainer, None)
            self._project.release_workers()
            self._loader = None
            if loss := find_environment_loss(pl_module):
                loss.reference_q = None

    def _adapt_loader(self, trainer: Trainer, loader: Any) -> Any:
        """Return the loader on which a project's own module trains as the reference."""
        has_sampler = bool(self.partitions) and getattr(loader, "sampler", None) is self.sampler
        if loss := find_environment_loss(trainer.lightning_module):
            loss.reference_q = self.reference_q
        is_replaced = loss or (self.requires_sampler and not has_sampler)
        if self._loader is None:  # Reloading would restart persistent workers in every epoch.
            template = LoaderTemplate.from_loader(loader, "train") if is_replaced else None
            self._project.attach_trainer(trainer, self._labels)
            if not has_sampler:
                self._initialize_from_loader(loader)
            self._loader = self._create_loader(template, bool(loss)) if template else loader
        return self._loader if is_replaced else loader

    def _initialize_from_loader(self, loader: Any) -> None:
        if not self.epochs or self._resumed_state:
            self._max_batch_size = (loader.batch_size or 1) * distributed.get_world_size()
            self._initialize_partitions(self._project)
        if self._resumed_state:
            self.load_state_dict(self._resumed_state)

    def _create_loader(self, template: LoaderTemplate, has_loss: bool) -> DataLoader:
        require(
            len(template.dataset) == len(self.partition),
            f"Expected the training loader to have the {len(self.partition):,} samples of "
            f"`dataset`, got {len(template.dataset):,}.",
        )
        # The reference's loss ignores the environments, but `training_step` unpacks them.
        environments = torch.zeros_like(self.partition.labels) if has_loss else None
        sampler = (
            self.sampler if self.requires_sampler else samplers.ShuffledSampler(len(self.partition))
        )
        # The size of e1 varies, so fixed-size batches would sometimes end in a single sample.
        batches = samplers.DistributedBatchSampler(sampler, self.batch_size)
        return template.create_loader(batches, environments, batch_size=None, drop_last=False)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.epochs > trainer.current_epoch:
            return  # After resuming, Lightning can call this hook again for the same epoch.
        self.epochs = trainer.current_epoch + 1
        # After resuming, the loader starts before Lightning calls `set_epoch`.
        self.sampler.set_epoch(self.epochs)
        if self.should_assign(trainer) and not trainer.fast_dev_run:  # type: ignore[attr-defined]
            self.update_partitions(trainer, pl_module)

    def update_partitions(self, trainer: Trainer, module: LightningModule) -> None:
        """Score each split with the reference, and replace its environments.

        Args:
            trainer: The reference's Trainer.
            module: The reference model.
        """
        distributed.broadcast_buffers(module)
        previous, environment_count = self.partition.environments.clone(), 2
        for name, partition in self.partitions.items():
            loader = (self.data or self._project).create_evaluation_loader(name)
            environments, scores, predictions = score_split(
                self, trainer, loader, partition.labels, name == "train"
            )
            environments = distributed.broadcast_from_rank_zero(environments.to(module.device))
            environment_count = max(environment_count, int(environments.max()) + 1)
            partition.assign(environments, environment_count, scores, predictions)
        self.changed_fraction = float((self.partition.environments != previous).double().mean())
        if not self.data:
            log_partition_statistics(trainer, self._project.splits["train"])

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not self.data:
            log_sample_grids(trainer, self._project.splits["train"])

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.fast_dev_run:  # type: ignore[attr-defined]
            assign_random_environments(self.data or self._project)  # For the second stage.
            self.changed_fraction = 1.0
            return
        if self.changed_fraction is None:
            raise PartitionError("Training ended during warm-up, before the first assignment.")
        (self.data or self._project).provenance = self.get_provenance()
        if defects := self.partition.find_defects():
            raise self.create_collapse_error(defects)
        if trainer.is_global_zero and (reasons := self.get_warnings()):
            message = f"Discovery may be unreliable: {'; '.join(reasons)}."
            warnings.warn(message, DiscoveryWarning, stacklevel=1)

    def get_provenance(self) -> dict[str, Any]:
        """Return how the environments were made, as `results.json` records it."""
        return {"source": "discovered", "method": type(self).__name__, "epochs": self.epochs}

    def get_warnings(self) -> list[str]:
        """Return the reasons why the final partition may be unreliable, one phrase per reason."""
        defects = self.val_partition.find_defects() if "val" in self.partitions else []
        return [f"in the validation split, {defect}" for defect in defects]

    def get_failure_hint(self) -> str:
        """Return the suggested remedy for a collapsed partition."""
        if len(self.partition.get_indices(1)) == 0:
            return f"{REFERENCE_OVERFIT_MESSAGE} Try a smaller network or fewer epochs."
        return "Try more epochs or another reference network."

    def create_collapse_error(self, defects: list[str]) -> PartitionError:
        """Return the error for a partition with an empty or single-class environment.

        Args:
            defects: Phrases such as `"e1 is empty"`.
        """
        summary = f"Discovery failed after {self.epochs} epochs: {' and '.join(defects)}."
        return PartitionError(f"{summary} {self.get_failure_hint()}")

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {"epochs": self.epochs, "changed_share": self.changed_fraction}
        if not self.data:  # A data module stores the partitions in its state dict.
            state["partitions"] = {name: p.state_dict() for name, p in self.partitions.items()}
        return {"format_version": FORMAT_VERSION, **state}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        validate_format_version(state_dict["format_version"], FORMAT_VERSION, "The checkpoint")
        # A project's loaders are adopted after a checkpoint is restored.
        self._resumed_state = None if self.data or self._project.templates else state_dict
        if not self.partitions:
            return
        self.epochs = state_dict["epochs"]
        self.changed_fraction = state_dict["changed_share"]
        self.sampler.set_epoch(self.epochs)
        for name, state in state_dict.get("partitions", {}).items():
            self.partitions[name].load_state_dict(state)


def validate_strategy(trainer: Trainer) -> None:
    """Reject a strategy whose worker processes cannot return the partition.

    Args:
        trainer: The Trainer to validate.

    Raises:
        FeedlightError: If the strategy spawns or forks its ranks.
    """
    require(
        (start_method := get_start_method(trainer)) in (None, "popen"),
        f"Start method {start_method!r} is not supported: its workers exit after `fit`, "
        "and the partition is lost. Set `--trainer.strategy=ddp`.",
    )
