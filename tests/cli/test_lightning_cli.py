"""Parsing and error reporting of `FeedlightCLI`."""

import json
from pathlib import Path

import pytest
import torch

from feedlight.errors import FeedlightError
from tests.support.helpers import (
    BASE_CONFIG,
    load_checkpoint,
    read_csv_rows,
)


def test_print_config_outputs_runnable_config(run, capsys, tmp_path):
    with pytest.raises(SystemExit):
        run.fit("--model.lr=0.02", "--print_config")
    assert not (tmp_path / "runs").exists()
    Path("printed.yaml").write_text(capsys.readouterr().out)
    assert run("fit", "--config", "printed.yaml").model.lr == 0.02


@pytest.mark.parametrize(
    ("args", "expected"), [(["--help"], "predict"), (["fit", "--help"], "--discovery.max_epochs")]
)
def test_help_lists_subcommands_and_options(run, capsys, args, expected):
    with pytest.raises(SystemExit):
        run(*args)
    assert expected in capsys.readouterr().out


def test_fit_accepts_lightning_callbacks_loggers_and_optimizers(run):
    trainer = {
        "max_epochs": 50,
        "logger": {"class_path": "CSVLogger", "init_args": {"save_dir": "csv"}},
        "callbacks": [
            {"class_path": "EarlyStopping", "init_args": {"monitor": "val/accuracy"}},
            {"class_path": "ModelCheckpoint", "init_args": {"dirpath": "saved", "filename": "one"}},
        ],
    }
    optimizer_args = ["--optimizer=SGD", "--optimizer.lr=0.01", "--lr_scheduler=ExponentialLR"]
    cli = run.fit(
        "--config", json.dumps({"trainer": trainer}), *optimizer_args, "--lr_scheduler.gamma=.5"
    )
    epoch_count = cli.model.trainer.current_epoch
    assert epoch_count < 50
    checkpoint = load_checkpoint(cli.run.output_directory, "last.ckpt")
    (group,) = checkpoint["optimizer_states"][0]["param_groups"]
    assert group["lr"] == pytest.approx(0.01 * 0.5**epoch_count)
    assert "val/accuracy" in read_csv_rows("csv/lightning_logs/version_0/metrics.csv")[0]
    assert run("test", "--ckpt_path", "saved/one.ckpt").results["test"]["groups"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (
            ["fit", "--config", "configs/nothing.yaml"],
            "Config file not found: configs/nothing.yaml",
        ),
        (["test", "--ckpt_path", "nothing.ckpt"], "Checkpoint file not found: nothing.ckpt"),
        (["test", "--ckpt_path", "text.ckpt"], "text.ckpt is corrupt"),
        (["test", "--ckpt_path", "foreign.ckpt"], "not written by feedlight"),
        (["test", "--ckpt_path", "newer.ckpt"], "format version 99"),
        (["test", "--config", "configs/quickstart.yaml"], "requires --ckpt_path"),
        (
            ["fit", "-c", json.dumps(BASE_CONFIG), "--trainer.default_root_dir=text.ckpt"],
            "Cannot write",
        ),
        (
            [
                "fit",
                "-c",
                json.dumps(BASE_CONFIG),
                "--data.attribute=hidden",
                "--selection=worst_true_group",
            ],
            "requires the true attribute",
        ),
    ],
)
def test_cli_error_names_invalid_input(run, args, message):
    Path("text.ckpt").write_text("<html>Not found</html>")
    torch.save({"state_dict": {}}, "foreign.ckpt")
    torch.save({"feedlight": {"format_version": 99}}, "newer.ckpt")
    with pytest.raises(FeedlightError, match=message):
        run(*args)
