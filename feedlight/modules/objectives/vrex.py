"""Risk extrapolation."""

from torch import Tensor

from feedlight.data import Batch
from feedlight.groups import Groups
from feedlight.losses import VRExLoss
from feedlight.modules.penalized import PenalizedClassifier


class VREx(PenalizedClassifier):
    """V-REx ([Krueger et al. 2021](https://arxiv.org/abs/2003.00688)).

    Minimizes the mean of the environments' risks plus their weighted variance.
    """

    def penalty(self, logits: Tensor, batch: Batch, environments: Groups, risks: Tensor) -> Tensor:
        return VRExLoss.compute_penalty(logits, batch.target, environments, risks)
