"""Environment inference for invariant learning."""

from torch import Tensor

from feedlight.callbacks.discovery.base import PartitionCallback
from feedlight.callbacks.discovery.scoring import samplewise
from feedlight.losses import compute_scale_gradients


class EIIL(PartitionCallback):
    """EIIL ([Creager et al. 2021](https://arxiv.org/abs/2010.07249)).

    Finds the partition that maximizes the IRMv1 penalty of an ERM model. The penalty is convex in
    the soft assignments, and maximal when they follow the sign of each sample's gradient with
    respect to the logit scale. This exact optimum replaces the paper's 10,000 steps of Adam.
    """

    @samplewise
    def assign(self, outputs: Tensor, labels: Tensor) -> Tensor:
        # Without centering, rounding could flip the sign of a confident sample's tiny gradient.
        centered = outputs - outputs.gather(1, labels[:, None])
        return (compute_scale_gradients(centered, labels) > 0).long()
