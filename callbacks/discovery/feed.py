"""Frustratingly easy environment discovery (FEED)."""

from typing import Any, Literal

import torch
from lightning.pytorch import LightningModule, Trainer
from torch import Tensor

from feedlight.callbacks.discovery.base import (
    REFERENCE_OVERFIT_MESSAGE,
    PartitionCallback,
)
from feedlight.callbacks.discovery.drift import DriftDetector
from feedlight.callbacks.discovery.scoring import samplewise
from feedlight.errors import require, validate_range
from feedlight.losses import DEFAULT_Q
from feedlight.samplers import EnvironmentSampler, ShardedSampler
from feedlight.seeding import generator
from feedlight.utilities import distributed


class FeedPartitionCallback(PartitionCallback):
    """FEED ([Zare and Nguyen 2024](https://doi.org/10.3390/cmsf2024009002)).

    The reference trains on e1 only, starting from a random partition. After each epoch, the
    samples that it classifies correctly become e1, and the others e2.

    In a project with its own loaders, the callback replaces the training loader's sampler.

    Args:
        dataset: As for `PartitionCallback`.
        rule: The condition for e1. `"correct"` requires that the label has the largest logit.
            `"above_half"` requires that its probability exceeds 0.5, which is the paper's
            comparison of the losses of M and 1 - M. The rules agree for two classes. With many
            classes, `"above_half"` soon empties e1.
        warmup_epochs: Additional epochs on the initial random partition, in which the reference
            can learn a low-contrast shortcut.
        balance_classes: Sample the classes of e1 equally, so that e1 does not collapse to one.
        tolerance: Stop once at most this fraction of the samples changes environment in an epoch.
            Also stop if the partition drifts, and restore its most stable state. `None` disables
            both conditions.
        e2_threshold: If set, the final e2 keeps only the samples whose label has a probability
            below it. Objectives that oversample e2 need a precise e2 more than a large one.
        **kwargs: Arguments of `PartitionCallback`.

    Attributes:
        sampler: Yields the indices that are currently in e1.
        drift: Detects that e2 keeps shrinking, because the reference learns the real feature.
    """

    reference_q = DEFAULT_Q
    default_epochs = 30
    requires_sampler = True

    def __init__(
        self,
        dataset: Any = None,
        rule: Literal["correct", "above_half"] = "correct",
        warmup_epochs: int = 2,
        balance_classes: bool = True,
        tolerance: float | None = 0.001,
        e2_threshold: float | None = None,
        **kwargs: Any,
    ) -> None:
        rules = ("correct", "above_half")
        require(rule in rules, f"Expected `rule` in {rules}, got {rule!r}.")
        validate_range("warmup_epochs", warmup_epochs, ge=0)
        validate_range("tolerance", tolerance, ge=0, le=1)
        validate_range("e2_threshold", e2_threshold, gt=0, le=0.5)
        self.e2_threshold = e2_threshold
        self.rule = rule
        self.warmup_epochs = warmup_epochs
        self.balance_classes = balance_classes
        self.tolerance = tolerance
        self.drift = DriftDetector()
        super().__init__(dataset, **kwargs)

    @samplewise
    def assign(self, outputs: Tensor, labels: Tensor) -> Tensor:
        if self.rule == "correct":
            return (outputs.argmax(1) != labels).long()
        return (outputs.softmax(1).gather(1, labels[:, None])[:, 0] <= 0.5).long()

    def initialize_partition(self, seed: int) -> ShardedSampler:
        for name, partition in self.partitions.items():
            rng = generator(seed, "start", name)
            partition.assign(torch.randint(2, (len(partition),), generator=rng), 2)
        return EnvironmentSampler(self.partition, 0, self.balance_classes, seed)

    def should_assign(self, trainer: Trainer) -> bool:
        return self.epochs > self.warmup_epochs

    @property
    def has_converged(self) -> bool:
        """Whether the partition is usable and has stopped changing."""
        if self.changed_fraction is None or self.changed_fraction > (self.tolerance or 0):
            return False
        has_defects = self.partition.find_defects() or self._find_classes_missing_from_e1()
        return not has_defects and not self.drift.has_drifted

    def _should_stop(self) -> bool:
        # Training on all samples cannot refill e2, so `on_fit_end` can raise without delay.
        is_exhausted = self.changed_fraction == 0 and not self.partition.environments.any()
        is_finished = self.has_converged or self.drift.has_drifted or is_exhausted
        return self.tolerance is not None and is_finished

    def _find_classes_missing_from_e1(self) -> list[int]:
        counts = self.partition.count_cells()
        return ((counts[0] == 0) & (counts[1] > 0)).nonzero()[:, 0].tolist()

    def configure_trainer(self, trainer: Any) -> None:
        require(
            trainer.fast_dev_run or not 0 <= (trainer.max_epochs or 0) <= self.warmup_epochs,
            f"Expected `max_epochs` > `warmup_epochs` ({self.warmup_epochs}), "
            f"got {trainer.max_epochs}.",
        )
        # Lightning caches the number of batches, which changes with the size of e1.
        trainer.reload_dataloaders_every_n_epochs = 1

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_fit_start(trainer, pl_module)
        # A resumed run may have stopped already.
        trainer.should_stop = self._should_stop()

    def update_partitions(self, trainer: Trainer, module: LightningModule) -> None:
        super().update_partitions(trainer, module)
        module.log("partition/changed_share", self.changed_fraction or 0.0)
        if self.sampler.get_epoch_size() < distributed.get_world_size():
            raise self.create_collapse_error(["e1 is empty"])
        if self.tolerance is not None and not self.has_converged:
            self.drift.update(self.partitions, self.changed_fraction or 0.0, self.epochs)
        if self.drift.has_drifted:
            for name, state in self.drift.stable_partitions.items():
                self.partitions[name].load_state_dict(state)
        if self._should_stop():
            trainer.should_stop = True

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Not earlier: the reference must not train on the ambiguous samples.
        if self.e2_threshold is not None:
            for partition in self.partitions.values():
                partition.environments[partition.scores >= self.e2_threshold] = 0
        super().on_fit_end(trainer, pl_module)

    def get_provenance(self) -> dict[str, Any]:
        convergence = {"settled": self.has_converged, "changed_share": self.changed_fraction}
        if self.drift.has_drifted:
            convergence["restored_epoch"] = self.drift.stable_epoch
        return super().get_provenance() | convergence

    def get_warnings(self) -> list[str]:
        reasons = []
        if missing_classes := self._find_classes_missing_from_e1():
            reasons.append(f"e1 has no sample of the classes {missing_classes}")
        if self.drift.has_drifted:
            reasons.append(
                "e2 kept shrinking, so the reference is learning more than a shortcut (the "
                f"partition after {self.drift.stable_epoch} of {self.epochs} epochs was restored)"
            )
        elif self.tolerance is not None and (self.changed_fraction or 0) > self.tolerance:
            reasons.append(
                f"the partition has not converged ({self.changed_fraction:.2%} still changed after "
                f"{self.epochs} epochs), so the reference may be learning more than a shortcut"
            )
        return reasons + super().get_warnings()

    def get_failure_hint(self) -> str:
        if self.e2_threshold:
            return f"Try a higher `e2_threshold` than {self.e2_threshold}, or none."
        if len(self.partition.get_indices(1)) == 0:
            return f"{REFERENCE_OVERFIT_MESSAGE} Try a smaller network or fewer `warmup_epochs`."
        if self.balance_classes:
            return "Try more `warmup_epochs` or another reference network."
        return "Set `balance_classes` to true, or increase `warmup_epochs`."

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"drift": dict(vars(self.drift))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.drift = DriftDetector(**state_dict.get("drift", {}))  # absent in format version 1
