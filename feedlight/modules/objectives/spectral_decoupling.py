"""Spectral decoupling."""

from typing import Any

from torch import Tensor

from feedlight.data import Batch
from feedlight.errors import validate_range
from feedlight.groups import Groups
from feedlight.losses import cross_entropy
from feedlight.modules.base import Classifier


class SpectralDecoupling(Classifier):
    """Spectral decoupling ([Pezeshki et al. 2021](https://arxiv.org/abs/2011.09468)).

    Minimizes the cross-entropy plus an L2 penalty on the logits, which replaces weight decay.

    Args:
        penalty_weight: The coefficient of the squared logits, averaged over samples and classes.
        weight_decay: AdamW's decoupled weight decay.
        **kwargs: Arguments of `Classifier`.
    """

    def __init__(
        self, penalty_weight: float = 0.1, weight_decay: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(weight_decay=weight_decay, **kwargs)
        validate_range("penalty_weight", penalty_weight, ge=0)
        self.penalty_weight = penalty_weight

    def objective(self, logits: Tensor, batch: Batch, environments: Groups) -> dict[str, Tensor]:
        risk = environments.pooled_mean(cross_entropy(logits, batch.target))
        penalty = environments.pooled_mean(logits.square().mean(1))
        return {"loss": risk + self.penalty_weight * penalty, "risk": risk, "penalty": penalty}
