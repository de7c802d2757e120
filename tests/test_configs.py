"""The bundled configs."""

from pathlib import Path

import pytest

from feedlight.backbones import loading as backbones
from feedlight.storage.class_allowlist import validate_class_paths
from tests.support.helpers import (
    ROOT,
    load_results,
    run_python,
)
from tests.support.image_data import write_celeba, write_waterbirds

CONFIGS = sorted(
    path.relative_to(ROOT)
    for path in (ROOT / "configs").rglob("*.yaml")
    if path.parent.name != "compare"
)
IMAGE_WRITERS = {"waterbirds": write_waterbirds, "celeba": write_celeba}


@pytest.mark.slow
def test_quickstart_removes_shortcut_without_warnings():
    process = run_python(ROOT / "train.py", "fit", "--config", ROOT / "configs/quickstart.yaml")
    results = load_results("runs/version_0")
    assert results["test"]["accuracy"] > 0.75 > 0.65 > results["erm"]["accuracy"]
    assert results["partition"]["sufficiency_gap"] > 0.99
    assert process.stderr == ""
    for expected in ["discovery |", "training  |", "ERM", "worst group", "Sufficiency gap"]:
        assert expected in process.stdout
    assert str(Path("runs/version_0")) in process.stdout


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::feedlight.errors.DiscoveryWarning")
@pytest.mark.parametrize("config", CONFIGS, ids=str)
def test_bundled_config_runs_and_reports_true_labels_used(
    run, mnist, sst2, backbone, tmp_path, monkeypatch, config
):
    overrides = ["--trainer.max_epochs=1", "--trainer.check_val_every_n_epoch=1"]
    if write_dataset := IMAGE_WRITERS.get(config.parent.name):
        write_dataset(tmp_path / "data")
        small_backbone = backbones._load_from_timm(backbone, None)
        monkeypatch.setattr(backbones, "_load_from_timm", lambda *_: small_backbone)
        overrides += ["--discovery.max_epochs=8", "--data.num_workers=0"]
        if config.stem == "paper":  # It underfits with a randomly initialized backbone.
            overrides += ["--discovery.reference.lr=0.05"]
            overrides += ["--discovery.partitioner.balance_classes=true"]
    results = run("fit", "--config", config, *overrides, "--trainer.devices=1").results
    labels = ["environment"] if config.stem.startswith("given") else []
    assert results["true_labels_used"] == {"training": labels, "selection": []}
    assert len(results["test"]["groups"]) >= 4
    validate_class_paths(results["config"], "Its checkpoint")


def test_waterbirds_copy_equals_feed_config():
    """It is a copy, because not every checkout supports symbolic links."""
    directory = ROOT / "configs/waterbirds"
    assert (directory / "resnet50.yaml").read_bytes() == (directory / "feed.yaml").read_bytes()
