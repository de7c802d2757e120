"""Learning from failure."""

import copy
from typing import Any

import torch
from torch import Tensor

from feedlight.data import Batch
from feedlight.errors import validate_range
from feedlight.groups import Groups
from feedlight.losses import cross_entropy, generalized_cross_entropy, to_class_logits
from feedlight.modules.base import Classifier
from feedlight.networks.calling import call_network
from feedlight.utilities.distributed import all_gather_rows


class LfF(Classifier):
    """Learning from failure ([Nam et al. 2020](https://arxiv.org/abs/2007.02561)).

    A biased copy of the network minimizes the generalized cross-entropy. The main network
    minimizes the cross-entropy weighted by `b / (b + m)`, where `b` and `m` are a sample's moving
    average losses under the two networks, each divided by the maximum of its class.

    Args:
        q: The exponent of the biased network's generalized cross-entropy, in [0, 1].
        decay: The decay of each sample's exponential moving average loss, in [0, 1).
        **kwargs: Arguments of `Classifier`.

    Attributes:
        average_losses: The moving averages `(b, m)` of all training samples, shape `(N, 2)`.
    """

    checkpointed = ("average_losses",)

    def __init__(self, q: float = 0.7, decay: float = 0.7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        validate_range("q", q, ge=0, le=1)
        validate_range("decay", decay, ge=0, lt=1)
        self.q = q
        self.decay = decay
        self.biased = copy.deepcopy(self.network)
        self.average_losses = torch.zeros(0, 2)

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        if len(self.average_losses) == 0:
            self.average_losses = torch.zeros(len(self.partition), 2)
        dtype = torch.promote_types(self.dtype, torch.float32)  # type: ignore[arg-type]
        self.average_losses = self.average_losses.to(self.device, dtype)
        # Exact maxima would read all samples in each step, so they only increase within an epoch.
        self.class_maxima = self.average_losses.new_full((self.partition.num_classes, 2), 1e-8)
        self._update_maxima(self.partition.labels.to(self.device), self.average_losses)

    def _update_maxima(self, labels: Tensor, losses: Tensor) -> None:
        self.class_maxima.scatter_reduce_(0, labels[:, None].expand(-1, 2), losses, "amax")

    def compute_training_logits(self, inputs: Tensor) -> Tensor:
        return torch.stack([to_class_logits(call_network(self.biased, inputs)), self(inputs)])

    def objective(self, logits: Tensor, batch: Batch, environments: Groups) -> dict[str, Tensor]:
        losses = torch.stack([cross_entropy(output, batch.target) for output in logits], dim=1)
        indices, all_losses = all_gather_rows(batch.sample_index), all_gather_rows(losses.detach())
        averages = self.average_losses[indices].lerp(all_losses, 1 - self.decay)
        self.average_losses[indices] = averages
        self._update_maxima(all_gather_rows(batch.target), averages)
        normalized = self.average_losses[batch.sample_index] / self.class_maxima[batch.target]
        weights = normalized[:, 0] / (normalized.sum(1) + 1e-8)
        risk = environments.pooled_mean(weights * losses[:, 1])
        gce = environments.pooled_mean(generalized_cross_entropy(logits[0], batch.target, self.q))
        return {"loss": risk + gce, "weighted_risk": risk, "biased_loss": gce}
