"""Tests that fail if Lightning changes an attribute that `lightning_compat` relies on."""

from unittest import mock

import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.demos.boring_classes import BoringModel, RandomDataset
from torch.utils.data import DataLoader, SequentialSampler

from feedlight.utilities.lightning_compat import (
    LightningCLIMixin,
    get_next_epoch,
    get_start_method,
    update_callback_metrics,
)
from tests.support.helpers import create_trainer

# LightningCLI calls deprecated jsonargparse methods.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:lightning.pytorch.cli")


class StockCLI(LightningCLI):
    """A CLI that parses its arguments and trains nothing."""

    def fit(self, **kwargs):
        pass


class PatchedCLI(LightningCLIMixin, StockCLI):
    pass


class ConfigurableModel(BoringModel):
    def __init__(self, width: int = 1):
        super().__init__()
        self.width = width


class EpochRecordingSampler(SequentialSampler):
    def __init__(self, dataset):
        super().__init__(dataset)
        self.epochs = []

    def set_epoch(self, epoch):
        self.epochs.append(epoch)


class EpochRecordingModel(BoringModel):
    """Records `get_next_epoch` and a new sampler for each training loader."""

    def __init__(self):
        super().__init__()
        self.next_epochs = []
        self.samplers = []

    def train_dataloader(self):
        dataset = RandomDataset(32, 2)
        self.next_epochs.append(get_next_epoch(self.trainer))
        self.samplers.append(EpochRecordingSampler(dataset))
        return DataLoader(dataset, sampler=self.samplers[-1])


def create_cli(cli_class, *args):
    with mock.patch("sys.argv", ["train.py", "fit", "--trainer.accelerator=cpu", *args]):
        return cli_class(ConfigurableModel, seed_everything_default=0)


def test_lightning_cli_calls_parse_ckpt_path_during_construction():
    # `patch.object` raises if the attribute does not exist.
    with mock.patch.object(LightningCLI, "_parse_ckpt_path") as parse_ckpt_path:
        create_cli(StockCLI)
    parse_ckpt_path.assert_called_once_with()


@pytest.mark.parametrize(("cli_class", "expected_width"), [(StockCLI, 5), (PatchedCLI, 1)])
def test_mixin_ignores_checkpoint_hyperparameters(cli_class, expected_width):
    torch.save({"hyper_parameters": {"width": 5}}, "model.ckpt")
    assert create_cli(cli_class, "--ckpt_path=model.ckpt").model.width == expected_width


def test_mixin_raises_if_parse_ckpt_path_is_absent(monkeypatch):
    monkeypatch.delattr(LightningCLI, "_parse_ckpt_path")
    with pytest.raises(RuntimeError, match="Expected LightningCLI to define `_parse_ckpt_path`"):
        create_cli(PatchedCLI)


def test_get_subcommand_parser_returns_parser_of_subcommand():
    cli = create_cli(PatchedCLI)
    assert isinstance(cli.get_subcommand_parser("fit"), LightningArgumentParser)
    assert "verbose" in cli.get_subcommand_parser("test").get_defaults()
    assert "verbose" not in cli.get_subcommand_parser("fit").get_defaults()


@pytest.mark.parametrize(
    ("strategy", "devices", "expected"),
    [("ddp", 2, "popen"), ("ddp_spawn", 2, "spawn"), ("auto", 1, None)],
)
def test_get_start_method_matches_strategy(strategy, devices, expected):
    assert get_start_method(create_trainer(strategy=strategy, devices=devices)) == expected


def test_get_next_epoch_matches_set_epoch():
    model = EpochRecordingModel()
    trainer = create_trainer(max_epochs=3, limit_val_batches=0, reload_dataloaders_every_n_epochs=1)
    trainer.fit(model)
    assert model.next_epochs == [sampler.epochs[0] for sampler in model.samplers] == [0, 1, 2]


def test_get_next_epoch_matches_set_epoch_after_resuming():
    def fit_model(max_epochs, ckpt_path=None):
        model = EpochRecordingModel()
        options = {"enable_checkpointing": True, "callbacks": [ModelCheckpoint(".", "last")]}
        trainer = create_trainer(max_epochs=max_epochs, limit_val_batches=0, **options)
        trainer.fit(model, ckpt_path=ckpt_path)
        return model

    fit_model(max_epochs=2)
    resumed = fit_model(max_epochs=4, ckpt_path="last.ckpt")
    assert resumed.next_epochs == [2]
    assert resumed.samplers[0].epochs == [2, 3]


def test_update_callback_metrics_reaches_early_stopping():
    class ScoreCallback(Callback):
        def on_train_epoch_end(self, trainer, pl_module):
            score = [3.0, 2.0, 2.5, 1.0, 0.0][trainer.current_epoch]
            update_callback_metrics(trainer, {"score": torch.tensor(score)})

    early_stopping = EarlyStopping("score", patience=1, check_on_train_epoch_end=True)
    callbacks = [ScoreCallback(), early_stopping]
    trainer = create_trainer(max_epochs=5, limit_val_batches=0, callbacks=callbacks)
    trainer.fit(EpochRecordingModel())
    assert (early_stopping.stopped_epoch, early_stopping.best_score) == (2, 2.0)
