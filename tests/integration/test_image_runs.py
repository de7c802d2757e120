"""End-to-end runs on image files, with frozen features and with fine-tuning."""

import json

import pytest
import torch
from lightning.pytorch import Callback

from feedlight.backbones.loading import load_backbone
from tests.support.helpers import (
    OBJECTIVES,
    ROOT,
    assert_same_weights,
    load_checkpoint,
    load_events,
    load_results,
    run_python,
)
from tests.support.image_data import SPLIT_SIZES, write_backbone

pytestmark = pytest.mark.slow


def build_frozen_args(backbone):
    config = {
        "data": {"class_path": "Waterbirds", "init_args": {"backbone": backbone, "batch_size": 40}},
        "model": {"class_path": "LogitAdjustment"},
        "trainer": {"max_epochs": 2, "accelerator": "cpu", "enable_progress_bar": False},
    }
    return ["fit", "--config", json.dumps(config)]


def build_fine_tuning_args(backbone):
    return [
        *build_frozen_args(backbone),
        "--model.network=feedlight.backbones.Pretrained",
        f"--model.network.name={backbone}",
        "--model.network.image_size=24",
        "--model.augmentation=feedlight.augmentation.RandomCrop",
    ]


def test_fit_discovers_background_and_reports_weighted_accuracy(run, waterbirds, backbone, capsys):
    cli = run(*build_frozen_args(backbone), "--baseline=true")
    results = cli.results
    assert results["partition"]["sufficiency_gap"] == 1
    assert results["true_labels_used"] == {"training": [], "selection": []}
    sizes = {
        (group["label"], group["attribute"]): sum(group["sizes"])
        for group in results["partition"]["groups"]
    }
    for section in (results["test"], results["erm"]):
        correct_count = sum(
            group["accuracy"] * sizes[group["label"], group["attribute"]]
            for group in section["groups"]
        )
        assert section["weighted_accuracy"] == pytest.approx(correct_count / SPLIT_SIZES[0])
    assert results["erm"]["weighted_accuracy"] > results["erm"]["accuracy"] + 0.1
    assert "weighted by training frequency" in capsys.readouterr().out
    image_tags = load_events(cli.run.output_directory, "discovery").Tags()["images"]
    assert image_tags == ["samples/e1", "samples/e2"]


def test_fit_logs_images_of_conflicting_samples_in_e1(run, waterbirds, backbone):
    cli = run(*build_frozen_args(backbone), "--environments=random")
    events = load_events(cli.run.output_directory, "training")
    assert events.Images("samples/conflicting_in_e1")[0].height > 2 * 112


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_fit_supports_every_objective(run, waterbirds, backbone, objective):
    build_args = build_frozen_args if objective == "Erasure" else build_fine_tuning_args
    options = [f"--model={objective}", "--environments=true_groups", "--trainer.max_epochs=1"]
    results = run(*build_args(backbone), *options).results
    assert sum(group["size"] for group in results["test"]["groups"]) == SPLIT_SIZES[2]


def test_reference_backbone_applies_to_discovery_only(run, waterbirds, backbone, tmp_path):
    other_backbone = write_backbone(tmp_path / "other", seed=1, input_size=(3, 16, 16))
    args = build_frozen_args(backbone)
    two_backbones = run(*args, f"--data.reference_backbone={other_backbone}").run.output_directory
    one_backbone = run(*build_frozen_args(other_backbone)).run.output_directory
    assert_same_weights(two_backbones, one_backbone, "discovery.ckpt")
    reused = run(*args, f"--partition={one_backbone / 'partition.csv'}").run.output_directory
    assert_same_weights(two_backbones, reused)


def test_fine_tuning_updates_backbone_and_evaluates_without_augmentation(run, waterbirds, backbone):
    cli = run(*build_fine_tuning_args(backbone), "--selection=last")
    checkpoint = load_checkpoint(cli.run.output_directory)
    assert checkpoint["feedlight"]["data_shape"]["input_shape"] == [3, 24, 24]
    pretrained = load_backbone(backbone, 24).module.state_dict()
    for name in ("conv1.0.weight", "bn1.running_mean"):
        assert not checkpoint["state_dict"][f"network.layers.1.{name}"].allclose(pretrained[name])
    retest_cli = run("test", "--ckpt_path", cli.run.output_directory / "checkpoints/best.ckpt")
    assert retest_cli.results["test"] == cli.results["test"]


def test_fine_tuning_is_never_worse_than_frozen_head(run, waterbirds, backbone, capsys):
    options = ["--data.image_size=24", "--data.backbone_precision=32-true", "--baseline=true"]
    defaults = ["--data.batch_size=128", "--trainer.max_epochs=10", "--selection=last"]
    frozen = run(*build_frozen_args(backbone), *options, *defaults).results
    destructive = ["--model.lr=1", "--model.weight_decay=1", "--trainer.max_epochs=1"]
    results = run(*build_fine_tuning_args(backbone), *options, *destructive).results
    assert results["selection"]["epoch"] == -1
    assert results["test"]["groups"] == frozen["test"]["groups"]
    assert {"head", "erm_head"} <= results["seconds"].keys()
    assert "Selected the weights before fine-tuning" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("build_args", "num_workers"),
    [(build_frozen_args, 0), (build_fine_tuning_args, 0), (build_fine_tuning_args, 1)],
)
def test_resumed_run_matches_uninterrupted_run(
    run, waterbirds, backbone, tmp_path, build_args, num_workers
):
    args = [*build_args(backbone), f"--data.num_workers={num_workers}"]
    args += [
        "--trainer.callbacks+=tests.support.helpers.RaiseErrorCallback",
        "--trainer.callbacks.epoch=1",
    ]
    with pytest.raises(InterruptedError):
        run(*args)
    (tmp_path / "resumed").touch()
    resumed = run("fit", "--ckpt_path", "runs/version_0/checkpoints/last.ckpt").run.output_directory
    uninterrupted = run(*args, "--data.num_workers=0").run.output_directory
    assert_same_weights(resumed, uninterrupted, "last.ckpt")


def test_two_ranks_fill_cold_cache_and_match_single_rank(run, waterbirds, backbone, tmp_path):
    args = [*build_frozen_args(backbone), "--data.backbone_precision=32-true"]
    run_python(ROOT / "train.py", *args, "--trainer.devices=2", "--trainer.strategy=ddp")
    single_rank_cli = run(*args, f"--data.cache={tmp_path / 'other'}")
    assert load_results("runs/version_0")["test"] == single_rank_cli.results["test"]
    assert_same_weights("runs/version_0", single_rank_cli.run.output_directory, tolerance=1e-3)


class ForbidSynchronizationCallback(Callback):
    """Raises if a training step synchronizes with the GPU. The first step, a warm-up, is exempt."""

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        torch.cuda.set_sync_debug_mode("error" if batch_idx else "default")

    def on_train_batch_end(self, *_):
        torch.cuda.set_sync_debug_mode("default")

    on_exception = on_train_batch_end


@pytest.mark.gpu
@pytest.mark.parametrize("objective", ["ERM", "LogitAdjustment", "IRM", "VREx", "GroupDRO"])
def test_gpu_run_embeds_and_fine_tunes_without_synchronization(
    run, waterbirds, backbone, objective
):
    results = run(
        *build_fine_tuning_args(backbone),
        f"--model={objective}",
        "--auto_precision=true",
        "--trainer.accelerator=cuda",
        "--trainer.devices=1",
        "--trainer.log_every_n_steps=1000",
        "--trainer.callbacks+=tests.integration.test_image_runs.ForbidSynchronizationCallback",
    ).results
    assert results["partition"]["sufficiency_gap"] > 0.95
