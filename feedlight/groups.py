"""Per-group means of a batch, reduced over all ranks."""

import torch
from torch import Tensor

from feedlight.utilities.distributed import all_reduce_sum
from feedlight.utilities.precision import upcast_to_float32


class Groups:
    """The assignment of a batch's samples to groups.

    Under DDP, the batch is the union of all ranks' batches. An objective that reduces through
    `Groups` therefore has the same gradient as in a single process, even if a rank lacks a group.

    Args:
        ids: The group index of each sample on this rank, shape `(N,)`.
        num_groups: The number of groups `G`, including those absent from the batch.

    Attributes:
        sizes: The sample count of each group over all ranks, shape `(G,)`.
        present: Whether each group has a sample on any rank, shape `(G,)`.

    Example:
        >>> groups = Groups(torch.tensor([0, 0, 2]), num_groups=3)
        >>> losses = torch.tensor([1.0, 3.0, 8.0])
        >>> groups.mean(losses)
        tensor([2., 0., 8.])
        >>> groups.average(groups.mean(losses))
        tensor(5.)
        >>> groups.pooled_mean(losses)
        tensor(4.)
    """

    def __init__(self, ids: Tensor, num_groups: int) -> None:
        self.ids = ids
        self.num_groups = num_groups
        self.sizes = self._sum_by_group(torch.ones_like(ids))
        self.present = self.sizes > 0

    def mean(self, values: Tensor) -> Tensor:
        """Compute the mean of each group.

        Args:
            values: One value per sample on this rank, shape `(N,)`.

        Returns:
            The means, shape `(G,)`. The mean of an absent group is 0.
        """
        return self._sum_by_group(values) / self.sizes.clamp(min=1)

    def pooled_mean(self, values: Tensor) -> Tensor:
        """Return the mean over all samples, regardless of their groups.

        Args:
            values: One value per sample on this rank, shape `(N,)`.
        """
        return all_reduce_sum(values.sum()) / self.sizes.sum()

    def average(self, group_values: Tensor) -> Tensor:
        """Return the unweighted mean over the groups that are present.

        Args:
            group_values: One value per group, shape `(G,)`.
        """
        return (group_values * self.present).sum() / self.present.sum()

    def _sum_by_group(self, values: Tensor) -> Tensor:
        # A half-precision sum saturates after a few hundred terms.
        if values.is_floating_point():
            values = upcast_to_float32(values)
        return all_reduce_sum(values.new_zeros(self.num_groups).index_add(0, self.ids, values))
