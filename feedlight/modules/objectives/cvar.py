"""Distributionally robust optimization of the conditional value at risk."""

from typing import Any

from torch import Tensor

from feedlight.data import Batch
from feedlight.errors import validate_range
from feedlight.groups import Groups
from feedlight.losses import conditional_value_at_risk, cross_entropy
from feedlight.modules.base import Classifier
from feedlight.utilities.distributed import all_gather_rows


class CVaR(Classifier):
    """CVaR DRO ([Levy et al. 2020](https://arxiv.org/abs/2010.05893)).

    Minimizes the mean of the largest cross-entropies in each batch.

    Args:
        alpha: The fraction of the batch to average, in (0, 1]. 1 is equivalent to ERM.
        **kwargs: Arguments of `Classifier`.
    """

    def __init__(self, alpha: float = 0.2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        validate_range("alpha", alpha, gt=0, le=1)
        self.alpha = alpha

    def objective(self, logits: Tensor, batch: Batch, environments: Groups) -> dict[str, Tensor]:
        losses = all_gather_rows(cross_entropy(logits, batch.target))
        return {"loss": conditional_value_at_risk(losses, self.alpha), "risk": losses.mean()}
