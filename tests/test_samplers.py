"""Properties of the samplers, on random partitions."""

import pytest
import torch

from feedlight.partition import Partition
from feedlight.samplers import (
    BalancedSampler,
    DistributedBatchSampler,
    EnvironmentSampler,
    EvaluationSampler,
    RepeatedSampler,
    ShuffledSampler,
    TruncatedSampler,
    create_holdout_mask,
)
from feedlight.utilities import distributed


@pytest.fixture(params=range(8))
def partition(request):
    torch.manual_seed(request.param)
    size = 90 + 13 * request.param
    partition = Partition(torch.multinomial(torch.tensor([6.0, 2.0, 1.0]), size, True))
    partition.assign((torch.rand(size) < 0.3).long())
    return partition


def evaluate_on_all_ranks(monkeypatch, world_size, function):
    monkeypatch.setattr(distributed, "get_world_size", lambda: world_size)
    shards = []
    for rank in range(world_size):
        monkeypatch.setattr(distributed, "get_rank", lambda rank=rank: rank)
        shards.append(function())
    return shards


def test_environment_sampler_tracks_partition_updates(partition):
    sampler = EnvironmentSampler(partition)
    for _ in range(2):
        assert sorted(sampler) == partition.get_indices(0).tolist()
        assert len(sampler) == len(partition.get_indices(0))
        partition.assign(1 - partition.environments)


def test_environment_sampler_balances_classes_within_environment(partition):
    indices = torch.tensor(list(EnvironmentSampler(partition, balance_classes=True)))
    sizes = partition.labels[indices].bincount()
    assert sizes.max() - sizes.min() <= 1
    assert not partition.environments[indices].any()


def test_environment_sampler_draws_class_absent_from_environment(partition):
    partition.assign((partition.labels == 2).long())
    indices = list(EnvironmentSampler(partition, balance_classes=True))
    assert partition.labels[indices].unique().tolist() == [0, 1, 2]


def test_balanced_sampler_equalizes_cells_and_samples_within_cells(partition):
    indices = torch.tensor(list(BalancedSampler(partition)))
    cells = partition.cells()
    sizes = cells[indices].bincount()[cells.unique()]
    assert sizes.max() - sizes.min() <= 1
    repeats = indices.bincount(minlength=len(partition))
    for cell in cells.unique():
        assert repeats[cells == cell].max() - repeats[cells == cell].min() <= 1


def test_balanced_sampler_order_depends_only_on_seed_and_epoch(partition):
    def get_order(seed, epoch):
        sampler = BalancedSampler(partition, seed)
        sampler.set_epoch(epoch)
        return list(sampler)

    assert get_order(1, 1) == get_order(1, 1)
    assert get_order(1, 2) != get_order(1, 1) != get_order(2, 1)


@pytest.mark.parametrize("world_size", [2, 3])
def test_distributed_batch_sampler_shards_single_process_batches(
    partition, monkeypatch, world_size
):
    sampler = DistributedBatchSampler(BalancedSampler(partition), 32)
    batches = list(sampler)
    assert len(batches) == len(sampler)
    assert max(map(len, batches)) <= min(32, min(map(len, batches)) + 1)
    shards = evaluate_on_all_ranks(monkeypatch, world_size, lambda: list(sampler))
    for batch, *batch_shards in zip(batches, *shards, strict=True):
        assert torch.cat(batch_shards).equal(batch)


def test_shuffled_sampler_shards_are_equal_in_size_and_disjoint(monkeypatch):
    first, second = evaluate_on_all_ranks(monkeypatch, 2, lambda: list(ShuffledSampler(11)))
    assert len(first) == len(second) == 5
    assert not set(first) & set(second)


@pytest.mark.parametrize(("size", "world_size"), [(7, 2), (8, 3), (9, 3)])
def test_evaluation_sampler_yields_every_sample_once(monkeypatch, size, world_size):
    shards = evaluate_on_all_ranks(monkeypatch, world_size, lambda: list(EvaluationSampler(size)))
    assert sorted(index for shard in shards for index in shard) == list(range(size))


@pytest.mark.parametrize("seed", range(6))
def test_repeated_sampler_counts_are_exact_to_one_sample(seed):
    torch.manual_seed(seed)
    repeats = torch.randint(5, (int(torch.randint(20, 200, ())),))
    indices = RepeatedSampler(repeats).get_epoch_indices()
    expected = repeats * len(indices) / repeats.sum()
    assert (indices.bincount(minlength=len(repeats)) - expected).abs().max() < 1


@pytest.mark.parametrize("seed", range(6))
def test_holdout_mask_counts_are_exact_to_one_sample(seed):
    torch.manual_seed(seed)
    groups = torch.randint(5, (int(torch.randint(20, 200, ())),))
    fraction = float(torch.rand(()))
    mask = create_holdout_mask(groups, fraction, torch.default_generator)
    assert (groups[mask].bincount(minlength=5) - fraction * groups.bincount()).abs().max() <= 1


@pytest.mark.parametrize("seed", range(6))
def test_truncated_sampler_yields_prefix_of_epoch(seed):
    torch.manual_seed(seed)
    length, limit = torch.randint(1, 100, (2,)).tolist()
    complete = ShuffledSampler(length, seed)
    truncated = TruncatedSampler(complete, limit)
    for sampler in (complete, truncated):
        sampler.set_epoch(seed)
    assert list(truncated) == list(complete)[:limit]
    assert len(truncated) == len(list(truncated))


@pytest.mark.parametrize("seed", range(5))
def test_repeated_sampler_matches_expected_counts_up_to_rounding(seed):
    repeats = torch.randint(seed + 2, (200,), generator=torch.Generator().manual_seed(seed))
    sampler = RepeatedSampler(repeats, seed)
    counts = sampler.get_epoch_indices().bincount(minlength=200)
    assert (counts - repeats * sampler.get_epoch_size() / repeats.sum()).abs().max() < 1
