"""The FEED callback in a project that uses none of feedlight's base classes."""

import re

import pytest
import torch
from lightning.pytorch import seed_everything
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader, Subset

from examples.own_project import Model, make_data
from feedlight.callbacks import FeedPartitionCallback
from feedlight.samplers import BalancedSampler
from tests.support.helpers import ROOT, create_trainer, run_python

EXAMPLE = ROOT / "examples/own_project.py"


def fit_reference(dataset, feed, num_workers=0, ckpt_path=None, callbacks=(), max_epochs=30):
    model = Model()
    loader = DataLoader(dataset, feed.batch_size, sampler=feed.sampler, num_workers=num_workers)
    options = {"callbacks": [feed, *callbacks], "enable_checkpointing": bool(callbacks)}
    create_trainer(max_epochs=max_epochs, **options).fit(model, loader, ckpt_path=ckpt_path)
    return model


@pytest.mark.slow
def test_example_detects_conflicting_rows_in_five_lines():
    assert EXAMPLE.read_text().count("# feedlight") == 5
    output = run_python(EXAMPLE).stdout
    match = re.search(r"(\d+) rows, and (\d+).*\n(\d+)", output)
    e2_size, detected_count, conflicting_count = map(int, match.groups())
    assert detected_count >= 0.99 * max(e2_size, conflicting_count) > 200


def test_callback_partitions_validation_set_and_supports_balanced_sampler():
    dataset, is_conflicting = make_data()
    train, val = Subset(dataset, range(2400)), Subset(dataset, range(2400, 3000))
    feed = FeedPartitionCallback(train, val_dataset=val)
    fit_reference(train, feed)
    assert (feed.val_partition.environments == is_conflicting[2400:]).float().mean() > 0.99
    indices = list(BalancedSampler(feed.partition))
    assert is_conflicting[indices].float().mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("num_workers", [0, 1])
def test_callback_resumes_exactly_from_model_checkpoint(num_workers):
    def create_dataset_and_callback():
        seed_everything(3)
        dataset, _ = make_data(600)
        return dataset, FeedPartitionCallback(dataset, tolerance=None)

    dataset, uninterrupted = create_dataset_and_callback()
    checkpoint = ModelCheckpoint("checkpoints", "{epoch}", save_top_k=-1)
    expected = fit_reference(
        dataset, uninterrupted, num_workers, callbacks=[checkpoint], max_epochs=5
    )
    dataset, resumed = create_dataset_and_callback()
    model = fit_reference(dataset, resumed, num_workers, "checkpoints/epoch=2.ckpt", max_epochs=5)
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=0, atol=0)
    assert resumed.partition.scores.equal(uninterrupted.partition.scores)


def test_callback_replaces_sampler_of_shuffled_loader():
    dataset, is_conflicting = make_data()
    feed = FeedPartitionCallback(dataset)
    create_trainer(max_epochs=30, callbacks=[feed]).fit(Model(), DataLoader(dataset, 256, True))
    assert (feed.partition.environments == is_conflicting).float().mean() > 0.99
