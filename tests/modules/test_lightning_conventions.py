"""What Lightning users expect of a module: checkpoints, optimizers, finders and loggers."""

import json
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data
from torch import nn
from torch.optim.lr_scheduler import OneCycleLR, StepLR

from feedlight.errors import FeedlightError
from feedlight.modules import ERM, Reference, VREx
from feedlight.networks import MLP
from tests.support.custom_data import make_patient_table
from tests.support.helpers import SyntheticDataModule, create_trainer, load_events


class FixedRateERM(ERM):
    def __init__(self, width=4, **kwargs):
        super().__init__(network=MLP([width]), lr=0.02, **kwargs)


def fit_and_save(model):
    trainer = create_trainer(max_epochs=1)
    trainer.fit(model, SyntheticDataModule())
    trainer.save_checkpoint("model.ckpt")
    return "model.ckpt"


def test_load_from_checkpoint_restores_arguments_of_both_stages(run):
    network = ["--model.network=feedlight.networks.MLP", "--model.network.hidden=[7]"]
    cli = run.fit(*network, "--model.penalty_weight=3")
    directory = cli.run.output_directory / "checkpoints"
    model = VREx.load_from_checkpoint(directory / "best.ckpt", weight_decay=0.5)
    assert (model.lr, model.hparams.penalty_weight, model.weight_decay) == (0.01, 3, 0.5)
    torch.testing.assert_close(model.state_dict(), cli.model.state_dict())
    assert Reference.load_from_checkpoint(directory / "discovery.ckpt").lr == 0.003


def test_load_from_checkpoint_restores_module_from_python():
    optimizer = partial(torch.optim.SGD, lr=0.3)
    with Path(fit_and_save(FixedRateERM(9, optimizer=optimizer))).open("rb") as file:
        model = FixedRateERM.load_from_checkpoint(file)
    assert model.network.hidden == [9]
    assert model.optimizer(model.parameters()).defaults["lr"] == 0.3


def test_load_from_checkpoint_asks_for_network_without_config():
    path = fit_and_save(ERM(nn.Linear(4, 2), lr=0.5))
    with pytest.raises(FeedlightError, match="Pass `network=`"):
        ERM.load_from_checkpoint(path)
    assert ERM.load_from_checkpoint(path, network=nn.Linear(4, 2)).lr == 0.5


def test_load_from_checkpoint_runs_no_untrusted_code():
    checkpoint = torch.load(path := fit_and_save(ERM()), weights_only=True)
    network = {"class_path": "os.mkdir", "init_args": {"path": "executed"}}
    checkpoint["feedlight"]["model"]["init_args"]["network"] = network
    torch.save(checkpoint, path)
    with pytest.raises(FeedlightError, match="untrusted code"):
        ERM.load_from_checkpoint(path)
    assert not Path("executed").exists()


@pytest.mark.parametrize(
    ("schedule", "interval", "expected_step_count"),
    [
        (partial(OneCycleLR, max_lr=0.1), "auto", 12),
        (partial(StepLR, step_size=1), "auto", 2),
        (partial(StepLR, step_size=1), "step", 12),
    ],
)
def test_scheduler_steps_at_its_interval(schedule, interval, expected_step_count):
    trainer, model = (
        create_trainer(max_epochs=2),
        ERM(schedule=schedule, schedule_interval=interval),
    )
    trainer.fit(model, SyntheticDataModule(batch_size=100))
    assert trainer.lr_scheduler_configs[0].scheduler.last_epoch == expected_step_count


@pytest.mark.parametrize(
    "names", [("optimizer", "lr_scheduler"), ("model.optimizer", "model.schedule")]
)
def test_command_line_sets_optimizer_and_per_step_scheduler(run, names):
    optimizer = {"class_path": "torch.optim.RMSprop", "init_args": {"alpha": 0.8}}
    scheduler = {"class_path": "torch.optim.lr_scheduler.OneCycleLR"}
    scheduler["init_args"] = {"max_lr": 0.01, "total_steps": 18}
    options = (f"--{n}={json.dumps(c)}" for n, c in zip(names, (optimizer, scheduler), strict=True))
    cli = run.fit("--environments=given", *options)
    assert cli.model.trainer.lr_scheduler_configs[0].scheduler.last_epoch == 18
    path = cli.run.output_directory / "checkpoints/best.ckpt"
    model = VREx.load_from_checkpoint(path)
    assert model.optimizer(model.parameters()).defaults["alpha"] == 0.8
    assert run("test", "--ckpt_path", path).results["test"] == cli.results["test"]


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["LogitAdjustment", "GroupDRO"])
@pytest.mark.parametrize("finder", ["LearningRateFinder", "BatchSizeFinder"])
def test_finder_result_is_used_by_complete_schedule(run, objective, finder, monkeypatch):
    rates = []
    monkeypatch.setattr(
        LambdaCallback,
        "on_train_batch_start",
        lambda _, trainer, *args: rates.append(trainer.optimizers[0].param_groups[0]["lr"]),
    )
    limit = "num_training_steps=30" if finder == "LearningRateFinder" else "max_trials=4"
    callbacks = [f"--trainer.callbacks+={finder}", f"--trainer.callbacks.{limit}"]
    cli = run.fit(f"--model={objective}", *callbacks)
    model, data = cli.model, cli.datamodule
    assert (model.lr, data.batch_size) != (0.01, 100)
    assert len(rates) == model.trainer.global_step == 3 * model.trainer.num_training_batches
    assert max(rates) == pytest.approx(model.lr)
    assert 0 < rates[-1] < 0.05 * model.lr
    best_path = cli.run.output_directory / "checkpoints/best.ckpt"
    assert type(model).load_from_checkpoint(best_path).lr == model.lr


def test_user_logger_receives_every_stage(run):
    run.fit("--trainer.logger=CSVLogger", "--trainer.logger.save_dir=csv", "--baseline=true")
    metrics = pd.read_csv("csv/lightning_logs/version_0/metrics.csv")
    assert {"discovery/partition/size_e2", "val/accuracy", "erm/test/accuracy"} <= set(metrics)
    assert "penalty_weight" in Path("csv/lightning_logs/version_0/hparams.yaml").read_text()


def test_tensorboard_shows_class_names_and_hyperparameters(run):
    make_patient_table().to_csv("data.csv", index=False)
    options = ["--data=Table", "--data.path=data.csv", "--data.attribute=site", "--model=ERM"]
    cli = run("fit", *options, "--model.lr=0.02", "--environments=none", "--trainer.max_epochs=1")
    events = load_events(cli.run.output_directory, "training")
    assert "test_groups/y0_a0_benign_Oslo" in events.Tags()["scalars"]
    assert "test_groups/y0_a0" in cli.model.trainer.callback_metrics
    content = events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    assert parse_session_start_info_plugin_data(content).hparams["model/lr"].number_value == 0.02
    accuracy = events.Scalars("final/test_accuracy")[-1].value
    assert accuracy == pytest.approx(cli.results["test"]["accuracy"])
