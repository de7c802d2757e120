import json
from pathlib import Path

import pandas as pd
import pytest

from feedlight.audit import audit
from feedlight.audit.data_loading import create_modality
from feedlight.audit.detectors import feed
from feedlight.audit.detectors.base import Candidate
from feedlight.audit.modalities import base
from feedlight.audit.sample_pool import SamplePool
from feedlight.commands.parser import main
from feedlight.errors import FeedlightError
from feedlight.export import export
from feedlight.trained import TrainedModel
from tests.support.text_data import create_text_table, write_text_backbone

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def shorten_training(monkeypatch):
    hyperparameters = base.Hyperparameters(base.LINEAR_NETWORK, 0.02, 0.1, 36)
    monkeypatch.setattr(base, "select_mlp", lambda *_: hyperparameters)
    monkeypatch.setattr(feed, "MAX_EPOCHS", 3)


def run_audit(table, backbone, **options):
    return audit(table, "audit", progress=False, backbone=backbone, concept_model=None, **options)


def get_findings(results, kind):
    return {f["features"][0]: f for f in results["findings"] if f["kind"] == kind}


def get_removed(results):
    return [change for change in results["removal"]["findings"] if change["is_removed"]]


def test_audit_removes_a_token_and_stores_a_usable_model(tmp_path, run, capsys):
    write_text_backbone(tmp_path / "encoder")
    create_text_table().to_csv("table.csv", index=False)
    results = audit(
        "table.csv", "audit", 0, False, backbone="encoder", remove="never", concept_model=None
    )
    assert list(get_findings(results, "text_column")) == ["review"]
    (removed,) = get_removed(results)
    assert removed["rank"] == get_findings(results, "token")["never"]["rank"]

    table = create_text_table(200, seed=1, token_rates=(0, 1))
    erm, robust = TrainedModel("audit/erm.ckpt"), TrainedModel("audit")
    erm_accuracy, robust_accuracy = (
        (model.predict(table)["prediction"] == table["label"]).mean() for model in (erm, robust)
    )
    assert robust_accuracy > erm_accuracy + 0.1

    table.to_csv("new.csv", index=False)
    capsys.readouterr()
    main(["predict", "audit", "new.csv"])
    assert len(capsys.readouterr().out.splitlines()) == 1 + len(table)

    with pytest.raises(FeedlightError, match="text backbone"):
        export(robust, "exported")
    assert not Path("exported").exists()

    run("fit", "--config", "audit/config.yaml", "--trainer.default_root_dir=fit")
    fit_results = json.loads(Path("fit/version_0/results.json").read_text())
    assert fit_results["test"]["accuracy"] == pytest.approx(results["test"]["accuracy"])

    write_text_backbone(tmp_path / "encoder", seed=1)
    with pytest.raises(FeedlightError, match="have changed since training"):
        TrainedModel("audit")


@pytest.mark.parametrize("remove", [["context"], ["context", "never"]], ids="+".join)
def test_removed_column_does_not_affect_predictions(text_backbone, remove):
    table = create_text_table()
    table["predicted"] = (
        table["review"].str.contains("never").map({True: "negative", False: "positive"})
    )
    results = run_audit(table, text_backbone, remove=remove, predictions="predicted")
    assert next(iter(get_findings(results, "token"))) == "never"
    model = TrainedModel("audit")
    expected = model.predict(table)
    pd.testing.assert_frame_equal(model.predict(table.assign(context=table["review"])), expected)
    assert model.network[1].compares_environments == ("never" in remove)


def test_user_model_receives_raw_text(text_backbone):
    def classify(table):
        return ["negative" if "never" in review else "positive" for review in table["review"]]

    results = run_audit(create_text_table(), text_backbone, model=classify, remove=1)
    assert next(iter(get_findings(results, "token"))) == "never"
    assert get_findings(results, "text_column")["review"]["sensitivity"]["value"] > 0.2
    assert [change["rank"] for change in get_removed(results)] == [1]


def test_direction_is_described_by_its_correlated_tokens(text_backbone, tmp_path):
    options = {"backbone": text_backbone, "seed": 0}
    modality, _ = create_modality(create_text_table(), tmp_path, options, [], {"concepts": []})
    pool = SamplePool.from_splits(modality.data.splits, modality.read_features)
    token = modality.create_named_candidate("never", pool)
    outputs = pool.collect(token.apply).abs()  # Suggests class 1 where the token is absent.
    description = modality.describe(Candidate("direction", token.rule), (), pool, outputs)
    assert description.features[0] == "never"


def test_token_that_equals_the_label_is_leakage(text_backbone):
    results = run_audit(create_text_table(token_rates=(1, 0)), text_backbone, drop="context")
    assert (results["verdict"], results["findings"][0]["features"]) == ("leakage", ["never"])
    assert TrainedModel("audit").predict(["word1 bad never"])["prediction"].tolist() == ["negative"]
