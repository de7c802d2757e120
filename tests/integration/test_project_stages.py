"""Both stages in a project with its own LightningModule, data module and batches."""

from pathlib import Path

import pandas as pd
import pytest
import torch
from lightning.pytorch import seed_everything
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.data import ChainDataset, DataLoader, SubsetRandomSampler, TensorDataset

from examples.own_project import Model, make_data
from feedlight import callbacks, losses
from feedlight.callbacks import EnvironmentCallback, FeedPartitionCallback
from feedlight.datamodules import Datasets
from feedlight.errors import FeedlightError
from feedlight.storage.partition_file import load_partition
from tests.support.helpers import create_trainer
from tests.support.project import ProjectDataModule, ProjectModel

MONITOR = "val/worst_cell_accuracy"


def discover(data, model=None, feed=None, **options):
    feed = feed or FeedPartitionCallback()
    trainer = create_trainer(**{"max_epochs": 15, "callbacks": [feed]} | options)
    trainer.fit(model or ProjectModel(), data)
    return feed


def assert_finds_conflicts(feed, data):
    for name in ("train", "val"):
        is_equal = feed.partitions[name].environments == data.find_conflicts(name)
        assert is_equal.float().mean() > 0.98


@pytest.mark.parametrize("wrap_logits", [dict, lambda logits: logits])
def test_discovery_reads_dict_batches_and_wrapped_logits(wrap_logits):
    data = ProjectDataModule()
    assert_finds_conflicts(discover(data, ProjectModel(wrap_logits=wrap_logits)), data)


@pytest.mark.parametrize("rule", ["EIIL", "ErrorSet", "GEORGE"])
def test_other_rules_read_dict_batches(rule):
    feed = discover(ProjectDataModule(), feed=getattr(callbacks, rule)(), max_epochs=2)
    assert not feed.partition.find_defects()
    assert len(feed.val_partition) == 301


@pytest.mark.parametrize(
    ("loss_name", "num_classes"),
    [("LogitAdjustmentLoss", 3), ("VRExLoss", 2), ("IRMLoss", 2), ("GroupDROLoss", 2)],
)
def test_second_stage_removes_shortcut_and_stock_callbacks_monitor_it(loss_name, num_classes):
    data = ProjectDataModule(num_classes)
    feed = discover(data, ProjectModel(num_classes=num_classes))
    checkpoint = ModelCheckpoint("checkpoints", monitor=MONITOR, mode="max")
    stages = [EnvironmentCallback(feed), checkpoint, EarlyStopping(MONITOR, mode="max")]
    trainer = create_trainer(max_epochs=15, callbacks=stages, enable_checkpointing=True)
    trainer.fit(ProjectModel(getattr(losses, loss_name)(), num_classes), data)

    options = {"criterion": getattr(losses, loss_name)(), "num_classes": num_classes}
    model = ProjectModel.load_from_checkpoint(checkpoint.best_model_path, **options)
    val, test = data.splits["val"], data.splits["test"]
    is_correct = pd.Series(model.layer(val.inputs).argmax(1) == val.labels)
    expected = is_correct.groupby(feed.val_partition.cells().numpy()).mean().min()
    assert float(checkpoint.best_model_score) == pytest.approx(expected)
    assert (model.layer(test.inputs).argmax(1) == test.labels).float().mean() > 0.55


def test_environment_callback_balances_batches_of_unchanged_module():
    class CountingModel(Model):
        def on_train_batch_start(self, batch, batch_idx):
            inputs, labels = batch
            conflicts.append((inputs[:, 0] > 0) != labels)

    (dataset, _), conflicts = make_data(600), []
    loader = DataLoader(dataset, 50, shuffle=True)
    environments = EnvironmentCallback(discover(loader, Model()).partition)
    create_trainer(max_epochs=1, callbacks=[environments]).fit(CountingModel(), loader)
    assert float(torch.cat(conflicts).float().mean()) == pytest.approx(0.5, abs=0.05)


def test_scoring_uses_transfer_hooks_in_evaluation_state():
    class ShiftedData(ProjectDataModule):
        def create_samples(self, name):
            return [s | {"features": s["features"] + 50} for s in super().create_samples(name)]

        def on_before_batch_transfer(self, batch, dataloader_idx):
            return batch | {"features": batch["features"] - 20}

        def on_after_batch_transfer(self, batch, dataloader_idx):
            if "environment" not in batch:
                states.add((self.trainer.training, self.trainer.lightning_module.training))
            return batch | {"features": batch["features"] - 30}

    data, states = ShiftedData(), set()
    assert_finds_conflicts(discover(data), data)
    assert states == {(False, False)}


def test_unknown_batch_format_needs_functions_that_errors_name():
    class RenamedData(ProjectDataModule):
        def create_samples(self, name):
            samples = super().create_samples(name)
            return [{"x": s["features"], "id": 0, "class": s["labels"]} for s in samples]

    class RenamedModel(ProjectModel):
        def training_step(self, batch, batch_idx):
            return self.criterion(self.layer(batch["x"]), batch["class"], batch["environment"])

    data, options = RenamedData(), {}
    for name, function in {
        "get_labels": lambda batch: batch["class"],
        "compute_logits": lambda module, batch: module.layer(batch["x"]),
    }.items():
        with pytest.raises(FeedlightError, match=f"Pass `{name}=lambda"):
            discover(data, RenamedModel(), FeedPartitionCallback(**options))
        options[name] = function
    assert_finds_conflicts(discover(data, RenamedModel(), FeedPartitionCallback(**options)), data)


def test_discovery_uses_only_samples_of_subset_sampler():
    dataset, is_conflicting = make_data(900)
    loader = DataLoader(dataset, 50, sampler=SubsetRandomSampler(range(300, 900)))
    feed = discover(loader, Model())
    assert (feed.partition.environments == is_conflicting[300:]).float().mean() > 0.98


@pytest.mark.parametrize(
    ("create_loader", "message"),
    [
        (lambda dataset: DataLoader(dataset, 10, sampler=range(50)), "torch's samplers"),
        (lambda dataset: DataLoader(dataset, batch_sampler=[[0, 1]]), "batch_sampler"),
        (lambda dataset: DataLoader(ChainDataset([]), 10), "map-style"),
        (lambda dataset: {"a": DataLoader(dataset, 10)}, "one DataLoader"),
    ],
)
def test_discovery_rejects_loader_whose_samples_are_unknown(create_loader, message):
    with pytest.raises(FeedlightError, match=message):
        discover(create_loader(make_data(100)[0]), Model())


def test_second_stage_rejects_reordered_samples():
    dataset, _ = make_data(600)
    feed = discover(DataLoader(dataset, 50), Model())
    reordered = TensorDataset(*(tensor.flip(0) for tensor in dataset.tensors))
    trainer = create_trainer(max_epochs=1, callbacks=[EnvironmentCallback(feed)])
    with pytest.raises(FeedlightError, match="same samples in the same order"):
        trainer.fit(Model(), DataLoader(reordered, 50))


def test_saved_partition_serves_project_and_fit():
    data = ProjectDataModule(num_classes=3)
    feed = discover(data, ProjectModel(num_classes=3))
    feed.save_partition("out/partition.csv")
    weights = []
    for source in (feed, "out/partition.csv"):
        seed_everything(0)
        model = ProjectModel(num_classes=3)
        create_trainer(max_epochs=1, callbacks=[EnvironmentCallback(source)]).fit(model, data)
        weights.append(model.state_dict())
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    datasets = Datasets(*map(data.create_samples, ("train", "val", "test")))
    load_partition(datasets, "out/partition.csv")
    assert datasets.splits["val"].partition.environments.equal(feed.val_partition.environments)


def test_discovery_resumes_exactly():
    def run_discovery(ckpt_path):
        seed_everything(1)
        feed, model = FeedPartitionCallback(tolerance=None), ProjectModel()
        checkpoint = ModelCheckpoint(
            "checkpoints", "{epoch}", save_top_k=-1, save_on_train_epoch_end=True
        )
        options = {"callbacks": [feed, checkpoint], "enable_checkpointing": True}
        create_trainer(max_epochs=6, **options).fit(model, ProjectDataModule(), ckpt_path=ckpt_path)
        return feed.partition.scores

    assert run_discovery(None).equal(run_discovery("checkpoints/epoch=3.ckpt"))


def test_discovery_converges_despite_augmentation_and_logs_to_any_logger():
    class NoisyImages(TensorDataset):
        def __getitem__(self, index):
            inputs, label = super().__getitem__(index)
            return (inputs + torch.randn(10)).view(1, 2, 5), label

    model, loggers = Model(), [CSVLogger("csv"), TensorBoardLogger("tensorboard")]
    model.layers.insert(0, nn.Flatten())
    feed = FeedPartitionCallback(tolerance=0.005)
    loader = DataLoader(NoisyImages(*make_data(1200)[0].tensors), 100)
    assert discover(loader, model, feed, logger=loggers, max_epochs=30).has_converged
    sizes = pd.read_csv(Path(loggers[0].log_dir, "metrics.csv"))["partition/size_e2"].dropna()
    assert sizes.iloc[-1] == len(feed.partition.get_indices(1))
    assert Path(loggers[0].log_dir, "samples/e2.png").is_file()
    tags = EventAccumulator(loggers[1].log_dir).Reload().Tags()
    assert tags["images"] == ["samples/e1", "samples/e2"]


@pytest.mark.slow
def test_both_stages_support_persistent_workers_and_compilation():
    data = ProjectDataModule(num_workers=1, persistent_workers=True, multiprocessing_context="fork")
    feed = discover(data, torch.compile(ProjectModel(), backend="eager"))
    assert_finds_conflicts(feed, data)
    trainer = create_trainer(max_epochs=6, callbacks=[EnvironmentCallback(feed)])
    trainer.fit(torch.compile(ProjectModel(), backend="eager"), data)
    assert trainer.callback_metrics[MONITOR] > 0.5


def test_fast_dev_run_passes_through_both_stages():
    data = ProjectDataModule()
    stages = [EnvironmentCallback(discover(data, fast_dev_run=True))]
    (trainer := create_trainer(fast_dev_run=True, callbacks=stages)).fit(ProjectModel(), data)
    assert MONITOR in trainer.callback_metrics
