"""The first stage of Just Train Twice."""

from torch import Tensor

from feedlight.callbacks.discovery.base import PartitionCallback
from feedlight.callbacks.discovery.scoring import samplewise


class ErrorSet(PartitionCallback):
    """The error set of Just Train Twice ([Liu et al. 2021](https://arxiv.org/abs/2107.09044)).

    e2 contains the samples that a briefly trained ERM model misclassifies.
    """

    @samplewise
    def assign(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return (outputs.argmax(1) != labels).long()
