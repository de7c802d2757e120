"""FEED discovery: the algorithm, its defaults and its failure modes."""

import copy

import pytest
import torch
from torch import nn

from feedlight.callbacks import FeedPartitionCallback
from feedlight.callbacks.discovery import base
from feedlight.datamodules import ColoredDigits
from feedlight.errors import FeedlightError, PartitionError
from feedlight.metrics import sufficiency_gap
from feedlight.modules import Reference
from tests.support.helpers import SyntheticDataModule, create_trainer

PUBLISHED_OPTIONS = {
    "rule": "above_half",
    "warmup_epochs": 0,
    "balance_classes": False,
    "batch_size": 10**6,
    "tolerance": None,
}


def run_discovery(data, reference=None, max_epochs=30, **options):
    feed = FeedPartitionCallback(**options)
    trainer = create_trainer(max_epochs=max_epochs, limit_val_batches=0, callbacks=[feed])
    trainer.fit(reference or Reference(), data)
    return feed


def create_constant_reference():
    network = nn.Linear(4, 2)
    network.weight.data.zero_()
    network.bias.data = torch.tensor([50.0, 0.0])
    return Reference(network=network)


@pytest.mark.parametrize(("q", "warmup"), [(0.7, 0), (0.3, 2), (0, 0)])
def test_feed_matches_manual_implementation_of_algorithm_1(q, warmup):
    data = SyntheticDataModule()
    data.setup()
    x, y = data.splits["train"].inputs, data.splits["train"].labels
    network = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2))
    feed_network = copy.deepcopy(network)

    in_e1 = FeedPartitionCallback(list(zip(x, y, strict=True))).partition.environments == 0
    assert 0.4 < in_e1.float().mean() < 0.6
    optimizer = torch.optim.Adam(network.parameters(), 0.1)
    for epoch in range(6):
        p = network(x).softmax(1)[range(len(y)), y][in_e1]
        optimizer.zero_grad()
        ((1 - p**q) / q if q else -p.log()).mean().backward()
        optimizer.step()
        if epoch >= warmup:
            m = network(x).softmax(1)[range(len(y)), y]
            in_e1 = -m.log() < -(1 - m).log()

    options = PUBLISHED_OPTIONS | {"warmup_epochs": warmup}
    feed = run_discovery(data, Reference(q, lr=0.1, network=feed_network), 6, **options)
    assert (feed.partition.environments == 0).equal(in_e1)
    torch.testing.assert_close(feed_network.state_dict(), network.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "create_data",
    [
        pytest.param(lambda seed: SyntheticDataModule(3000, seed=seed), id="default"),
        pytest.param(
            lambda seed: SyntheticDataModule(3000, first_class_fraction=0.84, seed=seed),
            id="imbalance",
        ),
        pytest.param(
            lambda seed: SyntheticDataModule(3000, num_classes=10, seed=seed), id="ten_classes"
        ),
        pytest.param(lambda seed: ColoredDigits(tint=0.6, seed=seed), id="low_contrast"),
    ],
)
def test_feed_defaults_detect_shortcut_and_converge(create_data, seed):
    data = create_data(seed)
    feed = run_discovery(data)
    assert feed.has_converged
    assert feed.epochs < 30
    for split in data.partitioned_splits.values():
        assert sufficiency_gap(split.labels, split.attributes, split.partition.environments) > 0.95


def test_feed_limits_default_step_count_on_large_dataset(monkeypatch):
    monkeypatch.setattr(base, "MAX_DEFAULT_BATCH_SIZE", 20)
    for batch_size, expected_step_counts in [(None, range(14, 17)), (20, range(100, 151))]:
        data = SyntheticDataModule(3000)
        feed = run_discovery(data, batch_size=batch_size)
        assert len(feed.create_batch_sampler(data.batch_size)) in expected_step_counts


def test_feed_warmup_step_count_does_not_grow_with_dataset():
    for size in (65_536, 500_000):
        feed = FeedPartitionCallback(range(size), labels=torch.arange(size) % 2)
        assert len(feed.sampler) == pytest.approx(65_536 / 2, rel=0.02)


class ScriptedFeed(FeedPartitionCallback):
    """Assigns one range of indices to e2 per epoch."""

    def __init__(self, e2_ranges):
        super().__init__(warmup_epochs=0)
        self.e2_ranges = e2_ranges

    def assign(self, outputs, labels):
        environments = torch.zeros_like(labels)
        environments[slice(*self.e2_ranges[self.epochs - 1])] = 1
        return environments


def fit_scripted_feed(e2_ranges, max_epochs=30, ckpt_path=None):
    feed, data = ScriptedFeed(e2_ranges), SyntheticDataModule(4000)
    trainer = create_trainer(max_epochs=max_epochs, limit_val_batches=0, callbacks=[feed])
    trainer.fit(Reference(network=nn.Linear(4, 2)), data, ckpt_path=ckpt_path, weights_only=True)
    trainer.save_checkpoint("discovery.ckpt", weights_only=False)
    return feed, data


@pytest.mark.filterwarnings("ignore:.*has not converged")
@pytest.mark.parametrize("interrupted_epoch", [None, 4, 5])
def test_feed_restores_partition_from_before_drift(interrupted_epoch):
    e2_ranges = [(0, size) for size in (280, 265, 255, 243, 230, 215, 215)]
    ckpt_path = interrupted_epoch and "discovery.ckpt"
    with pytest.warns(UserWarning, match="after 3 of 5 epochs was restored"):
        if interrupted_epoch:
            fit_scripted_feed(e2_ranges, interrupted_epoch)
        _, data = fit_scripted_feed(e2_ranges, ckpt_path=ckpt_path)
    assert (data.provenance["settled"], data.provenance["restored_epoch"]) == (False, 3)
    for split in data.partitioned_splits.values():
        assert split.partition.environments.sum() == 255


@pytest.mark.parametrize(
    "e2_ranges",
    [
        pytest.param([(0, size) for size in (280, 261, 243, 228, 220, 220)], id="falling_changes"),
        pytest.param([(0, size) for size in (280, 250, 215, 170, 170)], id="never_stable"),
        pytest.param([(0, 200), (0, 190), (30, 205), (60, 220), (60, 220)], id="both_directions"),
    ],
)
def test_feed_converges_if_e2_shrinks_without_drift(e2_ranges):
    feed, _ = fit_scripted_feed(e2_ranges)
    assert (feed.has_converged, feed.epochs) == (True, len(e2_ranges))


def test_feed_published_options_raise_collapse_error_with_ten_classes():
    with pytest.raises(PartitionError, match=r"e1 is empty.*balance_classes"):
        run_discovery(SyntheticDataModule(num_classes=10), **PUBLISHED_OPTIONS)


def test_feed_rejects_single_class_environments():
    with pytest.raises(PartitionError, match="e1 holds only class 0 and e2 holds only class 1"):
        run_discovery(SyntheticDataModule(), create_constant_reference(), max_epochs=4)


def test_feed_rejects_empty_e2():
    data = ColoredDigits(train_conflict=[0.0])
    with pytest.raises(PartitionError, match=r"e2 is empty.*fits every sample"):
        run_discovery(data, max_epochs=5)


def test_feed_warns_if_partition_has_not_converged():
    data = SyntheticDataModule()
    with pytest.warns(UserWarning, match="has not converged"):
        run_discovery(data, max_epochs=3)
    assert data.provenance["settled"] is False


def test_feed_rejects_max_epochs_within_warmup():
    with pytest.raises(FeedlightError, match=r"`max_epochs` > `warmup_epochs` \(2\), got 2"):
        run_discovery(SyntheticDataModule(), max_epochs=2)


def test_feed_rejects_nan_inputs():
    data = SyntheticDataModule()
    data.setup()
    data.splits["val"].inputs[3] = torch.nan
    with pytest.raises(FeedlightError, match="NaN in the inputs"):
        run_discovery(data)


def test_feed_trains_reference_on_e1_only():
    batch_environments = []

    class RecordingReference(Reference):
        def training_step(self, batch, batch_idx):
            batch_environments.append(self.partition.environments[batch.sample_index])
            return super().training_step(batch, batch_idx)

    run_discovery(SyntheticDataModule(), RecordingReference())
    assert len(batch_environments) > 20
    assert not torch.cat(batch_environments).any()


def test_feed_rules_differ_only_for_more_than_two_classes():
    correct, above_half = FeedPartitionCallback(), FeedPartitionCallback(rule="above_half")
    logits, labels = torch.randn(500, 2), torch.randint(2, (500,))
    assert correct.assign(logits, labels).equal(above_half.assign(logits, labels))
    low_confidence = torch.tensor([[0.4, 0.3, 0.3]]).log(), torch.tensor([0])
    assert (correct.assign(*low_confidence).item(), above_half.assign(*low_confidence).item()) == (
        0,
        1,
    )


def test_samplewise_rule_matches_override_that_receives_complete_split():
    class UnmarkedFeed(FeedPartitionCallback):
        def assign(self, outputs, labels):
            row_counts.add(len(outputs))
            return super().assign(outputs, labels)

    row_counts, states = set(), []
    for feed in (FeedPartitionCallback(), UnmarkedFeed()):
        data = SyntheticDataModule(num_classes=3, evaluation_batch_size=70)
        create_trainer(max_epochs=5, limit_val_batches=0, callbacks=[feed]).fit(Reference(), data)
        states.append(feed.partition.state_dict())
    assert row_counts == {600, 301}
    torch.testing.assert_close(*states)


def test_e2_threshold_moves_ambiguous_samples_to_e1_after_discovery():
    plain = run_discovery(SyntheticDataModule())
    threshold = float(plain.partition.scores[plain.partition.get_indices(1)].median())
    trimmed = run_discovery(SyntheticDataModule(), e2_threshold=threshold)
    for name, partition in trimmed.partitions.items():
        assert partition.scores.equal(plain.partitions[name].scores)
        assert partition.environments.bool().equal(partition.scores < threshold)
        assert 0 < partition.environments.sum() < plain.partitions[name].environments.sum()
