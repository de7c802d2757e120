"""Invariant risk minimization."""

from torch import Tensor

from feedlight.data import Batch
from feedlight.groups import Groups
from feedlight.losses import IRMLoss
from feedlight.modules.penalized import PenalizedClassifier


class IRM(PenalizedClassifier):
    """IRMv1 ([Arjovsky et al. 2019](https://arxiv.org/abs/1907.02893)).

    Minimizes the mean risk plus the mean squared gradient of each environment's risk with respect
    to a scalar that multiplies the logits.
    """

    def penalty(self, logits: Tensor, batch: Batch, environments: Groups, risks: Tensor) -> Tensor:
        return IRMLoss.compute_penalty(logits, batch.target, environments, risks)
