"""A run's output directory, checkpoints and Trainer options."""

import pytest
import torch

from feedlight.errors import FeedlightError
from feedlight.modules import VREx
from feedlight.training.run import Run
from tests.support.helpers import (
    assert_same_weights,
    load_checkpoint,
)


def test_saved_config_reproduces_run_in_new_directory(run):
    first_directory = run.fit("--seed_everything=true", "--environments=given").run.output_directory
    original_files = {
        path: path.read_bytes() for path in first_directory.rglob("*") if path.is_file()
    }
    second_directory = run("fit", "--config", first_directory / "config.yaml").run.output_directory
    assert second_directory != first_directory
    assert original_files == {
        path: path.read_bytes() for path in first_directory.rglob("*") if path.is_file()
    }
    assert_same_weights(first_directory, second_directory)


def test_checkpoints_load_with_weights_only_and_as_lightning_modules(run):
    cli = run.fit()
    for name in ("discovery.ckpt", "last.ckpt", "best.ckpt"):
        assert load_checkpoint(cli.run.output_directory, name)["feedlight"]["format_version"] == 3
    model = VREx.load_from_checkpoint(cli.run.output_directory / "checkpoints/best.ckpt", "cpu")
    inputs = torch.randn(5, 4)
    assert model(inputs).equal(cli.model(inputs))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*barebones")
@pytest.mark.parametrize(
    "flag",
    [
        "barebones=true",
        "overfit_batches=2",
        "default_root_dir=null",
        "enable_checkpointing=false",
        "logger=false",
        "max_steps=14",
        "num_sanity_val_steps=2",
    ],
)
def test_trainer_flags_do_not_affect_discovery(run, flag):
    results = run.fit(f"--trainer.{flag}").results
    assert results["partition"] == run.fit().results["partition"]
    assert results["selection"]["rule"] == "worst_cell"


@pytest.mark.parametrize("options", [{"accelerator": "cpu"}, {"devices": 1}], ids=str)
def test_run_ignores_slurm_variables_on_single_device(options, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    monkeypatch.setenv("SLURM_PROCID", "2")
    trainer = Run(options, {}).create_trainer("training")
    assert (trainer.world_size, trainer.is_global_zero) == (1, True)


def test_run_rejects_url_as_root_directory(tmp_path):
    with pytest.raises(FeedlightError, match=r"default_root_dir, got the URL memory://bucket"):
        Run({"default_root_dir": "memory://bucket/runs"}, {})
    assert not list(tmp_path.iterdir())
