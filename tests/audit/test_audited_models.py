"""A user's model, as stored predictions or as a Python object."""

from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from torch import nn

from feedlight.audit.audited_models.predictions import StoredPredictions
from feedlight.audit.audited_models.python_model import PythonModel
from feedlight.errors import FeedlightError
from tests.support.custom_data import (
    CLASSES,
    load_modality,
    make_embedding_arrays,
    make_patient_table,
    make_review_table,
    run_audit,
    write_images,
)


def assert_predicts(model, modality, expected):
    rows = modality.data.samples.split_indices["test"]
    actual = model.predict("test", torch.arange(len(rows)))
    assert actual.tolist() == np.asarray(expected, int)[rows].tolist()


@pytest.mark.parametrize(
    "make_columns",
    [
        pytest.param(lambda p: {"p": np.char.upper(CLASSES[1 * (p > 0.5)])}, id="names"),
        pytest.param(lambda p: {"p": 1 * (p > 0.5)}, id="indices"),
        pytest.param(lambda p: {"p": p}, id="probability"),
        pytest.param(lambda p: {"p": 1 - p}, id="probability_of_first_class"),
        pytest.param(lambda p: {"p_bösartig": p, "p_benign": 1 - p}, id="column_per_class"),
        pytest.param(lambda p: {"p": list(np.c_[1 - p, p])}, id="vector"),
    ],
)
def test_stored_predictions_accept_classes_and_probabilities(make_columns):
    table = make_patient_table(200)
    probabilities = 1 / (1 + np.exp(0.451 - table["test 1"].to_numpy()))
    columns = make_columns(probabilities)
    modality = load_modality(table.assign(**columns), list(columns))
    assert not columns.keys() & {column["name"] for column in modality.data.columns}
    assert_predicts(StoredPredictions(modality.data, list(columns)), modality, probabilities > 0.5)


def test_stored_predictions_accept_probability_matrix_beside_embeddings():
    arrays = make_embedding_arrays(100)
    modality = load_modality(arrays | {"p": np.eye(2)[arrays["place"]]}, ["p"])
    assert_predicts(StoredPredictions(modality.data, ["p"]), modality, arrays["place"])


def test_stored_predictions_reject_missing_prediction():
    table = make_patient_table(100).assign(p="benign")
    table.loc[3, "p"] = None
    with pytest.raises(FeedlightError, match="every sample"):
        StoredPredictions(load_modality(table, ["p"]).data, ["p"])


@pytest.mark.parametrize("method", [None, "predict", "predict_proba"])
def test_python_model_runs_pipeline_on_csv_columns(method):
    table = make_patient_table(200)
    table.to_csv("data.csv", index=False)
    columns = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    inputs = table[["site", "test 1"]]
    pipeline = make_pipeline(columns, LogisticRegression()).fit(inputs, table.label)
    modality = load_modality("data.csv")
    model = PythonModel(getattr(pipeline, method) if method else pipeline, modality)
    assert_predicts(model, modality, pipeline.predict(inputs) != "benign")


def test_python_model_runs_pipeline_on_raw_text():
    table = make_review_table(200)
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(table.text, table.label)
    modality = load_modality(table)
    assert_predicts(PythonModel(pipeline, modality), modality, pipeline.predict(table.text))


def test_python_model_runs_module_in_evaluation_mode():
    arrays = make_embedding_arrays(100)
    module, modality = nn.Sequential(nn.Dropout(0.9), nn.Linear(20, 2)), load_modality(arrays)
    expected = module[1](torch.from_numpy(arrays["x"]).float()).argmax(1)
    assert_predicts(PythonModel(module, modality), modality, expected)
    assert module.training


def test_python_model_passes_images_to_function(backbone):
    table = write_images(Path("images"), 40)
    table.to_csv("images/list.csv")
    modality = load_modality("images/list.csv", backbone=backbone)
    model = PythonModel(lambda images: [x.getpixel((31, 31))[2] > 100 for x in images], modality)
    assert_predicts(model, modality, table.color)


@pytest.mark.slow
@pytest.mark.parametrize("option", ["model", "predictions"])
def test_audit_ranks_by_dependence_of_user_model(option):
    """ERM depends most on the site, and this model on one test."""

    def predict_classes(table):
        return CLASSES[1 * (table["test 3"] > 0.45)]

    table = make_patient_table()
    if option == "model":
        results = run_audit(table, model=predict_classes)
    else:
        results = run_audit(table.assign(p=predict_classes(table)), predictions="p")
    assert results["findings"][0]["features"] == ["test 3"]
    assert results["verdict"] != "shortcut"
    test = table[table.split == "test"]
    expected = (predict_classes(test) == test.label).mean()
    assert results["external"]["accuracy"] == pytest.approx(expected)


def test_audit_describes_error_slice_in_original_units():
    table = make_patient_table(2000)
    table["age"] = np.arange(len(table)) % 10 * 5 + 30
    is_wrong = table.age.between(40, 45)
    table["p"] = table.label.where(
        ~is_wrong, table.label.map(dict(zip(CLASSES, CLASSES[::-1], strict=True)))
    )
    slices = [
        item for item in run_audit(table, predictions="p")["findings"] if item["kind"] == "slice"
    ]
    assert [item["name"] for item in slices] == ["the rows where “age” is 40 to 45"]
    assert slices[0]["conflict_accuracy"]["value"] == 0
