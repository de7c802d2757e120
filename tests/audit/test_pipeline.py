"""The verdicts, output files and side effects of `audit`."""

import json
import logging
import os
import random
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_breast_cancer
from torch.utils.data import TensorDataset

from feedlight.audit import audit
from feedlight.errors import FeedlightError
from feedlight.trained import TrainedModel
from tests.support.custom_data import (
    make_embedding_arrays,
    make_patient_table,
    make_review_table,
    run_audit,
    write_images,
)

HARMLESS_VERDICTS = {"no_shortcut", "inconclusive"}


def assert_equal_weights(actual_path, expected_path):
    actual = torch.load(actual_path, weights_only=True)["state_dict"]
    expected = torch.load(expected_path, weights_only=True)["state_dict"]
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def assert_shortcut_removed(results):
    assert results["verdict"] == "shortcut"
    assert results["test"] == results["robust"]
    assert results["test"]["worst_group_accuracy"] > results["erm"]["worst_group_accuracy"] + 0.1


def get_global_state():
    logger_names = ("root", "lightning", "lightning.pytorch", "lightning.fabric")
    algorithm, numpy_key, *numpy_counters = np.random.get_state()
    return {
        "torch": torch.get_rng_state().tolist(),
        "numpy": (algorithm, numpy_key.tolist(), numpy_counters),
        "python": random.getstate(),
        "PL_GLOBAL_SEED": os.environ.get("PL_GLOBAL_SEED"),
        "warning_filters": list(warnings.filters),
        "logger_levels": {name: logging.getLogger(name).level for name in logger_names},
    }


@pytest.mark.slow
def test_audit_detects_column_shortcut_independently_of_attribute_and_test_rows(run):
    table = make_patient_table()
    table.to_csv("data.csv", index=False)
    results = run_audit("data.csv", attribute="site", remove="auto")
    assert_shortcut_removed(results)
    assert results["easy_feature"] == "the column “site”"
    assert results == json.loads(Path("out/results.json").read_text())

    table.loc[table.split == "test", ["label", "test 1"]] = ["benign", 7.0]
    modified = run_audit(table, "modified", remove="auto")
    assert modified["findings"] == results["findings"]
    assert modified["test"]["groups_are"] == modified["erm"]["groups_are"] == "inferred"
    assert_equal_weights("modified/model.ckpt", "out/model.ckpt")

    refit_directory = run("fit", "--config", "out/config.yaml").run.output_directory
    assert_equal_weights(refit_directory / "checkpoints/best.ckpt", "out/model.ckpt")
    test_metrics = run("test", "--ckpt_path", "out/model.ckpt").results["test"]
    assert test_metrics["accuracy"] == pytest.approx(results["test"]["accuracy"])
    make_patient_table(seed=1).to_csv("other.csv", index=False)
    with pytest.raises(FeedlightError, match="other training data"):
        run("test", "--ckpt_path", "out/model.ckpt", "--data.path", "other.csv")


@pytest.mark.slow
def test_audit_detects_token_shortcut():
    results = run_audit(make_review_table(), remove="auto")
    assert_shortcut_removed(results)
    assert "“ad”" in results["easy_feature"]
    conflicting_texts = ["a fine1 fine2 fine3 film", "a dull1 dull2 dull3 film #ad"]
    assert TrainedModel("out").predict(conflicting_texts).prediction.tolist() == ["1", "0"]


@pytest.mark.slow
def test_audit_detects_embedding_direction_shortcut():
    assert_shortcut_removed(run_audit(make_embedding_arrays(), attribute="place", remove=1))


@pytest.mark.slow
def test_audit_detects_background_shortcut(backbone):
    write_images(Path("images")).to_csv("images/list.csv")
    results = run_audit("images/list.csv", attribute="color", backbone=backbone, remove="auto")
    assert_shortcut_removed(results)
    assert "color or brightness" in results["easy_feature"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make_data", "expected_verdicts"),
    [
        pytest.param(lambda: make_patient_table(strength=0.5), HARMLESS_VERDICTS, id="unbiased"),
        pytest.param(lambda: load_breast_cancer(return_X_y=True), HARMLESS_VERDICTS, id="real"),
        pytest.param(lambda: make_patient_table(300, strength=1), {"leakage"}, id="leak"),
        pytest.param(make_patient_table, {"shortcut"}, id="shortcut"),
    ],
)
def test_audit_delivers_erm_by_default(make_data, expected_verdicts):
    results = run_audit(make_data())
    assert results["verdict"] in expected_verdicts
    assert results["test"] == results["erm"]
    erm_checkpoint = Path("out/runs/ERM/version_0/checkpoints/best.ckpt")
    assert Path("out/model.ckpt").read_bytes() == erm_checkpoint.read_bytes()
    assert Path("out/erm.ckpt").read_bytes() == erm_checkpoint.read_bytes()


@pytest.mark.slow
def test_audit_delivers_robust_model_if_it_is_as_accurate_on_validation():
    table = make_patient_table(2400)
    table.loc[::8, "split"] = "val"  # These are test rows, in which the site is uninformative.
    results = run_audit(table, attribute="site")
    assert_shortcut_removed(results)
    assert Path("out/model.ckpt").read_bytes() == Path("out/robust.ckpt").read_bytes()


@pytest.mark.slow
def test_audit_distinguishes_label_errors_from_conflicts():
    table = make_patient_table(2000)
    table.iloc[:, 1:7] = table.iloc[:, 1:7].add(0.6 * (table.label != "benign"), axis=0)
    conflicting_rows = set(table.index[(table.site == "Oslo") == (table.label == "benign")] + 1)
    flipped = table.index[1::40]
    table.loc[flipped, "label"] = np.where(table.label[flipped] == "benign", "bösartig", "benign")
    run_audit(table)
    flagged = pd.read_csv("out/flagged.csv")
    is_error = flagged.finding == "likely label error"
    assert flagged.row[is_error].isin(flipped + 1).mean() > 0.8
    assert is_error.sum() > len(flipped) / 2
    assert flagged.row[~is_error].isin(conflicting_rows).mean() > 0.9


@pytest.mark.slow
def test_audit_accepts_image_dataset_with_single_sample_class(backbone):
    labels = torch.tensor([0, 1] * 30 + [2])
    images = (torch.rand(61, 1, 12, 12) + labels.view(-1, 1, 1, 1)) / 3
    results = run_audit(TensorDataset(images, labels), backbone=backbone)
    assert results["data"]["classes"] == ["0", "1", "2"]
    saved_pixels = np.asarray(Image.open("out/data/60.png"))
    np.testing.assert_allclose(saved_pixels, images[60, 0] * 255, atol=0.51)
    assert TrainedModel("out").predict(images[:4]).prediction.tolist() == ["0", "1"] * 2
    with pytest.raises(FeedlightError, match="Normalize"):
        run_audit(TensorDataset(images - 0.5, labels), "other")


def test_audit_rejects_nonempty_output_directory():
    Path("out").mkdir()
    Path("out/config.yaml").write_text("existing")
    with pytest.raises(FeedlightError, match="nothing is overwritten"):
        run_audit(make_patient_table())
    assert [path.read_text() for path in Path("out").iterdir()] == ["existing"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attribute": "age"}, "no column called age"),
        ({"image_size": 32}, r"read as Table\. Expected options from .*, got \['image_size'\]"),
        ({"remove": "age"}, "a column or a token of the training split, got 'age'"),
        ({"remove": 0}, "rank of at least 1"),
        ({"remove": 26}, "rank of at most"),
        ({"predictions": "test 1"}, "one of the classes"),
        ({"predictions": "site", "model": len}, "`model` or `predictions`, got both"),
        ({"model": 3}, "callable"),
        ({"seed": -1}, "Expected `seed` >= 0 and <= 4294967295, got -1"),
    ],
)
def test_audit_leaves_no_output_on_error(options, message):
    with pytest.raises(FeedlightError, match=message):
        run_audit(make_patient_table(), **options)
    assert not Path("out").exists()


@pytest.mark.slow
@pytest.mark.parametrize("global_seed", [None, "123"])
def test_audit_restores_global_state(global_seed, monkeypatch, caplog):
    if global_seed is not None:
        monkeypatch.setenv("PL_GLOBAL_SEED", global_seed)
    # This differs from the level that `audit` sets, so a level that is not restored is detected.
    caplog.set_level(logging.ERROR, logger="lightning.pytorch")
    table = make_patient_table(60, strength=1)
    expected = get_global_state()
    run_audit(table, seed=7)
    assert get_global_state() == expected


@pytest.mark.slow
def test_audit_merges_correlated_columns_and_keeps_splits_across_seeds():
    table = load_breast_cancer(as_frame=True).frame
    options = {"a": {"seed": 1}, "b": {"seed": 2}, "c": {"seed": 2, "split_seed": 2}}
    results = [audit(table, out, progress=False, **kwargs) for out, kwargs in options.items()]
    ids = [pd.read_csv(f"{out}/partition.csv").id.tolist() for out in options]
    assert ids[0] == ids[1] != ids[2]
    assert results[0]["findings"][0]["features"] == results[1]["findings"][0]["features"]
    assert {"worst radius", "worst perimeter"} <= set(results[0]["findings"][0]["features"])


def test_audit_learns_bias_of_centered_imbalanced_embeddings():
    rng = np.random.default_rng(0)
    labels = (rng.random(3500) < 0.1).astype(int)
    inputs = 20 * rng.normal(size=(3500, 256)).astype("float32")
    results = audit((inputs, labels), "out", progress=False)
    assert results["config"]["model"]["init_args"]["network"]["class_path"].endswith("LinearProbe")
    assert results["erm"]["accuracy"] > 0.85
