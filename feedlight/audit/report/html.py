"""The self-contained HTML report of an audit."""

from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from feedlight.audit.findings import Finding, FindingBuilder
from feedlight.audit.flagged import CONFLICT, LABEL_ERROR
from feedlight.audit.report import groups
from feedlight.audit.report.examples import ExampleBuilder, encode_heat_map
from feedlight.audit.report.remove_options import format_name_option, format_rank_option
from feedlight.audit.verdict import MIN_GROUP_SIZE

OPEN_FINDING_COUNT = 5
# For estimates without a stored count. A wider interval comes from about ten samples or fewer.
MAX_INTERVAL_WIDTH = 0.5


def get_headline(results: dict[str, Any]) -> str:
    """Return the verdict as a sentence without a period. It contains no text from the data.

    Args:
        results: The contents of `results.json`.
    """
    verdict, findings = results["verdict"], results.get("findings", [])
    if verdict == "leakage":
        return "The label leaks into the inputs"
    if verdict == "shortcut":
        return "The model depends on a shortcut"
    if any(finding["assessment"] == "possible_shortcut" for finding in findings):
        return "The model may depend on a shortcut"
    if any(finding["failing_group"] for finding in findings):
        return "The model fails on a group of samples"
    if verdict == "inconclusive":
        return "The audit is inconclusive"
    return "No evidence of a shortcut was found"


def describe_groups(attribute: str | None) -> str:
    """Return a sentence that defines the groups of the worst-group accuracy.

    Args:
        attribute: The name of the attribute column, or `None` if the groups are inferred.
    """
    if attribute:
        return f"Each group is a combination of a class and a value of “{attribute}”."
    return "Groups are inferred from conflicts with any removed or recommended finding."


def write_report(
    path: Path,
    results: dict[str, Any],
    findings: list[Finding],
    builder: FindingBuilder,
    flagged: pd.DataFrame,
) -> None:
    """Render the report and write it to a file.

    Args:
        path: The HTML file to write.
        results: The audit's sections of `results.json`.
        findings: The findings, in the order of `results["findings"]`.
        builder: Provides the data, the pool and the audited model's errors.
        flagged: The return value of `flag_samples`.
    """
    examples = ExampleBuilder(builder, results["data"]["columns"])
    sections = [
        _build_finding_section(entry, finding, builder, examples)
        for entry, finding in zip(results["findings"], findings, strict=True)
    ]
    page = (
        _create_environment()
        .get_template("report.html.jinja")
        .render(
            results | {"findings": sections},
            headline=get_headline(results),
            has_external="external" in results,
            group_description=describe_groups(results["data"]["attribute"]),
            models=groups.summarize_models(results),
            errors=examples.describe_flagged(flagged[flagged["finding"] == LABEL_ERROR]),
            conflicts=examples.describe_flagged(
                flagged[flagged["finding"] == CONFLICT], _get_first_removed(results, findings)
            ),
        )
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def _build_finding_section(
    entry: dict[str, Any], finding: Finding, builder: FindingBuilder, examples: ExampleBuilder
) -> dict[str, Any]:
    candidate, modality = finding.candidate, builder.modality
    columns = [str(name) for name in modality.data.samples.table]
    options = [format_rank_option(entry["rank"], columns)]
    if candidate.kind in ("column", "value", "text_column", "token"):
        # The name of the feature itself. Its copies are removed with it.
        description = modality.describe(
            candidate, candidate.feature_indices, builder.pool, finding.outputs
        )
        name, is_token = description.features[0], candidate.kind == "token"
        if is_token or name in columns:  # A dimension of an array has no such name.
            options.append(format_name_option(name, is_token, columns))
    return entry | {
        "options": options,
        "chart_groups": groups.select_chart_groups(entry),
        "examples": examples.describe_finding(finding, entry["features"]),
        "heat_map": None if candidate.heat_map is None else encode_heat_map(candidate.heat_map),
    }


def _get_first_removed(
    results: dict[str, Any], findings: list[Finding]
) -> tuple[Finding, list[str]] | None:
    for change in results["removal"]["findings"]:
        if change["is_removed"] and change["rank"]:
            return findings[change["rank"] - 1], change["features"]
    return None


def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = "{:,}".format
    environment.filters["number"] = _format_number
    environment.tests["imprecise"] = _is_imprecise
    environment.globals |= {
        "MIN_GROUP_SIZE": MIN_GROUP_SIZE,
        "OPEN_FINDING_COUNT": OPEN_FINDING_COUNT,
    }
    return environment


def _is_imprecise(estimate: dict[str, Any] | None) -> bool:
    low, high = estimate["interval"] if estimate else (0, 0)
    return high - low > MAX_INTERVAL_WIDTH


def _format_number(value: float, unit: str = "") -> str:
    """Format a fraction. The bound of a normal interval can exceed 1, so it is clamped."""
    value = min(1.0, max(-1.0, value))
    return (f"{100 * value:z.1f}" if unit else f"{value:z.2f}").replace("-", "\N{MINUS SIGN}")
