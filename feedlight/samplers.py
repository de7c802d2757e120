"""Deterministic samplers that shard themselves over ranks and track a mutable partition."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DistributedSampler

from feedlight.partition import Partition
from feedlight.seeding import derive_seed, generator, get_run_seed
from feedlight.utilities import distributed


class ShardedSampler(DistributedSampler):
    """Base class of samplers whose order depends only on the seed and the epoch.

    Each rank iterates over one shard of that order. The class derives from `DistributedSampler` so
    that Lightning does not wrap and reshuffle it. It reads the rank lazily, so it can be created
    before the process group. Subclasses implement `get_epoch_size` and `sample_indices`.

    Args:
        seed: The seed of the order. Defaults to that of `seed_everything`.

    Example:
        >>> class ReversedSampler(ShardedSampler):
        ...     def get_epoch_size(self):
        ...         return 3
        ...
        ...     def sample_indices(self, rng):
        ...         return torch.arange(3).flip(0)
        >>> list(ReversedSampler())
        [2, 1, 0]
    """

    def __init__(self, seed: int | None = None) -> None:
        self.seed = get_run_seed() if seed is None else seed
        self.epoch = 0

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        """The current number of ranks."""
        return distributed.get_world_size()

    @property
    def rank(self) -> int:  # type: ignore[override]
        """The global rank of this process."""
        return distributed.get_rank()

    def get_epoch_size(self) -> int:
        """Return the number of samples per epoch, summed over all ranks."""
        raise NotImplementedError

    def sample_indices(self, rng: torch.Generator) -> Tensor:
        """Draw the sample indices of one epoch.

        Args:
            rng: The generator for all random draws.

        Returns:
            `get_epoch_size()` indices, in training order.
        """
        raise NotImplementedError

    def get_epoch_indices(self) -> Tensor:
        """Return the current epoch's sample indices for all ranks."""
        return self.sample_indices(generator(self.seed, "order", self.epoch))

    def __len__(self) -> int:
        # Shards must have equal sizes: a rank with an extra step would deadlock.
        return self.get_epoch_size() // self.num_replicas

    def __iter__(self) -> Iterator[Any]:
        size = len(self)
        return iter(self.get_epoch_indices()[self.rank * size : (self.rank + 1) * size].tolist())


class ShuffledSampler(ShardedSampler):
    """A random permutation of the dataset.

    Args:
        length: The number of samples in the dataset.
        seed: The seed of the order. Defaults to that of `seed_everything`.

    Example:
        >>> sorted(ShuffledSampler(4))
        [0, 1, 2, 3]
    """

    def __init__(self, length: int, seed: int | None = None) -> None:
        super().__init__(seed)
        self.length = length

    def get_epoch_size(self) -> int:
        return self.length

    def sample_indices(self, rng: torch.Generator) -> Tensor:
        return torch.randperm(self.length, generator=rng)


class BalancedSampler(ShardedSampler):
    """Equally many samples from each non-empty (environment, class) cell.

    An epoch has the size of the dataset, so small cells are oversampled.

    Args:
        partition: The partition, which is read again in every epoch.
        seed: The seed of the order. Defaults to that of `seed_everything`.

    Example:
        >>> partition = Partition(torch.tensor([0, 0, 0, 0, 0, 1]))
        >>> partition.labels[list(BalancedSampler(partition))].bincount()
        tensor([3, 3])
    """

    def __init__(self, partition: Partition, seed: int | None = None) -> None:
        super().__init__(seed)
        self.partition = partition

    def get_epoch_size(self) -> int:
        return len(self.partition)

    def sample_indices(self, rng: torch.Generator) -> Tensor:
        return _sample_balanced(self.partition.cells(), self.get_epoch_size(), rng)


class RepeatedSampler(ShardedSampler):
    """A permutation in which sample `i` occurs `repeats[i]` times.

    If that exceeds the size of the dataset, an epoch is a proportional subsample of that size.

    Args:
        repeats: Non-negative integers, shape `(N,)`.
        seed: The seed of the order. Defaults to that of `seed_everything`.

    Example:
        >>> sorted(RepeatedSampler(torch.tensor([3, 0, 1, 0])))
        [0, 0, 0, 2]
    """

    def __init__(self, repeats: Tensor, seed: int | None = None) -> None:
        super().__init__(seed)
        self.repeats = repeats
        self.total = int(repeats.sum())

    def get_epoch_size(self) -> int:
        return min(len(self.repeats), self.total)

    def sample_indices(self, rng: torch.Generator) -> Tensor:
        # Systematic sampling, which avoids materializing the list of all repeats.
        size, offset = self.get_epoch_size(), torch.randint(self.total, (), generator=rng)
        order = torch.randperm(len(self.repeats), generator=rng)
        points = (torch.arange(size) * self.total + offset) // size
        indices = order[torch.searchsorted(self.repeats[order].cumsum(0), points, right=True)]
        return indices[torch.randperm(size, generator=rng)]


class RoundRobinSampler(ShardedSampler):
    """Rounds in which each non-empty environment, in random order, contributes one batch.

    An epoch has the size of the dataset, rounded up to complete rounds.

    Args:
        partition: The partition, which is read again in every epoch.
        batch_size: The number of consecutive samples from one environment.
        seed: The seed of the order. Defaults to that of `seed_everything`.

    Example:
        >>> partition = Partition(torch.tensor([0, 1, 0, 1]))
        >>> partition.assign(torch.tensor([0, 0, 0, 1]))
        >>> indices = list(RoundRobinSampler(partition, batch_size=2))
        >>> sorted(partition.environments[indices].view(-1, 2).tolist())
        [[0, 0], [1, 1]]
    """

    def __init__(self, partition: Partition, batch_size: int, seed: int | None = None) -> None:
        super().__init__(seed)
        self.partition = partition
        self.batch_size = batch_size

    def get_epoch_size(self) -> int:
        round_size = self.batch_size * len(self.partition.environments.unique())
        return math.ceil(len(self.partition) / round_size) * round_size

    def sample_indices(self, rng: torch.Generator) -> Tensor:
        environments = self.partition.environments
        return _sample_balanced(environments, self.get_epoch_size(), rng, self.batch_size)


class EnvironmentSampler(ShardedSampler):
    """The samples that are currently in one environment.

    Args:
        partition: The partition, which is read again in every epoch.
        environment: The index of the environment.
        balance_classes: Draw equally many samples from each class, instead of each sample once.
            A class that is absent from the environment is drawn from the entire dataset, so that
            the model can still learn it.
        seed: The seed of the order. Defaults to that of `seed_everything`.

    Example:
        >>> partition = Partition(torch.tensor([0, 0, 1, 1]))
        >>> sampler = EnvironmentSampler(partition, environment=0)
        >>> sorted(sampler)
        [0, 1, 2, 3]
        >>> partition.assign(torch.tensor([0, 1, 1, 0]))
        >>> sorted(sampler)
        [0, 3]
    """

    def __init__(
        self,
        partition: Partition,
        environment: int = 0,
        balance_classes: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__(seed)
        self.partition = partition
        self.environment = environment
        self.balance_classes = balance_classes

    def _get_eligible_indices(self) -> Tensor:
        mask = self.partition.environments == self.environment
        if self.balance_classes:
            mask |= (self.partition.count_cells()[self.environment] == 0)[self.partition.labels]
        return mask.nonzero()[:, 0]

    def get_epoch_size(self) -> int:
        return len(self._get_eligible_indices())

    def sample_indices(self, rng: torch.Generator) -> Tensor:
        indices = self._get_eligible_indices()
        if self.balance_classes:
            return indices[_sample_balanced(self.partition.labels[indices], len(indices), rng)]
        return indices[torch.randperm(len(indices), generator=rng)]


class TruncatedSampler(ShardedSampler):
    """The first `limit` samples of each epoch of another sampler.

    Args:
        sampler: The sampler to truncate.
        limit: The maximum number of samples per epoch, summed over all ranks.
        dataset_size: If set, `limit` applies to an epoch of this size, and a shorter epoch is
            truncated in the same proportion.

    Example:
        >>> sampler = ShuffledSampler(10)
        >>> list(TruncatedSampler(sampler, limit=3)) == list(sampler)[:3]
        True
        >>> len(TruncatedSampler(sampler, limit=8, dataset_size=20))
        4
    """

    def __init__(self, sampler: ShardedSampler, limit: int, dataset_size: int = 0) -> None:
        super().__init__(sampler.seed)
        self.sampler = sampler
        self.limit = limit
        self.dataset_size = dataset_size

    def get_epoch_size(self) -> int:
        size = self.sampler.get_epoch_size()
        return min(size, math.ceil(self.limit * size / max(1, size, self.dataset_size)))

    def sample_indices(self, rng: torch.Generator) -> Tensor:
        return self.sampler.sample_indices(rng)[: self.get_epoch_size()]


class EvaluationSampler(ShardedSampler):
    """Each sample exactly once over all ranks, in dataset order and without padding.

    Rank `r` of `R` gets the indices `r, r + R, ...`, so shard sizes can differ by one.

    Args:
        length: The number of samples in the dataset.

    Example:
        >>> list(EvaluationSampler(3))
        [0, 1, 2]
    """

    def __init__(self, length: int) -> None:
        super().__init__()
        self.length = length

    def _get_shard(self) -> range:
        distributed.validate_samples_per_rank(self.length, "A split")
        return range(self.rank, self.length, self.num_replicas)

    def __len__(self) -> int:
        return len(self._get_shard())

    def __iter__(self) -> Iterator[int]:
        return iter(self._get_shard())


class DistributedBatchSampler(ShardedSampler):
    """Batches of another sampler as index tensors, for `DataLoader(batch_size=None, sampler=...)`.

    Each batch is sharded over the ranks, so a run takes the same steps on any number of devices.
    Batch sizes differ by at most one, because a very small last batch would make penalties noisy.

    Args:
        sampler: The sampler that determines the order.
        batch_size: The maximum number of samples per batch, summed over all ranks.

    Attributes:
        worker_generator: The `generator` to pass to the `DataLoader`. It is reseeded in every
            epoch, so that resuming is exact.

    Example:
        >>> [len(batch) for batch in DistributedBatchSampler(ShuffledSampler(10), batch_size=4)]
        [4, 3, 3]
    """

    def __init__(self, sampler: ShardedSampler, batch_size: int) -> None:
        super().__init__(sampler.seed)
        self.sampler = sampler
        self.batch_size = batch_size
        self.worker_generator = torch.Generator()
        min_batch_size = sampler.get_epoch_size() // max(1, len(self))
        distributed.validate_samples_per_rank(min_batch_size, "A batch")

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)

    def __len__(self) -> int:
        return math.ceil(self.sampler.get_epoch_size() / self.batch_size)

    def __iter__(self) -> Iterator[Tensor]:
        self.worker_generator.manual_seed(derive_seed(self.seed, "workers", self.sampler.epoch))
        batches = self.sampler.get_epoch_indices().tensor_split(len(self))
        return (batch.tensor_split(self.num_replicas)[self.rank] for batch in batches)


def create_holdout_mask(groups: Tensor, fraction: float, rng: torch.Generator) -> Tensor:
    """Select a random subset that is stratified by group, so that rare groups are represented.

    Args:
        groups: Group indices, shape `(N,)`.
        fraction: The fraction of each group to select. It is exact to within one sample.
        rng: The generator for all random draws.

    Returns:
        A boolean mask of the selected samples, shape `(N,)`.

    Example:
        >>> groups = torch.tensor([0, 0, 0, 0, 1, 1])
        >>> groups[create_holdout_mask(groups, 0.5, torch.Generator())]
        tensor([0, 0, 1])
    """
    order = torch.randperm(len(groups), generator=rng)
    order = order[groups[order].argsort(stable=True)]
    quota = torch.arange(len(groups) + 1, dtype=torch.float64) * fraction
    return torch.zeros(len(groups), dtype=torch.bool).index_put((order,), quota.floor().diff() > 0)


def _sample_balanced(groups: Tensor, size: int, rng: torch.Generator, stride: int = 1) -> Tensor:
    """Draw `size` indices in rounds, in which each group contributes `stride` consecutive ones.

    A sample is repeated only after all other samples of its group have been drawn.
    """
    members = groups.argsort(stable=True).split(groups.unique(return_counts=True)[1].tolist())
    round_count = math.ceil(size / len(members) / stride)
    columns = []
    for indices in members:
        pass_count = math.ceil(round_count * stride / len(indices))
        order = torch.rand(pass_count, len(indices), generator=rng).argsort(dim=1, stable=True)
        columns.append(indices[order.flatten()[: round_count * stride]].view(round_count, stride))
    group_order = torch.rand(round_count, len(members), generator=rng).argsort(dim=1, stable=True)
    return torch.stack(columns, dim=1).take_along_dim(group_order[:, :, None], 1).flatten()[:size]
