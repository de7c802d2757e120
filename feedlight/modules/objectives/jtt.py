"""The second stage of Just Train Twice."""

from typing import Any

import torch

from feedlight.errors import validate_range
from feedlight.modules.objectives.erm import ERM
from feedlight.samplers import DistributedBatchSampler, RepeatedSampler


class JTT(ERM):
    """Just Train Twice ([Liu et al. 2021](https://arxiv.org/abs/2107.09044)).

    Minimizes the mean cross-entropy, with the samples outside e1 upsampled. With `ErrorSet`
    discovery, these are the samples that a first ERM model misclassifies.

    Args:
        repeats: The upsampling factor, from 1 to 10,000. Defaults to the size of e1 divided by the
            number of other samples.
        **kwargs: Arguments of `Classifier`.
    """

    compares_environments = True

    def __init__(self, repeats: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        validate_range("repeats", repeats, ge=1, le=10_000)
        self.repeats = repeats

    def create_batch_sampler(self, batch_size: int) -> DistributedBatchSampler:
        is_error = self.partition.environments > 0
        error_count = max(1, int(is_error.sum()))
        repeats = self.repeats or max(1, round(len(is_error) / error_count - 1))
        sampler = RepeatedSampler(torch.where(is_error, repeats, 1))
        return DistributedBatchSampler(sampler, batch_size)
