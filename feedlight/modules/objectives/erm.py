"""Empirical risk minimization."""

from torch import Tensor

from feedlight.data import Batch
from feedlight.groups import Groups
from feedlight.losses import cross_entropy
from feedlight.modules.base import Classifier


class ERM(Classifier):
    """Empirical risk minimization, the baseline.

    Minimizes the mean cross-entropy over all samples, and ignores the environments.
    """

    def objective(self, logits: Tensor, batch: Batch, environments: Groups) -> dict[str, Tensor]:
        return {"loss": environments.pooled_mean(cross_entropy(logits, batch.target))}
