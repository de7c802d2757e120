"""The training and evaluation loop that all objectives share."""

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar, Self

import torch
from lightning.pytorch import Callback, LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from feedlight.data import Batch
from feedlight.datamodules import EnvironmentDataModule
from feedlight.errors import FeedlightError, PartitionError, require, validate_range
from feedlight.evaluation.evaluator import Evaluation, SplitEvaluator
from feedlight.evaluation.scalar_logging import log_scalars
from feedlight.groups import Groups
from feedlight.losses import cross_entropy, to_class_logits
from feedlight.modules.callback_support import NetworkBuilder, has_finetuning_callback
from feedlight.modules.optimization import (
    OptimizerOption,
    ScheduleInterval,
    ScheduleOption,
    create_optimizer,
    create_scheduler_config,
    group_parameters,
)
from feedlight.modules.schedule import schedule_added_groups
from feedlight.networks import LazyNetwork
from feedlight.networks.calling import call_network
from feedlight.networks.default import DefaultNetwork
from feedlight.partition import Partition, format_environment
from feedlight.samplers import BalancedSampler, DistributedBatchSampler, ShuffledSampler
from feedlight.seeding import derive_seed, get_run_seed
from feedlight.storage.checkpoints import add_metadata, get_metadata
from feedlight.storage.model_arguments import load_model_arguments
from feedlight.utilities.arguments import RecordsArguments, describe_arguments, get_class_path

# The arguments of `Classifier` that determine how its network is trained.
TRAINING_OPTIONS = (
    *("lr", "last_layer_lr", "weight_decay", "optimizer", "schedule", "schedule_interval"),
    *("augmentation", "compile_network"),
)

# Outside the module, which then remains copyable, and whose state dict keeps its keys.
_compile_function = cache(torch.compile)


class Classifier(RecordsArguments, LightningModule):
    """A network that is trained on an `EnvironmentDataModule`.

    Subclasses implement `objective`.

    Args:
        network: Maps inputs to logits, or to an object with `.logits`. By default, it is
            selected for the data: linear on pretrained or many features, `BagOfWords` on token IDs,
            and otherwise `MLP`.
        lr: The peak learning rate.
        weight_decay: The optimizer's weight decay, which is decoupled for AdamW.
        schedule: The learning rate schedule. `"cosine"` warms up linearly for the first tenth of
            the steps, then decays to zero. A function maps the optimizer to any other scheduler.
        augmentation: Applied to the inputs of each training batch, on the device.
        optimizer: `"sgd"` has a momentum of 0.9. A function maps the parameters to any other
            optimizer, and replaces `lr` and `weight_decay`.
        schedule_interval: When the scheduler of a function steps. `"auto"` means after each step
            for `OneCycleLR` and `CyclicLR`, and otherwise after each epoch.
        last_layer_lr: The peak learning rate of the network's last `nn.Linear`. Defaults to `lr`.
        compile_network: Whether to run the training passes through `torch.compile`.

    Attributes:
        compares_environments: Whether the objective requires at least two environments.
        balances_cells: Whether batches sample equally from each (environment, class) cell.
        is_selectable: Whether `ModelSelection` may select the current weights.
        checkpointed: Names of attributes to store in checkpoints. Use it for state that cannot be
            a buffer because its shape depends on the data.
        role: The name of the random stream for initialization, dropout and augmentation.
        evaluations: The latest evaluation of each split, by split name.
    """

    compares_environments = False
    balances_cells = False
    is_selectable = True
    checkpointed: ClassVar[tuple[str, ...]] = ()
    role: ClassVar[str] = "classifier"

    def __init__(
        self,
        network: nn.Module | None = None,
        lr: float = 3e-3,
        weight_decay: float = 0.1,
        schedule: ScheduleOption = "cosine",
        augmentation: nn.Module | None = None,
        optimizer: OptimizerOption = "adamw",
        schedule_interval: ScheduleInterval = "auto",
        last_layer_lr: float | None = None,
        compile_network: bool = False,
    ) -> None:
        super().__init__()
        validate_range("lr", lr, gt=0)
        validate_range("weight_decay", weight_decay, ge=0)
        validate_range("last_layer_lr", last_layer_lr, gt=0)
        self.network = DefaultNetwork() if network is None else network
        self.lr = lr
        self.weight_decay = weight_decay
        self.schedule = schedule
        self.augmentation = augmentation
        self.optimizer = optimizer
        self.schedule_interval = schedule_interval
        self.last_layer_lr = last_layer_lr
        self.compile_network = compile_network
        self._initial_lr = lr
        self._has_fit_started = False
        self._configured_settings: tuple[float, int] | None = None
        self.data_shape: dict[str, Any] = {}
        self.evaluations: dict[str, Evaluation] = {}
        # `save_hyperparameters` would pickle the network, and `load_from_checkpoint` could not
        # tell which of the stored arguments a subclass accepts.
        self.hparams.update(describe_arguments(self)[0])

    @classmethod
    def load_from_checkpoint(
        cls,
        checkpoint_path: Any,
        map_location: Any = None,
        hparams_file: Any = None,
        strict: bool | None = None,
        weights_only: bool | None = None,
        **kwargs: Any,
    ) -> Self:
        """Restore the network, the hyperparameters and the weights.

        A class that the checkpoint names is imported only if it is allowed or trusted.

        Args:
            checkpoint_path: A path, a URL or a binary file.
            map_location: As in `LightningModule.load_from_checkpoint`.
            hparams_file: As in `LightningModule.load_from_checkpoint`.
            strict: As in `LightningModule.load_from_checkpoint`.
            weights_only: As in `LightningModule.load_from_checkpoint`.
            **kwargs: Constructor arguments that replace the stored ones. `network` is required
                if it was neither one of feedlight's nor created by a config.
        """
        if hparams_file is None:
            kwargs |= load_model_arguments(checkpoint_path, cls.__name__, kwargs, weights_only)
        return super().load_from_checkpoint(
            checkpoint_path, map_location, hparams_file, strict, weights_only, **kwargs
        )

    def describe_config(self) -> dict[str, Any]:
        """Return the `class_path` and the `init_args`, without the `omitted` ones."""
        init_args, omitted = describe_arguments(self)
        init_args |= {"lr": float(self.lr)} if self.lr != self._initial_lr else {}
        config = {"class_path": get_class_path(type(self)), "init_args": init_args}
        return config | ({"omitted": omitted} if omitted else {})

    def objective(self, logits: Tensor, batch: Batch, environments: Groups) -> dict[str, Tensor]:
        """Compute the training loss of a batch.

        Reduce over samples only through `Groups`, which makes the gradient exact under DDP.

        Args:
            logits: The output of `compute_training_logits`, by default of shape `(N, C)`.
            batch: This rank's `N` samples.
            environments: The batch's samples, grouped by environment.

        Returns:
            The scalar to minimize under `"loss"`, and any other scalars to log.
        """
        raise NotImplementedError

    @property
    def data(self) -> EnvironmentDataModule:
        """The Trainer's data module."""
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, EnvironmentDataModule):
            raise TypeError(f"Expected an EnvironmentDataModule as `datamodule`, got {type(data)}.")
        return data

    @property
    def partition(self) -> Partition:
        """The environments of the training split."""
        return self.data.splits["train"].partition

    def get_network(self) -> nn.Module:
        """Return the network that maps inputs to logits."""
        return self.network

    def get_masked_features(self) -> list[int]:
        """Return the indices of the flattened inputs on which the logits cannot depend."""
        return []

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the logits `(N, C)` of a batch of inputs, in at least float32."""
        return to_class_logits(call_network(self.network, inputs))

    def compute_training_logits(self, inputs: Tensor) -> Tensor:
        """Compute the logits that `objective` receives.

        Args:
            inputs: The augmented inputs, shape `(N, ...)`.

        Returns:
            Logits of shape `(N, C)`. A subclass with `K` networks returns `(K, N, C)`, with the
            network that makes predictions last.
        """
        return self(inputs)

    def configure_callbacks(self) -> Callback | Sequence[Callback]:
        # Lightning would append a returned callback, but this one must be the first.
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        if not any(isinstance(callback, NetworkBuilder) for callback in callbacks):
            callbacks.insert(0, NetworkBuilder())
        return []

    def setup(self, stage: str) -> None:
        self._has_fit_started = False
        self.build_networks()

    def build_networks(self) -> None:
        """Create the layers of lazy networks for the Trainer's data, unless they exist."""
        for network in self._get_default_networks():
            if not network.is_adapted and self.trainer.state.fn == "fit":
                self._adapt_network(network)
        data_shape = {"input_shape": self.data.input_shape, "num_classes": self.data.num_classes}
        self._build_networks(data_shape)

    def _adapt_network(self, network: DefaultNetwork) -> None:
        train, kind = self.data.splits["train"], self.data.feature_kind
        if len(self.data.input_shape) == 1:
            batch = train.sample_batch(self.data.input_shape[0])
            is_weak, columns = self.role == "reference", self.data.list_column_features()
            network.adapt(batch.inputs, batch.target, len(train), kind, is_weak, columns)

    def _get_default_networks(self) -> list[DefaultNetwork]:
        return [child for child in self.children() if isinstance(child, DefaultNetwork)]

    def _build_networks(self, data_shape: dict[str, Any]) -> None:
        if self.data_shape not in ({}, data_shape):
            raise FeedlightError(f"The model expects {self.data_shape}, got {data_shape}.")
        self.data_shape = data_shape
        # The initial weights must not depend on whether discovery has consumed random numbers.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(get_run_seed(), self.role, "weights"))
            for network in self.children():
                if isinstance(network, LazyNetwork):
                    network.build(**data_shape)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        add_metadata(checkpoint, data_shape=self.data_shape, model=self.describe_config())
        for network in self._get_default_networks():
            add_metadata(checkpoint, default_network=network.architecture)
        # The attribute exists if a subclass has called `save_hyperparameters`.
        if not hasattr(self, "_hparams_initial"):
            checkpoint.pop(self.CHECKPOINT_HYPER_PARAMS_KEY, None)
        checkpoint.update({name: getattr(self, name) for name in self.checkpointed})

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        metadata = get_metadata(checkpoint)
        for network in self._get_default_networks():
            # Before format version 3, the default was always an MLP.
            network.set_architecture(metadata.get("default_network", "mlp"))
        self._build_networks(metadata["data_shape"])
        for name in self.checkpointed:
            setattr(self, name, checkpoint[name])

    def create_batch_sampler(self, batch_size: int) -> DistributedBatchSampler:
        """Create the batch sampler that the data module uses for this objective.

        Args:
            batch_size: Samples per step, summed over all ranks.

        Returns:
            A sampler that balances the cells if `balances_cells` is set, and otherwise shuffles.
        """
        if self.balances_cells:
            return DistributedBatchSampler(BalancedSampler(self.partition), batch_size)
        return DistributedBatchSampler(ShuffledSampler(len(self.partition)), batch_size)

    def get_optimizer_parameters(self) -> list[nn.Parameter]:
        """Return all parameters, except those that a fine-tuning callback has frozen."""
        is_finetuning = has_finetuning_callback(self.trainer)
        return [item for item in self.parameters() if item.requires_grad or not is_finetuning]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        trainer = self.trainer
        parameters = group_parameters(
            self.get_optimizer_parameters(), self.network, self.last_layer_lr
        )
        optimizer = create_optimizer(
            self.optimizer, parameters, self.lr, self.weight_decay, trainer
        )
        if callable(self.optimizer) and self.lr != self._initial_lr:  # set by `LearningRateFinder`
            for group in optimizer.param_groups:
                group["lr"] = self.lr
        self._configured_settings = self.lr, self.data.batch_size
        scheduler = create_scheduler_config(
            self.schedule, self.schedule_interval, optimizer, trainer
        )
        config: Any = {"optimizer": optimizer, **scheduler}
        return config

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        with schedule_added_groups(scheduler.optimizer):
            super().lr_scheduler_step(scheduler, metric)

    def on_fit_start(self) -> None:
        self._has_fit_started = True
        if self._configured_settings not in (None, (self.lr, self.data.batch_size)):
            # A `LearningRateFinder` or `BatchSizeFinder` has made the schedule obsolete.
            self.trainer.strategy.setup_optimizers(self.trainer)
        if self.trainer.ckpt_path:
            # `estimated_stepping_batches` starts a loader before the epoch is restored. Without a
            # reload, the resumed epoch would repeat the sample order of the first one.
            self.trainer.reload_dataloaders_every_n_epochs = 1  # type: ignore[attr-defined]
        if self.compares_environments and self.partition.count_cells().any(1).sum() < 2:
            raise PartitionError(
                f"Expected at least 2 environments for {type(self).__name__}, got 1. "
                "Run discovery first, or use given or saved environments."
            )

    def on_train_start(self) -> None:
        if not self._has_fit_started:  # Lightning's finders train before it calls that hook.
            self.on_fit_start()

    def on_train_epoch_start(self) -> None:
        # Checkpoints store no RNG state, so derive it from the epoch index.
        seed = derive_seed(get_run_seed(), self.role, self.current_epoch, self.global_rank)
        torch.manual_seed(seed)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        inputs = batch.inputs if self.augmentation is None else self.augmentation(batch.inputs)
        if self.compile_network:
            logits = _compile_function(type(self).compute_training_logits)(self, inputs)
        else:
            logits = self.compute_training_logits(inputs)
        if logits.shape[-1] != self.partition.num_classes:
            raise FeedlightError(
                f"Expected {self.partition.num_classes} network outputs (one per class), "
                f"got {logits.shape[-1]}."
            )
        with torch.autocast(self.device.type, enabled=False):
            environments = Groups(batch.environment, self.partition.num_environments)
            terms = self.objective(logits, batch, environments)
            interval = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
            if interval and (self.global_step + 1) % interval == 0:
                main_logits = logits.detach().view(-1, *logits.shape[-2:])[-1]
                self._log_step(terms, cross_entropy(main_logits, batch.target), environments)
        return terms["loss"]

    def _log_step(self, terms: dict[str, Tensor], losses: Tensor, environments: Groups) -> None:
        scalars = {f"train/{name}": value.item() for name, value in terms.items()}
        risks = environments.mean(losses).tolist()
        for environment in environments.present.nonzero()[:, 0].tolist():
            scalars[f"risk/{format_environment(environment)}"] = risks[environment]
        log_scalars(self.trainer, scalars | {"epoch": self.current_epoch}, self.global_step)

    def on_train_epoch_end(self) -> None:
        require(
            all(parameter.isfinite().all() for parameter in self.parameters()),
            f"Training diverged in epoch {self.current_epoch}: the weights are not finite. "
            "Check for NaN in the inputs, or reduce `lr` or `penalty_weight`.",
        )

    def on_validation_epoch_start(self) -> None:
        self._evaluators = [SplitEvaluator(self.data.splits["val"], self.device, with_cells=True)]

    def on_test_epoch_start(self) -> None:
        self._evaluators = [
            SplitEvaluator(self.data.splits[name], self.device, with_cells=False)
            for name in self.data.test_split_names
        ]

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._evaluators[0].update(self(batch.inputs), batch)

    def test_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._evaluators[dataloader_idx].update(self(batch.inputs), batch)

    def on_validation_epoch_end(self) -> None:
        self._finish_evaluation(["val"])

    def on_test_epoch_end(self) -> None:
        self._finish_evaluation(self.data.test_split_names)

    def _finish_evaluation(self, split_names: list[str]) -> None:
        step = max(0, self.global_step - 1)
        for name, evaluator in zip(split_names, self._evaluators, strict=True):
            self.evaluations[name] = evaluation = evaluator.compute(name)
            prefix = "test_on_train" if name == "train" else name
            self.log_dict(evaluation.get_scalars(prefix), add_dataloader_idx=False)
            named = evaluation.get_group_scalars(prefix, self.data.value_names)
            log_scalars(self.trainer, named, step, keys=evaluation.get_group_scalars(prefix))

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Return the class probabilities, shape `(N, C)`."""
        return self(batch.inputs).softmax(1)
