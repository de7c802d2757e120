"""Each example project, with its diff applied, on small synthetic data."""

import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support.helpers import ROOT, run_python
from tests.support.image_data import iterate_samples, write_image

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("git"), reason="needs git")]


def apply_diff(name, max_line_count):
    diff = ROOT / "examples" / name / "feedlight.diff"
    assert len(re.findall(r"^\+[^+\n]", diff.read_text(), re.MULTILINE)) <= max_line_count
    shutil.copy(diff.with_name("project.py"), ".")
    subprocess.run(["git", "apply", diff], check=True)
    return "project.py"


def load_e2_size():
    events = EventAccumulator("lightning_logs/version_0").Reload()
    return events.Scalars("partition/size_e2")[-1].value


def run_example(path, capsys, *args):
    runpy.run_path(str(path))["main"](*args)
    return float(re.findall(r"Worst-group test accuracy: (.*)", capsys.readouterr().out)[-1])


def test_dict_batches_example_improves_worst_group(sst2, capsys):
    plain = run_example(ROOT / "examples/dict_batches/project.py", capsys, sst2 / "train.tsv")
    robust = run_example(apply_diff("dict_batches", 8), capsys, sst2 / "train.tsv")
    assert robust >= max(plain, 0.9)


def test_transformers_example_runs_both_stages(text_backbone, capsys):
    pytest.importorskip("datasets")
    rows = (f"word1 word2 word3\t{index % 2}" for index in range(900))
    Path("train.tsv").write_text("\n".join(["sentence\tlabel", *rows]))
    path = Path(apply_diff("transformers_classifier", 8))
    # The tiny backbone has another vocabulary, and random weights that need a larger step.
    path.write_text(
        path.read_text().replace('" red", " blue"', '" bad", " good"').replace("1e-4", "1e-2")
    )
    run_example(path, capsys, "train.tsv", 0, text_backbone)
    assert load_e2_size() == pytest.approx(0.1 * 0.6 * 900, rel=0.3)


@pytest.mark.parametrize("device_count", [1, 2])
def test_timm_example_selects_on_worst_cell(backbone, device_count):
    for image_id, split, label, attribute in iterate_samples():
        path = Path("images", "val" if split else "train", str(label), f"{image_id}.png")
        write_image(path, image_id, 0, attribute)  # Only the background predicts the label.
    path, args = apply_diff("image_folder", 10), ("images", backbone, 32, device_count)
    run_python(path, *args) if device_count > 1 else runpy.run_path(path)["main"](*args)
    checkpoint = torch.load("checkpoints/best.ckpt", weights_only=True)
    (state,) = checkpoint["callbacks"].values()
    assert state["monitor"] == "val/worst_cell_accuracy"
    conflict_count = sum(y != a for _, split, y, a in iterate_samples() if not split)
    assert load_e2_size() == conflict_count
