"""The base class of methods that train with ERM and then refit the last layer."""

from typing import Any

import torch
from torch import Tensor, nn

from feedlight.data import Split
from feedlight.errors import require, validate_range
from feedlight.evaluation.inference import gather_shards, run_inference
from feedlight.modules.objectives.erm import ERM
from feedlight.networks.features import compute_logits_and_features, find_last_linear
from feedlight.networks.pruning import remove_pruning_masks
from feedlight.samplers import DistributedBatchSampler, RepeatedSampler, create_holdout_mask
from feedlight.seeding import generator, get_run_seed
from feedlight.utilities import distributed
from feedlight.utilities.checksums import compute_checksum


class LastLayerRetraining(ERM):
    """ERM, followed by a refit of the last layer on held-out samples.

    Subclasses implement `fit_head`.

    Args:
        held_out: The fraction of each cell's training samples to reserve for the last layer.
            `None` uses the validation split, which makes the validation metrics optimistic.
        **kwargs: Arguments of `Classifier`.
    """

    def __init__(self, held_out: float | None = 0.2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        validate_range("held_out", held_out, gt=0, lt=1)
        self.held_out = held_out
        self._is_training_finished = False
        self._refit_checksum: int | None = None

    def fit_head(self, head: nn.Linear, features: Tensor, labels: Tensor, cells: Tensor) -> Tensor:
        """Fit new weights for the last layer.

        Args:
            head: The last layer after ERM, with `D` inputs and `C` outputs.
            features: Its inputs for the held-out samples, shape `(N, D)`.
            labels: Class indices, shape `(N,)`.
            cells: (environment, class) cell indices, shape `(N,)`.

        Returns:
            Weights of shape `(C, D + 1)`, with the bias in the last column.
        """
        raise NotImplementedError

    def _create_holdout_mask(self) -> Tensor:
        rng = generator(get_run_seed(), "held out")
        return create_holdout_mask(self.partition.cells(), self.held_out or 0, rng)

    def create_batch_sampler(self, batch_size: int) -> DistributedBatchSampler:
        repeats = (~self._create_holdout_mask()).long()
        return DistributedBatchSampler(RepeatedSampler(repeats), batch_size)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        head, class_count = find_last_linear(self.network), self.partition.num_classes
        require(
            head.bias is not None and head.out_features == class_count,
            f"Expected a last `nn.Linear` with a bias and {class_count} outputs, got {head}.",
        )

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        self.is_selectable = self._is_training_finished = False

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        is_last_epoch = self.current_epoch + 1 == self.trainer.max_epochs
        is_last_batch = batch_idx + 1 == self.trainer.num_training_batches
        self._is_training_finished = is_last_epoch and is_last_batch

    def on_validation_epoch_start(self) -> None:
        # Not earlier: callbacks have only now swapped in the weights that will be validated.
        if self._is_training_finished:
            self._replace_head()
        super().on_validation_epoch_start()

    def on_train_end(self) -> None:
        self._is_training_finished = False
        # Training stopped early, or a callback has changed the weights since the refit.
        is_stale = _compute_weights_checksum(self.state_dict()) != self._refit_checksum
        if self.trainer.strategy.reduce_boolean_decision(is_stale, all=False):
            self._replace_head()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["refit_checksum"] = self._refit_checksum

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if "refit_checksum" in checkpoint:
            self._refit_checksum = checkpoint["refit_checksum"]
        else:  # In format version 1, the last epoch's checkpoint always contains the new head.
            self._refit_checksum = _compute_weights_checksum(checkpoint["state_dict"])

    def _replace_head(self) -> None:
        split = self.data.splits["train" if self.held_out else "val"]
        indices = torch.arange(len(split))
        if self.held_out:
            indices = indices[self._create_holdout_mask()]
        distributed.validate_samples_per_rank(len(indices), "The `held_out` subset")
        head = find_last_linear(self.network)
        remove_pruning_masks(head, ("weight", "bias"))  # The new head is dense.
        labels, cells = split.labels[indices], split.partition.cells()[indices]
        with torch.enable_grad():
            weights = self.fit_head(head, self._extract_features(split, indices), labels, cells)
        weights = distributed.broadcast_from_rank_zero(weights.detach().to(head.weight))
        with torch.no_grad():
            head.weight.copy_(weights[:, :-1])
            head.bias.copy_(weights[:, -1])
        self.is_selectable = True
        self._refit_checksum = _compute_weights_checksum(self.state_dict())

    def _extract_features(self, split: Split, indices: Tensor) -> Tensor:
        distributed.broadcast_buffers(self)
        shard = indices[distributed.get_rank() :: distributed.get_world_size()]
        batches = (split[chunk] for chunk in shard.split(self.data.evaluation_batch_size))
        features = run_inference(
            self.trainer,
            self,
            batches,
            lambda batch: compute_logits_and_features(self.network, batch.inputs)[1],
            len(shard),
        )
        return gather_shards(features, len(indices))


def _compute_weights_checksum(state: dict[str, Tensor]) -> int:
    return compute_checksum(*(state[name].flatten() for name in sorted(state)))
