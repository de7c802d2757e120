"""The stages of a run, and the results that they report."""

import json

import pytest
import torch

from feedlight.errors import FeedlightError
from tests.support.helpers import (
    load_events,
    load_results,
    read_csv_rows,
)


def test_results_match_predictions_and_partition(run):
    cli = run.fit("--seed_everything=7")
    directory = cli.run.output_directory
    results = load_results(directory)
    assert (results["format_version"], results["seed"]) == (1, 7)
    assert results["config"]["model"]["class_path"] == "feedlight.modules.VREx"
    assert all(results["seconds"][stage] > 0 for stage in ("discovery", "training", "test"))

    best_path = directory / "checkpoints/best.ckpt"
    prediction_directory = run("predict", "--ckpt_path", best_path).run.output_directory
    rows = read_csv_rows(prediction_directory / "predictions.csv")
    predictions = torch.tensor([int(row["prediction"]) for row in rows])
    test = cli.datamodule.splits["test"]
    is_correct = (predictions == test.labels).double()
    assert results["test"]["accuracy"] == pytest.approx(is_correct.mean().item())
    for group in results["test"]["groups"]:
        mask = (test.labels == group["label"]) & (test.attributes == group["attribute"])
        assert group["size"] == mask.sum()
        assert group["accuracy"] == pytest.approx(is_correct[mask].mean().item())
    worst_accuracy = min(group["accuracy"] for group in results["test"]["groups"])
    assert results["test"]["worst_group_accuracy"] == worst_accuracy

    rows = read_csv_rows(directory / "partition.csv")
    assert list(rows[0]) == ["id", "split", "label", "environment", "score"]
    assert [row["split"] for row in rows] == ["train"] * 600 + ["val"] * 301
    assert all((float(row["score"]) > 0.5) == (row["environment"] == "0") for row in rows)
    assert sum(row["environment"] == "1" for row in rows[:600]) == results["partition"]["sizes"][1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "tag", "labels"),
    [
        ("worst_cell", "val/worst_cell_accuracy", []),
        ("accuracy", "val/accuracy", []),
        ("worst_true_group", "val/worst_group_accuracy", ["attribute"]),
    ],
)
def test_fit_tests_best_model_under_selection_rule(run, rule, tag, labels):
    cli = run.fit(f"--selection={rule}", "--trainer.max_epochs=8", "--model.schedule=constant")
    events = load_events(cli.run.output_directory, "training")
    curve = [event.value for event in events.Scalars(tag)]
    selection = cli.results["selection"]
    assert selection["rule"] == rule
    assert curve[selection["epoch"]] == max(curve) == pytest.approx(selection["score"])
    assert cli.results["true_labels_used"]["selection"] == labels

    best_path = cli.run.output_directory / "checkpoints/best.ckpt"
    assert (
        run("validate", "--ckpt_path", best_path).results["validation"] == cli.results["validation"]
    )
    assert run("test", "--ckpt_path", best_path).results["test"] == cli.results["test"]


def test_fit_logs_both_stages_to_tensorboard(run, mnist):
    options = ["--config=configs/colored_mnist/feed_vrex.yaml", "--trainer.log_every_n_steps=1"]
    directory = run("fit", *options, "--trainer.devices=1").run.output_directory
    shared_tags = (
        "train/loss risk/e1 partition/size_e1 partition/size_e2 partition/sufficiency_gap "
    )
    shared_tags += "shortcut/loss_aligned shortcut/loss_conflicting "
    for stage, stage_tags in {
        "discovery": "partition/changed_share",
        "training": "train/risk train/penalty risk/e2 val_groups/y0_a1 val_cells/e2_y0",
    }.items():
        tags = load_events(directory, stage).Tags()
        assert set((shared_tags + stage_tags).split()) <= set(tags["scalars"])
        assert sorted(tags["images"]) == ["samples/e1", "samples/e2"]
    final_losses = {
        kind: load_events(directory, "discovery").Scalars(f"shortcut/loss_{kind}")[-1].value
        for kind in ("aligned", "conflicting")
    }
    assert final_losses["aligned"] < 0.69 < final_losses["conflicting"]


def test_fast_dev_run_reports_random_partition(run):
    assert run.fit("--trainer.fast_dev_run=true").results["partition"]["source"] == "random"


def test_fit_rejects_network_with_wrong_output_count(run):
    linear = {"class_path": "torch.nn.Linear", "init_args": {"in_features": 4, "out_features": 5}}
    with pytest.raises(
        FeedlightError, match=r"Expected 2 network outputs \(one per class\), got 5"
    ):
        run.fit(f"--model.network={json.dumps(linear)}")


def test_fit_selects_last_epoch_without_validation(run):
    assert run.fit("--trainer.limit_val_batches=0").results["selection"]["rule"] == "last"


def test_evaluation_rejects_discovery_checkpoint(run):
    path = run.fit().run.output_directory / "checkpoints/discovery.ckpt"
    with pytest.raises(FeedlightError, match="contains the biased reference model"):
        run("test", "--ckpt_path", path)
