"""Mixed precision on the CPU, and on a GPU if there is one."""

import json
from pathlib import Path
from statistics import fmean

import pytest
import torch

from feedlight.trained import TrainedModel
from feedlight.utilities.precision import select_precision
from tests.support.custom_data import run_audit, write_images
from tests.support.helpers import (
    BASE_CONFIG,
    OBJECTIVES,
    ROOT,
    assert_same_weights,
    load_results,
    run_python,
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("objective", "accelerator", "precision"),
    [
        # The objectives that compute more than a cross-entropy. Emulated bfloat16 is slow.
        *[(name, "cpu", "bf16-mixed") for name in ["IRM", "VREx", "CORAL", "DFR", "Erasure"]],
        *[
            pytest.param(name, "cuda", precision, marks=pytest.mark.gpu)
            for name in OBJECTIVES
            for precision in ("32-true", "16-mixed", "bf16-mixed")
        ],
    ],
)
def test_accuracy_matches_float32_on_cpu(run, objective, accelerator, precision):
    options = [f"--model={objective}", "--trainer.devices=1", "--trainer.gradient_clip_val=5"]
    options.append("--model.network=feedlight.networks.MLP")
    if precision == "16-mixed":  # The loss scaler skips the first few steps.
        options.append("--trainer.max_epochs=10")
    expected = run.fit(*options).results["validation"]["accuracy"]
    device = [f"--trainer.accelerator={accelerator}", f"--trainer.precision={precision}"]
    results = run.fit(*options, *device).results
    assert results["partition"]["sufficiency_gap"] > 0.95
    assert results["validation"]["accuracy"] == pytest.approx(expected, abs=0.08)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("capabilities", "expected"), [({"avx512_bf16": True}, "bf16-mixed"), ({}, "32-true")]
)
def test_auto_precision_selects_bfloat16_only_if_native(run, monkeypatch, capabilities, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert run.fit("--auto_precision=true").results["config"]["trainer"]["precision"] == expected


@pytest.mark.parametrize("cpu_has_bfloat16", [False, True])
@pytest.mark.parametrize(
    ("device", "expected"),
    [("new GPU", "bf16-mixed"), ("old GPU", "32-true"), ("MPS", "32-true"), ("CPU", None)],
)
def test_select_precision_follows_automatic_device(monkeypatch, device, expected, cpu_has_bfloat16):
    def is_bf16_supported(including_emulation=True):
        return including_emulation or device == "new GPU"

    monkeypatch.setattr(torch.cuda, "is_available", lambda: device.endswith("GPU"))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", is_bf16_supported)
    monkeypatch.setattr(torch.mps, "is_available", lambda: device == "MPS")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": cpu_has_bfloat16})
    cpu_precision = "bf16-mixed" if cpu_has_bfloat16 else "32-true"
    assert select_precision("auto") == (expected or cpu_precision)


@pytest.mark.gpu
def test_audit_embeds_images_on_gpu_and_predicts_consistently(backbone):
    table = write_images(Path("images"))
    table.to_csv("images/list.csv")
    torch.cuda.reset_peak_memory_stats()
    results = run_audit("images/list.csv", backbone=backbone)
    assert torch.cuda.max_memory_allocated() > torch.cuda.memory_allocated()
    assert results["verdict"] == "shortcut"
    predictions = TrainedModel("out").predict("images/test").prediction
    is_correct = [path.startswith(name) for path, name in predictions.items()]
    assert fmean(is_correct) == pytest.approx(results["test"]["accuracy"], abs=0.05)


def test_explicit_precision_overrides_auto_precision(run):
    config = run.fit("--auto_precision=true", "--trainer.precision=32-true").results["config"]
    assert config["trainer"]["precision"] == "32-true"


@pytest.mark.gpu
def test_gpu_checkpoint_resumes_on_gpu_and_tests_on_cpu(run):
    cli = run.fit("--model=GroupDRO", "--trainer.accelerator=cuda", "--trainer.devices=1")
    checkpoints = cli.run.output_directory / "checkpoints"
    resumed = run("fit", "--ckpt_path", checkpoints / "discovery.ckpt").run.output_directory
    assert_same_weights(resumed, cli.run.output_directory, tolerance=1e-2)
    on_cpu = run("test", "--ckpt_path", checkpoints / "best.ckpt", "--trainer.accelerator=cpu")
    expected = cli.results["test"]["accuracy"]
    assert on_cpu.results["test"]["accuracy"] == pytest.approx(expected, abs=0.01)


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_evaluate_samples_once():
    devices = ["--trainer.accelerator=cuda", "--trainer.devices=2"]
    run_python(ROOT / "train.py", "fit", "--config", json.dumps(BASE_CONFIG), *devices)
    results = load_results("runs/version_0")
    assert sum(group["size"] for group in results["test"]["groups"]) == 401
    assert results["partition"]["sufficiency_gap"] > 0.95
