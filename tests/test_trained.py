"""Predictions for new data, from `TrainedModel` and from an export that runs without feedlight."""

import json
import re
import shutil
import zipfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from feedlight.commands import parser
from feedlight.errors import FeedlightError
from feedlight.export import export
from feedlight.trained import TrainedModel
from tests.support import custom_data
from tests.support.helpers import ROOT, run_python

BLOCK_IMPORTS = "import sys; sys.modules.update(feedlight=None, timm=None, lightning=None)"


def fit_erm(run, class_path, *options, **init_args):
    config = {"class_path": class_path, "init_args": {"batch_size": 50, **init_args}}
    options = ["--trainer.max_epochs=3", "--trainer.devices=1", "--environments=none", *options]
    cli = run("fit", "--data", json.dumps(config), "--model=ERM", *options)
    return cli.run.output_directory / "checkpoints/best.ckpt", cli.results


def assert_export_matches(model, input_path):
    """Run the example in the export's README, and compare it with `model.predict`."""
    expected = model.predict(input_path)
    export(model, "exported")
    shutil.copy(input_path, "exported")
    program = re.search(r"```python\n(.*)```", Path("exported/README.md").read_text(), re.S)[1]
    lines = [BLOCK_IMPORTS, "import os; os.chdir('exported')", program]
    lines.append("print(probabilities.tolist())")
    names, values = map(eval, run_python("-c", "\n".join(lines), path="").stdout.splitlines())
    assert names == expected.prediction.tolist()
    np.testing.assert_allclose(values, expected.iloc[:, 1:], atol=1e-5)


@pytest.mark.slow
def test_predict_matches_test_accuracy_and_export_for_table(run, monkeypatch):
    table = custom_data.make_patient_table(400).assign(note=custom_data.make_review_table(400).text)
    table.replace({"benign": "@benign"}).to_csv("data.csv", index=False)
    checkpoint, results = fit_erm(run, "Table", path="data.csv")
    Path("data.csv").unlink()
    model, test = TrainedModel(checkpoint), table[table.split == "test"]
    predictions = model.predict(test.drop(columns=["label", "patient_id"]).iloc[:, ::-1])
    accuracy = (predictions.prediction.str.lstrip("@") == test.label).mean()
    assert accuracy == pytest.approx(results["test"]["accuracy"])
    pd.testing.assert_frame_equal(model.predict(test[3:4]), predictions[3:4], atol=1e-5)

    test[:3].assign(site="unseen", **{"test 2": None}).to_csv("new.csv", index=False)
    assert_export_matches(model, "new.csv")
    monkeypatch.setattr(parser, "freeze_gc_after_imports", nullcontext)
    command = ["predict", str(checkpoint), "new.csv", "--out", "new/predictions.csv"]
    parser.main(command)
    written = pd.read_csv("new/predictions.csv")
    assert list(written) == ["row", "prediction", "probability_@benign", "probability_bösartig"]
    assert set(written.prediction) == {"'@benign", "bösartig"}
    with pytest.raises(FeedlightError, match="nothing is overwritten"):
        parser.main(command)
    with pytest.raises(FeedlightError, match="needs the columns site"):
        model.predict(test.drop(columns="site"))
    with pytest.raises(
        FeedlightError, match="expected a number, got 'high' in row 1 of column 'test 1'"
    ):
        model.predict(test.assign(**{"test 1": "high"}))


@pytest.fixture(scope="module")
def stored_model():
    return TrainedModel(ROOT / "tests/stored_models/format_2")


@pytest.fixture
def new_table():
    return pd.read_csv(ROOT / "tests/stored_models/format_2/new.csv", dtype=str)


def test_predict_returns_one_row_per_input_row(stored_model, new_table):
    expected = stored_model.predict(new_table)
    new_table.iloc[1] = None
    new_table.to_csv("gap.csv", index=False)
    indices = [
        [7] * len(new_table),
        pd.MultiIndex.from_arrays([new_table.site] * 2, names=["a", "b"]),
    ]
    for data in ["gap.csv", *map(new_table.set_axis, indices)]:
        predictions = stored_model.predict(data)
        assert len(predictions) == len(new_table)
        assert isinstance(data, str) or predictions.index.equals(data.index)
        np.testing.assert_allclose(predictions.iloc[2:, 1:], expected.iloc[2:, 1:], atol=1e-6)


def test_predict_checks_inputs_unless_disabled(stored_model, new_table):
    with pytest.raises(FeedlightError, match=r"Column 'smoker'.*missing"):
        stored_model.predict(new_table.assign(smoker=None))
    assert len(stored_model.predict(new_table.assign(smoker=None), check_inputs=False)) == 8


@pytest.mark.slow
def test_export_contains_no_string_from_table_cells(run):
    table = custom_data.make_patient_table(200)
    table["mail"] = [f"quokka{n % 5}@example.org" for n in range(200)]
    table["note"] = [f"zebedee{n % 30} met xanthippe at noon" for n in range(200)]
    table["weight"] = ["askwilhelmina", *(f"{n % 50} firkin" for n in range(199))]
    table["code"] = ["0098765432109", "other"] * 100
    table.to_csv("data.csv", index=False)
    export(TrainedModel(fit_erm(run, "Table", path="data.csv")[0]), "exported")
    contents = [path.read_bytes() for path in Path("exported").iterdir()]
    with zipfile.ZipFile("exported/model.pt2") as archive:
        contents += map(archive.read, archive.namelist())
    secrets = rb"quokka|example\.org|zebedee|xanthippe|wilhelmina|firkin|98765432109|oslo|lesund"
    assert not re.search(secrets, b"".join(contents), re.IGNORECASE)


@pytest.mark.slow
def test_predict_matches_export_for_embeddings():
    arrays = custom_data.make_embedding_arrays()
    assert custom_data.run_audit(arrays, remove="auto")["objective"] == "Erasure"
    np.save("new.npy", arrays["x"][:7])
    assert_export_matches(model := TrainedModel("out"), "new.npy")
    with pytest.raises(FeedlightError, match="Expected 20 features, got 5"):
        model.predict(arrays["x"][:, :5])


@pytest.mark.slow
@pytest.mark.parametrize("fine_tuned", [False, True])
def test_predict_matches_test_accuracy_and_export_for_images(run, backbone, fine_tuned):
    table = custom_data.write_images(Path("set"), 120)
    network = ["--model.network=feedlight.backbones.Pretrained", f"--model.network.name={backbone}"]
    options = {"path": "set", "backbone": backbone, "backbone_precision": "32-true"}
    model_options = network if fine_tuned else []
    checkpoint, results = fit_erm(run, "ImageFiles", *model_options, **options)
    predictions = (model := TrainedModel(checkpoint)).predict("set/test")
    accuracy = np.mean([path.startswith(name) for path, name in predictions.prediction.items()])
    assert accuracy == pytest.approx(results["test"]["accuracy"])
    if not fine_tuned:
        assert_export_matches(model, shutil.copy(Path("set", table.path[0]), "new.png"))


@pytest.mark.parametrize(
    "directory", sorted((ROOT / "tests/stored_models").iterdir()), ids=lambda path: path.name
)
def test_predict_reproduces_stored_predictions(directory):
    """Never regenerate these directories."""
    predictions = TrainedModel(directory).predict(directory / "new.csv")
    expected = pd.read_csv(directory / "predictions.csv", index_col="row")
    pd.testing.assert_frame_equal(predictions, expected, check_dtype=False, atol=1e-5)


def test_trained_model_rejects_benchmark_checkpoint(run):
    with pytest.raises(
        FeedlightError, match="not trained on `Table`, `Embeddings` or `ImageFiles`"
    ):
        TrainedModel(run.fit().run.output_directory / "checkpoints/best.ckpt")
