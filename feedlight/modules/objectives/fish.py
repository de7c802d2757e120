"""Gradient matching with a first-order inner loop."""

from typing import Any

import torch

from feedlight.errors import require, validate_range
from feedlight.modules.objectives.erm import ERM
from feedlight.samplers import DistributedBatchSampler, RoundRobinSampler


class Fish(ERM):
    """Fish ([Shi et al. 2022](https://arxiv.org/abs/2104.09937)).

    Approximately minimizes the mean risk minus the inner products of the environments' gradients.
    Each round takes one ERM step per environment, then keeps a fraction of the total update. The
    inner steps are regular Lightning steps, each on a batch from a single environment.

    Args:
        meta_lr: The fraction of each round's update to keep, in (0, 1].
        **kwargs: Arguments of `Classifier`.
    """

    compares_environments = True

    def __init__(self, meta_lr: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        validate_range("meta_lr", meta_lr, gt=0, le=1)
        self.meta_lr = meta_lr

    def create_batch_sampler(self, batch_size: int) -> DistributedBatchSampler:
        return DistributedBatchSampler(RoundRobinSampler(self.partition, batch_size), batch_size)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        require(
            (batch_count := self.trainer.accumulate_grad_batches) == 1,
            f"Expected `accumulate_grad_batches` = 1, got {batch_count}: "
            "Fish takes one optimizer step per environment.",
        )
        self._steps_per_round = len(self.partition.environments.unique())

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        if batch_idx % self._steps_per_round == 0:
            state = self.network.state_dict().values()  # Includes batch normalization statistics.
            self._snapshot = [(item.clone(), item) for item in state if item.is_floating_point()]

    @torch.no_grad()
    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        step = batch_idx + 1
        if step % self._steps_per_round == 0 or step == self.trainer.num_training_batches:
            # Tied weights are listed twice, so read all values before writing any.
            interpolated = [start.lerp(current, self.meta_lr) for start, current in self._snapshot]
            for (_, current), value in zip(self._snapshot, interpolated, strict=True):
                current.copy_(value)
