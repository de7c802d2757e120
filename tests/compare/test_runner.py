"""The stages of a comparison: validation, search and runs."""

import json
from pathlib import Path
from statistics import fmean, stdev

import pytest

from feedlight.compare import compare
from feedlight.errors import FeedlightError
from tests.compare.helpers import ERM_OPTIONS, get_result_mtimes, write_comparison
from tests.support.helpers import (
    BASE_CONFIG,
    assert_same_weights,
    load_results,
    read_csv_rows,
)

pytestmark = pytest.mark.xdist_group("compare")


@pytest.mark.slow
def test_compare_aggregates_saved_runs_that_match_single_fits(run):
    methods = {"ERM": ERM_OPTIONS, "V-REx": {}, "DRO": {"model": "GroupDRO"}}
    methods["Oracle"] = {"model": "GroupDRO", "environments": "true_groups"}
    settings = {"600": {}, "900": {"data.size": 900}}
    curves = ["discovery/train/loss", "training/val/accuracy"]
    published = {"900": {"ERM": ["17.1 ± 0.4"]}}
    path = write_comparison(methods=methods, settings=settings, curves=curves, published=published)
    _, directory = compare(path)

    runs, rows = read_csv_rows(directory / "runs.csv"), read_csv_rows(directory / "results.csv")
    assert (len(runs), len(rows)) == (16, 8)
    for row, *row_runs in zip(rows, runs[::2], runs[1::2], strict=True):
        assert {(record["setting"], record["method"]) for record in row_runs} == {
            (row["setting"], row["method"])
        }
        results = [load_results(directory / record["folder"]) for record in row_runs]
        values = [result["test"]["accuracy"] for result in results]
        assert float(row["Average mean"]) == pytest.approx(fmean(values))
        assert float(row["Average sd"]) == pytest.approx(stdev(values))
        cell = f"{100 * fmean(values):.1f} ± {100 * stdev(values):.1f}"
        assert cell in (directory / "results.md").read_text()
        assert cell.replace("±", r"$\pm$") in (directory / "results.tex").read_text()
    assert [(row["group_labels"], row["selection"]) for row in rows[:4]] == [
        ("none", "accuracy"),
        ("none", "worst_cell"),
        ("none", "worst_cell"),
        ("attribute (training, selection)", "worst_cell"),
    ]
    assert rows[4]["Average published"] == "17.1 ± 0.4"
    assert all((directory / name).stat().st_size > 10_000 for name in ("results.png", "curves.png"))
    assert len(get_result_mtimes(directory / "discovery")) == 4  # One per setting and seed

    single_fit = run.fit(
        "--model=GroupDRO", "--data.size=900", "--seed_everything=2"
    ).run.output_directory
    assert_same_weights(single_fit, directory / runs[13]["folder"])
    assert_same_weights(
        single_fit,
        run("fit", "-c", directory / runs[13]["folder"] / "config.yaml").run.output_directory,
    )

    mtimes, report = get_result_mtimes(directory), (directory / "results.md").read_text()
    (directory / "results.md").unlink()
    compare(path)
    assert (get_result_mtimes(directory), (directory / "results.md").read_text()) == (
        mtimes,
        report,
    )


@pytest.mark.slow
def test_compare_reruns_after_option_change():
    first = compare(write_comparison(seeds=[1]))[0][0].outcomes[0]
    second = compare(write_comparison(seeds=[1], base=BASE_CONFIG | {"model.lr": "1e-6"}))[0][
        0
    ].outcomes[0]
    assert second.results["config"]["model"]["init_args"]["lr"] == 1e-6
    assert load_results(first.directory) == first.results != second.results


@pytest.mark.slow
def test_search_uses_equal_trial_counts_and_no_test_split():
    methods = {
        "Adjusted": {"model": "LogitAdjustment"},
        "DRO": {"model": "GroupDRO", "search": {"model.step_size": [0.1, 1]}},
    }
    search = {"seeds": [7], "trials": 2, "grid": {"model.lr": [1e-7, 0.01]}}
    rows, directory = compare(write_comparison(methods=methods, search=search, seeds=[1]))
    trials = [json.loads(path.read_text()) for path in get_result_mtimes(directory / "search")]
    assert len(trials) == 4
    assert all(trial["test"] == {} and trial["seed"] == 7 for trial in trials)
    for row in rows:
        scores = [runs[0].results["validation"]["worst_cell_accuracy"] for *_, runs in row.trials]
        assert row.selected_options == row.trials[scores.index(max(scores))][0]
        assert (
            row.results[0]["config"]["model"]["init_args"]["lr"] == row.selected_options["model.lr"]
        )
    assert rows[0].selected_options == {"model.lr": 0.01}
    assert [record["chosen"] for record in read_csv_rows(directory / "search.csv")].count(
        "True"
    ) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"methods": {"A": {}, "B": {"model.color": 1}}}, "(?s)Method 'B'.*color"),
        ({"methods": {"A": {"model.lr": -1}}}, "Method 'A': Expected `lr` > 0, got -1"),
        (
            {"methods": {"A": ERM_OPTIONS | {"discovery.max_epochs": 3}}},
            "discovery would be ignored",
        ),
        ({"methods": {"A": {"seed_everything": 3}}}, "`seed_everything` is set by `compare`"),
        (
            {"methods": {"A": {"trainer": {"devices": 2}}}},
            "one device per run, got `trainer.devices`=2",
        ),
        ({"methods": {"A": {"config": "none.yaml"}}}, "Config file not found: none.yaml"),
        ({"methods": {"A": {"selection": "last"}}, "search": {"seeds": [0]}}, "validation score"),
    ],
)
def test_compare_rejects_invalid_options_before_any_run(content, message):
    with pytest.raises(FeedlightError, match=message):
        compare(write_comparison(**content))
    assert not Path("runs").exists()
