"""A resumed run gives exactly the same results as an uninterrupted run."""

import json
from pathlib import Path

import pytest

from feedlight.errors import FeedlightError
from tests.support.helpers import (
    DISCOVERY_RULES,
    OBJECTIVES,
    assert_same_run,
    assert_same_weights,
    load_results,
)

pytestmark = pytest.mark.slow

DROPOUT = {"class_path": "torch.nn.Dropout", "init_args": {"p": 0.1}}
STOCHASTIC_OPTIONS = [
    "--model.augmentation=torch.nn.Dropout",
    "--config="
    + json.dumps({"discovery": {"reference": {"init_args": {"augmentation": DROPOUT}}}}),
    "--trainer.max_epochs=5",
]


def interrupt_run(run, stage, epoch, *options):
    """Interrupt `stage` during `epoch`, and return the checkpoint to resume from."""
    flag = f"--{stage}.callbacks"
    with pytest.raises(InterruptedError):
        run.fit(
            *options, f"{flag}+=tests.support.helpers.RaiseErrorCallback", f"{flag}.epoch={epoch}"
        )
    Path("resumed").touch()
    name = {"discovery": "discovery.ckpt", "trainer": "last.ckpt"}[stage]
    return max(Path("runs").glob("version_*")) / "checkpoints" / name


@pytest.mark.parametrize(
    ("stage", "epoch", "options"),
    [
        *[("trainer", 3, [f"--model={objective}"]) for objective in OBJECTIVES],
        ("trainer", 1, ["--model.penalty_warmup_steps=9"]),
        ("trainer", 2, ["--data.num_workers=2"]),
        ("trainer", 3, ["--trainer.check_val_every_n_epoch=2"]),
        ("trainer", 3, ["--trainer.val_check_interval=0.5"]),
        ("trainer", 2, ["--trainer.precision=bf16-mixed"]),
        ("trainer", 2, ["--trainer.accumulate_grad_batches=4"]),
        ("trainer", 2, ["--trainer.limit_train_batches=4"]),
        ("trainer", 2, ["--environments=given", "--baseline=true"]),
        *[("discovery", 2, [f"--discovery.partitioner={rule}"]) for rule in DISCOVERY_RULES],
        ("discovery", 1, []),
        ("discovery", 3, []),
        ("discovery", 3, ["--data.num_workers=2"]),
    ],
    ids=str,
)
def test_resume_from_checkpoint_matches_uninterrupted_run(run, stage, epoch, options):
    options = [*options, *STOCHASTIC_OPTIONS, "--seed_everything=5"]
    uninterrupted = run.fit(*options).run.output_directory
    path = interrupt_run(run, stage, epoch, *options)
    resumed = run("fit", "--ckpt_path", path).run.output_directory
    assert resumed != uninterrupted
    assert_same_run(resumed, uninterrupted)


@pytest.mark.parametrize("interval", [1, 2])
def test_resume_from_model_checkpoint_callback_matches_uninterrupted_run(run, interval):
    init_args = {"dirpath": "kept", "filename": "{epoch}", "save_top_k": -1}
    callback = json.dumps({"class_path": "ModelCheckpoint", "init_args": init_args})
    options = [f"--trainer.callbacks+={callback}", f"--trainer.check_val_every_n_epoch={interval}"]
    uninterrupted = run.fit(*options, *STOCHASTIC_OPTIONS).run.output_directory
    resumed = run("fit", "--ckpt_path", "kept/epoch=1.ckpt").run.output_directory
    assert_same_run(resumed, uninterrupted)


@pytest.mark.parametrize("name", ["discovery.ckpt", "last.ckpt"])
def test_resume_skips_completed_stage(run, name):
    uninterrupted = run.fit().run.output_directory
    resumed = run("fit", "--ckpt_path", uninterrupted / "checkpoints" / name).run.output_directory
    assert_same_weights(resumed, uninterrupted)
    for section in ("test", "partition", "selection"):
        assert load_results(resumed)[section] == load_results(uninterrupted)[section]


def test_resume_accepts_repeated_config(run):
    uninterrupted = run.fit("--seed_everything=4").run.output_directory
    path = interrupt_run(run, "trainer", 2, "--seed_everything=4")
    assert_same_run(run.fit("--ckpt_path", path).run.output_directory, uninterrupted)


@pytest.mark.parametrize(
    ("name", "option", "message"),
    [
        ("last.ckpt", "--seed_everything=1", "other train data"),
        ("last.ckpt", "--selection=accuracy", "cannot change its rule"),
        ("best.ckpt", "--seed_everything=0", "Resume from last.ckpt"),
        (
            "discovery.ckpt",
            "--environments=given",
            "is a discovery checkpoint. Expected --environments=discover",
        ),
    ],
)
def test_resume_rejects_incompatible_checkpoint_or_option(run, name, option, message):
    path = run.fit().run.output_directory / "checkpoints" / name
    with pytest.raises(FeedlightError, match=message):
        run("fit", "--ckpt_path", path, option)
