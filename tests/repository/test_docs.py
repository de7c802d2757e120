"""Run the code blocks in the README and the user guides, and check their links.

The `torchrun` and SLURM blocks run in `tests/integration/test_nodes.py`, and
`examples/own_project.py` runs in `tests/integration/test_own_project.py`.
"""

import re
import runpy
import shlex
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import lightning as L
import numpy as np
import pytest
import torch
from PIL import Image

from feedlight.backbones import loading as backbones
from feedlight.commands import parser as commands
from tests.support.custom_data import make_patient_table
from tests.support.helpers import ROOT, extract_code_blocks, load_results, run_python
from tests.support.image_data import iterate_samples
from tests.support.project import ProjectDataModule, ProjectModel

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
SHORT_RUN = ["--trainer.max_epochs=1", "--trainer.devices=1"]

ignore_discovery_warnings = pytest.mark.filterwarnings("ignore::feedlight.errors.DiscoveryWarning")


def find_code_block(page, language, text):
    """Return the only `language` code block in `page` that contains `text`."""
    (block,) = (block for block in extract_code_blocks(page, language) if text in block)
    return block


def parse_arguments(command):
    """Return the arguments that follow `train.py` or `feedlight` in a shell command."""
    return shlex.split(re.split(r"(?:train\.py|\bfeedlight) ", command, maxsplit=1)[1])


def find_arguments(page, text):
    """Return the arguments of the only shell block in `page` that contains `text`."""
    return parse_arguments(find_code_block(page, "sh", text))


@pytest.fixture
def disable_gc_freeze(monkeypatch):
    """Keep `commands.main` from freezing the test process's garbage collector."""
    monkeypatch.setattr(commands, "freeze_gc_after_imports", nullcontext)


def test_readme_test_command_matches_ci():
    command = find_code_block("README.md", "sh", "[dev]").strip()
    assert command.endswith("pytest")
    assert command in (ROOT / ".ci/run").read_text()


@pytest.mark.parametrize("text", ["train.py fit", "feedlight fit"])
def test_readme_fit_command_reports_baseline(run, text):
    assert run(*find_arguments("README.md", text), *SHORT_RUN).results["erm"]


@pytest.mark.slow
@pytest.mark.usefixtures("disable_gc_freeze")
def test_readme_audit_command_writes_report():
    table = make_patient_table(200).rename(columns={"label": "diagnosis"})
    table.to_csv("data.csv", index=False)
    arguments = find_arguments("README.md", "feedlight audit")
    assert arguments == find_arguments("docs/audit.md", "feedlight audit")
    commands.main(arguments)
    assert Path("audit/report.html").is_file()


def test_readme_callback_example_ignores_shortcut():
    namespace = {"__name__": "example"}
    exec(find_code_block("README.md", "python", "FeedPartitionCallback"), namespace)
    is_conflicting = namespace["shortcut"] != namespace["y"]
    assert torch.equal(namespace["feed"].partition.environments, is_conflicting.long())
    inputs, labels = namespace["dataset"][is_conflicting]
    assert (namespace["model"](inputs).argmax(1) == labels).float().mean() > 0.4


def test_project_example_selects_on_worst_cell(monkeypatch):
    monkeypatch.setattr(L, "Trainer", partial(L.Trainer, devices=1))
    namespace = {"Model": ProjectModel, "data": ProjectDataModule()}
    exec(find_code_block("docs/own-project.md", "python", "FeedPartitionCallback"), namespace)
    assert namespace["checkpoint"].best_model_score > 0.5


def test_dataset_example_ignores_shortcut(capsys):
    exec(find_code_block("docs/own-project.md", "python", "Datasets("), namespace := {})
    assert namespace["results"]["test"]["worst_group_accuracy"] > 0.6


@ignore_discovery_warnings
def test_dataset_config_reads_image_directory(run):
    for image_id, _, label, attribute in iterate_samples():
        pixels = np.full((8, 8, 3), 200 * attribute, np.uint8)
        (path := Path(f"images/{label}/{image_id}.png")).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    Path("config.yaml").write_text(find_code_block("docs/own-project.md", "yaml", "Datasets"))
    assert run("fit", "--config=config.yaml", *SHORT_RUN).results["partition"]["sizes"][1] > 30


@pytest.mark.slow
@ignore_discovery_warnings
@pytest.mark.usefixtures("mnist")
def test_usage_commands_run_in_order(run):
    lines = "".join(extract_code_blocks("docs/usage.md", "sh")).splitlines()
    for line in lines:
        run(*parse_arguments(line), "--trainer.max_epochs=5", "--trainer.devices=1")
    assert len(list(Path("runs").glob("*/results.json"))) == len(lines) > 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("docs/data.md", "--data.train_conflict"),
        ("docs/devices.md", "bf16-mixed"),
        ("docs/methods.md", "EIIL"),
    ],
)
def test_guide_fit_command_reports_test_accuracy(run, page, text):
    assert run(*find_arguments(page, text), *SHORT_RUN).results["test"]["accuracy"] > 0


def test_files_example_reads_results_and_checkpoint(run):
    run.fit(*SHORT_RUN)
    namespace = {}
    exec(find_code_block("docs/files.md", "python", "results.json"), namespace)
    assert namespace["results"] == load_results("runs/version_0")
    assert namespace["checkpoint"]["state_dict"]


@ignore_discovery_warnings
@pytest.mark.usefixtures("waterbirds")
def test_waterbirds_command_reports_weighted_accuracy(run, backbone, monkeypatch):
    small_backbone = backbones._load_from_timm(backbone, None)
    monkeypatch.setattr(backbones, "_load_from_timm", lambda *_: small_backbone)
    arguments = find_arguments("docs/photographs.md", "waterbirds")
    overrides = ["--discovery.reference.lr=0.05", "--discovery.reference.weight_decay=0"]
    assert run(*arguments, *overrides, "--trainer.devices=1").results["test"]["weighted_accuracy"]


@pytest.mark.slow
def test_scale_benchmark_recovers_partition():
    output = run_python(ROOT / "benchmarks/scale.py", "--rows=2000").stdout
    sufficiency_gap = float(output.splitlines()[-1].split("|")[-3])
    assert sufficiency_gap > 0.9


@pytest.mark.slow
def test_accuracy_benchmark_prints_table():
    _, script = shlex.split(find_code_block("docs/results.md", "sh", "benchmarks/accuracy.py"))
    process = run_python(ROOT / script, ROOT / "configs/quickstart.yaml", "--seeds=101", *SHORT_RUN)
    assert re.search(r"\| `quickstart` \| [\d.]+ \| [\d.]+ \|", process.stdout)


def test_papers_command_names_existing_config():
    # The comparison has hundreds of runs. `tests/compare` parses every shipped config.
    subcommand, option, path = find_arguments("docs/papers.md", "configs/compare")
    assert (subcommand, option) == ("compare", "-c")
    assert (ROOT / path).is_file()


def test_documented_benchmarks_define_main(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    text = "".join(page.read_text("utf-8") for page in PAGES)
    scripts = set(re.findall(r"python (benchmarks/\w+\.py)", text))
    assert all(callable(runpy.run_path(str(ROOT / script))["main"]) for script in scripts)
    assert len(scripts) > 5


@pytest.mark.slow
def test_compare_example_reports_four_rows():
    Path("study.yaml").write_text(find_code_block("docs/compare.md", "yaml", "methods:"))
    arguments = find_arguments("docs/compare.md", "study.yaml")
    output = run_python(ROOT / "train.py", *arguments, "--seeds=101").stdout
    assert len(re.findall(r"\| (worst_cell|accuracy) \| model\.", output)) == 4


@pytest.mark.slow
@pytest.mark.usefixtures("disable_gc_freeze")
def test_tutorial_export_matches_predictions(run, capsys):
    page = "docs/tutorial.md"
    exec(find_code_block(page, "python", "load_breast_cancer"), {})
    for line in "".join(extract_code_blocks(page, "sh")).splitlines():
        if "pip install" in line or line == "python make_data.py":
            continue
        arguments = parse_arguments(line)
        if commands.is_standalone_command(arguments):
            commands.main(arguments)
        else:
            run(*arguments)
    output = capsys.readouterr().out
    for expected_line in find_code_block(page, "text", "Verdict").splitlines():
        assert expected_line in output
    predictions = [row.split(",")[1] for row in Path("predictions.csv").read_text().split()[1:]]
    export_example = find_code_block(page, "python", "torch.export.load")
    assert run_python("-c", export_example).stdout == f"{predictions}\n"


@pytest.mark.slow
def test_audit_python_example_exports_model(capsys):
    exec(find_code_block("docs/audit.md", "python", "load_digits"), {})
    assert re.search("^(no_shortcut|inconclusive) ", capsys.readouterr().out, re.MULTILINE)
    assert Path("digits_exported/model.pt2").is_file()


@pytest.mark.slow
def test_own_model_example_prints_findings(capsys):
    exec(find_code_block("docs/audit.md", "python", "RandomForestClassifier"), {})
    assert capsys.readouterr().out.count("interval") == 3


def test_own_data_command_trains_on_given_environments(run):
    make_patient_table(200).to_csv("data.csv", index=False)
    results = run(*find_arguments("docs/own-data.md", "--data.environment"), *SHORT_RUN).results
    assert results["partition"]["source"] == "given"


def test_vrex_loop_example_ignores_shortcut(capsys):
    exec(find_code_block("docs/own-project.md", "python", "risk_variance"), {})
    worst_group_accuracy = float(re.search(r"[\d.]+", capsys.readouterr().out)[0])
    assert worst_group_accuracy > 0.7


@pytest.mark.slow
def test_extension_examples_outperform_erm():
    page = "docs/extending.md"
    sources = extract_code_blocks(page, "python")
    for name, source in zip(["soft_worst", "low_confidence", "two_signals"], sources, strict=True):
        assert len(source.splitlines()) < 40
        Path(f"{name}.py").write_text(source)
    arguments = find_arguments(page, "feedlight fit")
    process = run_python(ROOT / "train.py", *arguments, "--trainer.devices=1", path=Path.cwd())
    match = re.search(r"worst group +([\d.]+)% +([\d.]+)%", process.stdout)
    erm_accuracy, robust_accuracy = map(float, match.groups())
    assert robust_accuracy > 65 > 55 > erm_accuracy


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documentation_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            # GitHub's anchors are lowercase, omit punctuation and replace spaces with hyphens.
            headings = re.findall(r"^#+ (.+)$", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
