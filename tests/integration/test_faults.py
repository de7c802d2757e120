"""A full disk, corrupt files and invalid data cause neither data loss nor incorrect results."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from feedlight.audit import audit
from feedlight.compare import compare
from feedlight.data import Split
from feedlight.errors import FeedlightError
from feedlight.storage.run_directories import list_run_directories
from tests.support.custom_data import make_patient_table
from tests.support.helpers import (
    BASE_CONFIG,
    ROOT,
    SyntheticDataModule,
    assert_same_run,
    load_results,
)
from tests.support.processes import CommandProcess

STORED_RUN = ROOT / "tests/stored/format_1"


class CorruptedDataModule(SyntheticDataModule):
    """Sets the first sample of `split` to `label`, or its inputs to NaN if `label` is `None`."""

    def __init__(self, split: str = "train", label: int | None = None, **kwargs):
        super().__init__(**kwargs)
        self.corrupted_split, self.label = split, label

    def build(self, split):
        data = super().build(split)
        if split == self.corrupted_split and self.label is None:
            data.inputs[0] = torch.nan
        elif split == self.corrupted_split:
            data.labels[0] = self.label
        return Split(data.inputs, data.labels, data.attributes, data.given_environments)


def get_corruption_args(split, label="null"):
    return [
        "--data=tests.integration.test_faults.CorruptedDataModule",
        f"--data.split={split}",
        f"--data.label={label}",
    ]


@pytest.mark.slow
def test_fit_resumes_after_full_disk_at_any_write(run, monkeypatch):
    write_quota = iter(range(1000))

    def fsync_with_quota(_):
        if next(write_quota, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync_with_quota)
    uninterrupted = run.fit().run.output_directory
    for write_count in range(1, next(write_quota), 2):
        (root := Path(f"full_{write_count}")).mkdir()
        options = [f"--trainer.default_root_dir={root}", f"--ckpt_path={root}"]
        write_quota = iter(range(write_count))
        with pytest.raises(FeedlightError, match=rf"Cannot write {root}.*No space left"):
            run.fit(*options)
        assert not [*root.rglob("*.part"), *root.rglob("results.json")]
        write_quota = iter(range(1000))
        resumed = run.fit(*options).run.output_directory
        assert_same_run(resumed, uninterrupted, may_have_trained=True)


def test_fit_resumes_directory_from_latest_checkpoint(run, capsys):
    Path("runs").mkdir()
    with pytest.raises(FeedlightError, match="no checkpoint in runs"):
        run("fit", "--ckpt_path=runs")
    uninterrupted = run.fit().run.output_directory
    Path("runs/version_10").mkdir()
    for directory in ("runs", uninterrupted):
        results = run("fit", "--ckpt_path", directory).results
        assert results["checkpoint"] == str(uninterrupted / "checkpoints/last.ckpt")
        assert f"Resumed from {results['checkpoint']}" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("name", ["checkpoints/last.ckpt", "partition.csv", "partition.json"])
@pytest.mark.parametrize("fraction", [0, 0.3, 0.99])
def test_fit_error_names_truncated_file(run, name, fraction):
    path = Path(shutil.copytree(STORED_RUN, "stored")) / name
    os.truncate(path, int(fraction * path.stat().st_size))
    source = "--ckpt_path=stored" if path.suffix == ".ckpt" else "--partition=stored/partition.csv"
    with pytest.raises(FeedlightError, match=path.name):
        run("fit", "-c", "stored/config.yaml", source)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (get_corruption_args("train"), "NaN"),
        ([*get_corruption_args("train"), "--environments=given"], "NaN"),
        (
            [*get_corruption_args("val"), "--environments=given"],
            "NaN for 1 samples of the val split",
        ),
        (get_corruption_args("test"), "NaN for 1 samples of the test split"),
        (get_corruption_args("train", -1), r"`labels` to be non-negative integers, got \[-1\]"),
        (get_corruption_args("val", 2), "val split has the label 2"),
        (get_corruption_args("test", 255), "test split has the label 255"),
    ],
)
def test_fit_writes_no_results_for_invalid_data(run, options, message):
    with pytest.raises(FeedlightError, match=message):
        run.fit(*options)
    assert not list(Path("runs").rglob("results.json"))


@pytest.mark.filterwarnings("ignore::feedlight.errors.DiscoveryWarning")
def test_fit_keeps_single_sample_class_and_warns_about_label_gap(run):
    with pytest.warns(UserWarning, match="label is 9, but 7 lower classes have no samples"):
        results = run.fit(*get_corruption_args("train", 9), "--model=LogitAdjustment").results
    assert sum(results["partition"]["sizes"]) == 600
    assert results["test"]["accuracy"] > 0.6


def test_constant_model_has_zero_worst_group_accuracy(run, capsys):
    model_args = ["--model.network=feedlight.networks.LinearProbe", "--optimizer=SGD"]
    test = run.fit(*model_args, "--optimizer.lr=0").results["test"]
    first_class_count = sum(group["size"] for group in test["groups"] if group["label"] == 0)
    assert test["accuracy"] == pytest.approx(first_class_count / 401)
    assert test["worst_group_accuracy"] == 0
    assert "Warning: the worst validation cell is below chance" in capsys.readouterr().out


@pytest.mark.slow
def test_fit_and_audit_do_not_modify_data_directory(run, waterbirds, backbone, tmp_path):
    def get_modification_times():
        return {path: path.stat().st_mtime_ns for path in [data, *data.rglob("*")]}

    data = tmp_path / "data"
    make_patient_table(200).to_csv(data / "table.csv", index=False)
    original_times = get_modification_times()
    options = ["--data=Waterbirds", f"--data.backbone={backbone}", "--environments=none"]
    run("fit", *options, "--model=ERM", "--trainer.max_epochs=1", "--trainer.devices=1")
    audit(data / "table.csv", "out", progress=False)
    assert get_modification_times() == original_times


@pytest.mark.slow
@pytest.mark.xdist_group("compare")
def test_concurrent_runs_get_separate_directories():
    commands = [
        CommandProcess("fit", "-c", json.dumps(BASE_CONFIG), f"--seed_everything={seed}")
        for seed in range(3)
    ]
    assert [command.wait()[0] for command in commands] == [0] * 3
    directories = list_run_directories(Path("runs"))
    assert sorted(load_results(directory)["seed"] for directory in directories) == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.xdist_group("compare")
def test_compare_detects_changed_data_and_locks_directory():
    options = {"data": "Table", "data.path": "table.csv", "trainer.max_epochs": 1}
    methods = {"ERM": options | {"model": "ERM", "environments": "none"}}
    Path("study.yaml").write_text(json.dumps({"seeds": [1], "methods": methods}))
    for row_count in (200, 300):
        make_patient_table(row_count).to_csv("table.csv", index=False)
        (row,), directory = compare("study.yaml")
        assert sum(group["size"] for group in row.results[0]["test"]["groups"]) == row_count / 4
    with FileLock(directory / ".lock"), pytest.raises(FeedlightError, match="Another comparison"):
        compare("study.yaml")
