"""The console summary of an audit."""

from pathlib import Path
from typing import Any

from feedlight.audit.report.groups import summarize_models
from feedlight.audit.report.html import describe_groups
from feedlight.datamodules.custom.summary import format_data_lines
from feedlight.utilities.terminal import join_printable_lines

MAX_LISTED_FINDINGS = 10


def format_summary(results: dict[str, Any], output_directory: str | Path) -> str:
    """Return the data summary, the verdict, the findings and the test accuracies as text.

    Args:
        results: The return value of `audit`.
        output_directory: The output directory of the audit.
    """
    sections = [
        format_data_lines(results["data"]),
        [f"Verdict: {results['verdict']}. {results['reason']}"],
        _format_findings(results),
        _format_accuracies(results),
        _format_outputs(results, Path(output_directory)),
    ]
    return join_printable_lines([line for lines in sections if lines for line in ["", *lines]])


def _format_findings(results: dict[str, Any]) -> list[str]:
    rows: list[tuple[str, ...]] = [
        ("Rank", "Assessment", "Covers", "Predicts", "Dependence", "Feature")
    ]
    for finding in results["findings"][:MAX_LISTED_FINDINGS]:
        values = (_format_estimate(finding[key]) for key in ("coverage", "accuracy", "dependence"))
        rows.append((finding["rank"], finding["assessment"], *values, finding["name"]))
    lines = ["{:>4}  {:<18}{:>7}{:>10}{:>12}  {}".format(*row) for row in rows]
    if (omitted_count := len(results["findings"]) - MAX_LISTED_FINDINGS) > 0:
        lines.append(f"The report lists {omitted_count} more.")
    return lines if results["findings"] else []


def _format_accuracies(results: dict[str, Any]) -> list[str]:
    lines = [f"{'Test accuracy':<14}{'average':>9}{'worst group':>13}"]
    for model in summarize_models(results):
        average, worst_group = (_format_estimate(model[key]) for key in ("average", "worst_group"))
        lines.append(f"{model['name']:<14}{average:>9}{worst_group:>13}")
    lines.append(describe_groups(results["data"]["attribute"]))
    for key, prefix in {
        "is_removed": "is trained without",
        "has_increased": "depends more on",
    }.items():
        if names := [item["name"] for item in results["removal"]["findings"] if item[key]]:
            lines.append(f"The robust model {prefix} {'; '.join(names)}.")
    return lines


def _format_estimate(estimate: dict[str, Any] | None) -> str:
    return f"{estimate['value']:.1%}" if estimate else "-"


def _format_outputs(results: dict[str, Any], directory: Path) -> list[str]:
    is_erm = results["objective"] == "ERM"
    lines = [f"Delivered model: {'ERM' if is_erm else 'robust'}, in {directory / 'model.ckpt'}"]
    if is_erm and results["robust"]["objective"] != "ERM":
        lines.append(f"Robust model: {directory / 'robust.ckpt'} (--remove delivers it)")
    return [*lines, f"Report: {directory / 'report.html'}"]
