"""ERM on balanced batches."""

from feedlight.modules.objectives.erm import ERM
from feedlight.partition import Partition
from feedlight.samplers import BalancedSampler, DistributedBatchSampler


class ClassBalancedERM(ERM):
    """Class-balanced ERM ([Idrissi et al. 2022](https://arxiv.org/abs/2110.14503)).

    Minimizes the mean cross-entropy of batches that sample equally from each class.
    """

    def create_batch_sampler(self, batch_size: int) -> DistributedBatchSampler:
        single_environment = Partition(self.partition.labels)
        return DistributedBatchSampler(BalancedSampler(single_environment), batch_size)


class GroupBalancedERM(ERM):
    """Group-balanced ERM ([Idrissi et al. 2022](https://arxiv.org/abs/2110.14503)).

    Minimizes the mean cross-entropy of batches that sample equally from each (environment, class)
    cell.
    """

    compares_environments = True
    balances_cells = True
