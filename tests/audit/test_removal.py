"""Several findings at once, their copies, and their removal."""

import numpy as np
import pandas as pd
import pytest

from feedlight.trained import TrainedModel
from tests.support.custom_data import make_patient_table, make_review_table, run_audit

pytestmark = pytest.mark.slow


def get_removed_features(results):
    return [item["features"] for item in results["removal"]["findings"] if item["is_removed"]]


def make_two_shortcut_table():
    table = make_patient_table(3000, strength=0.88)
    is_flipped = np.random.default_rng(1).random(len(table)) < 0.12
    table["scanner"] = np.where((table.label == "benign") ^ is_flipped, "old", "new")
    table["region"] = table.site.map({"Oslo": "east", "Ålesund": "west"})
    return table


def test_audit_reports_dependence_that_moves_to_another_shortcut():
    table = make_two_shortcut_table()
    results = run_audit(table, remove="site")
    changes = {item["features"][0]: item for item in results["removal"]["findings"]}
    assert changes["scanner"]["has_increased"]
    test = table[table.split == "test"]
    is_benign = test.label == "benign"
    is_conflicting = ((test.site == "Oslo") == is_benign) | ((test.scanner == "new") == is_benign)
    sizes = [group["size"] for group in results["test"]["groups"] if group["environment"]]
    assert sum(sizes) == is_conflicting.sum()


def test_audit_removes_two_shortcuts_with_their_copies():
    table = make_two_shortcut_table()
    results = run_audit(table, remove="auto")
    assert sorted(map(sorted, get_removed_features(results))) == [["region", "site"], ["scanner"]]
    for change in results["removal"]["findings"][:2]:
        assert change["erm_dependence"]["value"] > 0.15
        assert abs(change["robust_dependence"]["value"]) < 0.1
    constant = table.assign(site="Oslo", region="east", scanner="old")
    robust, erm = TrainedModel("out"), TrainedModel("out/erm.ckpt")
    pd.testing.assert_frame_equal(robust.predict(constant), robust.predict(table))
    assert not erm.predict(constant).prediction.equals(erm.predict(table).prediction)


def test_audit_removes_leak_that_is_absent_at_prediction_time():
    table = make_patient_table(600, strength=0.5)
    table["outcome"] = table.label.map({"benign": "discharged", "bösartig": "treated"})
    results = run_audit(table, remove="Outcome")
    assert results["verdict"] == results["findings"][0]["kind"] == "leakage"
    assert get_removed_features(results) == [["outcome"]]
    model = TrainedModel("out")
    for modified in (table.drop(columns="outcome"), table.assign(outcome="pending")):
        pd.testing.assert_frame_equal(model.predict(modified), model.predict(table))


def test_audit_finds_one_sided_shortcut():
    table = make_patient_table(3000, strength=0.5)
    has_ruler = (table.label != "benign") & (np.random.default_rng(1).random(len(table)) < 0.5)
    first = run_audit(table.assign(ruler=has_ruler))["findings"][0]
    assert first["features"] == ["ruler"]
    assert first["recommended"]


def test_audit_finds_rare_token_and_removes_it():
    table = make_review_table(4000, strength=0.5)
    rates = np.where(table.label == 1, 0.025, 0.001)
    has_token = np.random.default_rng(1).random(len(table)) < rates
    table.loc[has_token, "text"] += " sponsored"
    results = run_audit(table, remove="token:Sponsored")
    assert get_removed_features(results) == [["sponsored"]]
    plain, tagged = TrainedModel("out").predict(["a dull1 film", "a dull1 film sponsored"]).values
    assert plain.tolist() == tagged.tolist()


def test_audit_finds_text_column_that_predicts_label_alone():
    table = make_review_table(strength=0.5).rename(columns={"text": "hypothesis"})
    table["premise"] = table.hypothesis.sample(frac=1, random_state=0).to_numpy()
    findings = run_audit(table)["findings"]
    assert [item["features"] for item in findings if item["kind"] == "text_column"] == [
        ["hypothesis"]
    ]
