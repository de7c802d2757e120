"""The HTML report: its headline, its `--remove` options, and its rendering in Chromium."""

import argparse
import copy
import re
import shlex
import shutil
from pathlib import Path
from unittest import mock

import pytest

from feedlight.audit.removal import parse_removal
from feedlight.audit.report.examples import split_tokens
from feedlight.audit.report.groups import summarize_models
from feedlight.audit.report.html import get_headline, write_report
from feedlight.audit.report.remove_options import format_name_option, format_rank_option
from tests.support.custom_data import (
    make_embedding_arrays,
    make_patient_table,
    make_review_table,
    run_audit,
    write_images,
)

BROWSER_PATH = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
OFFLINE_ARGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
HTML_PAYLOAD = "<img src=x onerror=alert(1)>{{7*7}}"
SITE_COLUMN = "</td><b>site"
PHONE_WIDTH, DESKTOP_WIDTH = 390, 1100
MEASURE_BARS = """bars => bars.map(bar => ({
    text: bar.querySelector('.value').textContent,
    track: bar.querySelector('.track').getBoundingClientRect().width,
    fill: bar.querySelector('.fill').getBoundingClientRect().width,
}))"""


@pytest.fixture(scope="module")
def report_arguments(tmp_path_factory):
    """The results, findings, builder and flagged samples of one audit of a table."""
    table = make_patient_table().replace({"Oslo": HTML_PAYLOAD, "benign": "=<i>benign"})
    table = table.rename(columns={"site": SITE_COLUMN})
    with mock.patch("feedlight.audit.pipeline.write_report") as writer:
        run_audit(table, tmp_path_factory.mktemp("audit"), remove=SITE_COLUMN)
    return writer.call_args.args[1:]


@pytest.fixture
def results(report_arguments):
    """A copy of that audit's results, which a test may modify."""
    return copy.deepcopy(report_arguments[0])


@pytest.fixture
def render_report(report_arguments, results):
    """A function that writes `results` to `out/report.html`, and returns its text without tags."""

    def render_text():
        _, findings, builder, flagged = report_arguments
        path = Path("out/report.html")
        path.parent.mkdir(exist_ok=True)
        write_report(path, results, findings[: len(results["findings"])], builder, flagged)
        body = path.read_text("utf-8").partition("<body>")[2]
        return " ".join(re.sub("<[^>]*>", "", body).split())

    return render_text


@pytest.fixture
def open_report():
    """A function that unfolds the report at phone width, and checks that it is self-contained."""
    if not BROWSER_PATH:
        pytest.skip("requires Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER_PATH, args=OFFLINE_ARGS)
        page = browser.new_page(viewport={"width": PHONE_WIDTH, "height": 800})
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))

        def open_page():
            url = Path("out/report.html").rename("standalone.html").absolute().as_uri()
            page.goto(url)
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_WIDTH
            page.locator("details").evaluate_all("all => all.forEach(item => item.open = true)")
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_WIDTH
            assert page.locator("script").count() == 0
            assert events == [url]
            return page

        yield open_page


def make_estimate(value):
    return {"value": value, "interval": [value - 0.01, value + 0.01]}


def make_test_group(label, size, accuracy):
    group = {"environment": 1, "label": label, "size": size, "accuracy": accuracy}
    return group | {"interval": make_estimate(accuracy)["interval"]}


@pytest.mark.parametrize(
    ("verdict", "assessment", "failing_group", "expected"),
    [
        ("leakage", "leakage", None, "The label leaks into the inputs"),
        ("shortcut", "shortcut", {"size": 20}, "The model depends on a shortcut"),
        ("inconclusive", "possible_shortcut", None, "The model may depend on a shortcut"),
        ("inconclusive", "failing_group", {"size": 20}, "The model fails on a group of samples"),
        ("no_shortcut", "no_failure", {"size": 20}, "The model fails on a group of samples"),
        ("no_shortcut", "no_failure", None, "No evidence of a shortcut was found"),
    ],
)
def test_headline_follows_verdict_and_failing_groups(verdict, assessment, failing_group, expected):
    findings = [{"assessment": assessment, "failing_group": failing_group}]
    assert get_headline({"verdict": verdict, "findings": findings}) == expected


def test_headline_accepts_stored_results_without_findings():
    assert get_headline({"verdict": "inconclusive"}) == "The audit is inconclusive"


@pytest.mark.parametrize(
    ("name", "is_token", "expected"),
    [
        ("site", False, "site"),
        ("the patient's $HOME", False, "the patient's $HOME"),
        ("-x y", False, "-x y"),
        ("auto", False, "column:auto"),
        ("2020", False, "column:2020"),
        ("rank:1", False, "column:rank:1"),
        ("token:a", False, "column:token:a"),
        ("#", True, "#"),
        ("-", True, "-"),
        ("3", True, "token:3"),
        ("auto", True, "token:auto"),
        ("claim", True, "token:claim"),
    ],
)
def test_name_option_survives_shell_and_argument_parser(name, is_token, expected):
    parser = argparse.ArgumentParser()
    parser.add_argument("--remove")
    option = format_name_option(name, is_token, ["Claim"] if is_token else [name])
    assert parser.parse_args(shlex.split(option, comments=True)).remove == expected


def test_rank_option_has_prefix_if_column_has_same_name():
    assert format_rank_option(3, ["site"]) == "--remove 3"
    assert format_rank_option(3, ["3"]) == "--remove rank:3"


def test_split_tokens_marks_complete_tokens_in_any_case():
    parts = split_tokens("Not <notable>", ["not", "<"])
    assert parts == [("Not", True), (" ", False), ("<", True), ("notable>", False)]


@pytest.mark.slow
def test_worst_group_excludes_groups_under_ten_samples(results):
    for key in ("erm", "robust"):
        results[key]["groups"] = [make_test_group(0, 9, 0.1), make_test_group(1, 10, 0.7)]
    erm, _ = summarize_models(results)
    assert (erm["worst_group"]["class"], erm["worst_group"]["value"]) == ("bösartig", 0.7)
    assert [group["size"] for group in erm["groups"]] == [10, 9]


def test_flagged_csv_escapes_formulas(report_arguments):
    path = report_arguments[2].context.run.output_directory / "flagged.csv"
    text = path.read_text("utf-8")
    assert ",'=<i>benign," in text and ",=" not in text


def test_report_renders_without_findings_or_robust_model(results, render_report):
    results["erm"]["groups"] = [make_test_group(0, 2, 0.5)]
    results |= {"verdict": "no_shortcut", "objective": "ERM", "robust": results["erm"]}
    results |= {"findings": [], "removal": {"requested": [], "findings": []}}
    text = render_report()
    assert "There are no findings" in text and "model.ckpt is ERM." in text
    assert "No group of the test split is that large" in text
    assert "robust.ckpt" not in text


def test_report_omits_missing_measurements_and_those_of_few_samples(results, render_report):
    first = results["findings"][0] | {"conflict_count": 2, "dependence": make_estimate(0.987)}
    first |= dict.fromkeys(["sensitivity", "separation", "residual", "recovery"])
    results["findings"] = [first]
    text = render_report()
    assert "only 2 conflicting samples" in text and "98.7 points" not in text
    assert "None" not in text and "Sensitivity" not in text


def test_report_names_external_model_and_moved_dependence(results, render_report):
    results |= {"external": results["erm"], "audited_model": "GradientBoosting"}
    change = results["removal"]["findings"][1]
    change["has_increased"] = True
    text = render_report()
    assert "Your model was audited: GradientBoosting" in text
    assert "model.ckpt is the robust model, because you passed --remove" in text
    assert f"depends more than ERM on {change['name']}" in text


def test_report_stays_small_with_1000_classes(results, render_report):
    classes = results["data"]["classes"] = [f"species {index}" for index in range(1000)]
    for key in ("erm", "robust"):
        results[key]["groups"] = [make_test_group(index, 20, 0.5) for index in range(1000)]
    for finding in results["findings"]:
        finding["groups"] = [finding["groups"][0] | {"class": name} for name in classes]
        finding["failing_group"] = finding["groups"][-1]
    text = render_report()
    assert "in 6 of 1,000 classes Class species 999" in text
    assert Path("out/report.html").stat().st_size < 200_000


@pytest.mark.slow
def test_table_report_shows_results_and_escapes_data(
    report_arguments, results, render_report, open_report
):
    render_report()
    assert Path("out/report.html").read_text("utf-8").count('" open>') == 5
    page = open_report()
    assert page.inner_text("h1") == "The model depends on a shortcut"
    assert "cannot prove" in page.inner_text("header")
    assert page.inner_text("#finding-1 h3") == f"1. The column “{SITE_COLUMN}”"
    assert HTML_PAYLOAD in page.locator("#finding-1 mark").all_inner_texts()
    assert "Class =<i>benign" in page.inner_text("#finding-1 .chart")
    assert page.locator("img").count() == 0
    assert page.locator("#average .value").all_inner_texts() == [
        f"{100 * results[model]['accuracy']:.1f}\u202f%" for model in ("erm", "robust")
    ]
    _, findings, builder, _ = report_arguments
    options = page.locator("#finding-1 .option").all_inner_texts()
    assert len(options) == 2
    for option in options:
        request = parse_removal(shlex.split(option)[1:], builder.modality, builder.pool)
        assert request.select_findings(findings, builder) == findings[:1]


@pytest.mark.slow
def test_bars_are_proportional_to_their_values(results, render_report, open_report):
    results["external"] = results["erm"]
    results["findings"][0]["groups"][0]["class"] = "x" * 200
    render_report()
    page = open_report()
    for width in (PHONE_WIDTH, DESKTOP_WIDTH):
        page.set_viewport_size({"width": width, "height": 800})
        for section in ("#findings", "#models"):
            bars = page.locator(f"{section} .bar").evaluate_all(MEASURE_BARS)
            track_width = bars[0]["track"]
            assert len(bars) >= 6 and track_width > 150
            for bar in bars:
                expected = track_width * float(bar["text"].split()[0]) / 100
                assert bar["track"] == pytest.approx(track_width, abs=0.1)
                assert bar["fill"] == pytest.approx(expected, abs=0.5)


@pytest.mark.slow
def test_text_report_highlights_tokens_and_escapes_text(open_report):
    table = make_review_table()
    run_audit(table.assign(text=table.text + " <img src=x>"))
    page = open_report()
    assert set(page.locator("#finding-1 mark").all_inner_texts()) == {"#", "ad"}
    assert "film #ad <img src=x>" in page.inner_text("#finding-1 .examples")
    assert page.locator("img").count() == 0


@pytest.mark.slow
def test_embedding_report_removes_by_rank_only(open_report):
    run_audit(make_embedding_arrays())
    options = open_report().locator(".option").all_inner_texts()
    assert options and all(re.fullmatch(r"--remove \d+", option) for option in options)


@pytest.mark.slow
def test_image_report_embeds_images(open_report, backbone):
    write_images(Path("images"), 200)
    run_audit("images", backbone=backbone, concept_model=None)
    page = open_report()
    assert page.locator("#finding-1 .examples img").count() >= 4
    assert all(page.evaluate("[...document.images].map(image => image.naturalWidth)"))
    assert Path("standalone.html").stat().st_size < 1_000_000
