"""The summaries that are printed at the start and at the end of a run."""

from pathlib import Path
from typing import Any

from feedlight.datamodules import EnvironmentDataModule
from feedlight.datamodules.custom.base import CustomDataModule
from feedlight.datamodules.custom.summary import format_data_lines
from feedlight.partition import format_environment
from feedlight.storage.outputs import format_file_list
from feedlight.utilities.terminal import join_printable_lines

MAX_GROUP_ROWS = 12
SELECTION_DESCRIPTIONS = {
    "worst_cell": "best validation accuracy on the worst (environment, class) cell",
    "accuracy": "best average validation accuracy",
    "worst_true_group": "best validation accuracy on the worst true group",
    "last": "the last epoch",
}


def print_data_summary(data: EnvironmentDataModule) -> None:
    """Print the classes, the column roles and the notes of user-supplied data.

    Args:
        data: The run's data module. Nothing is printed for a built-in dataset.
    """
    if isinstance(data, CustomDataModule):
        print(join_printable_lines(format_data_lines(data.describe_data())), flush=True)


def format_results(results: dict[str, Any], output_directory: Path) -> str:
    """Format a run's results for the console.

    Args:
        results: The contents of `results.json`.
        output_directory: The run's directory, whose files are listed.

    Returns:
        The accuracy table, the partition summary, any warning and the file list.
    """
    split = "test" if "test" in results else "validation"
    lines = [""]
    if results.get(split):
        columns = {"ERM (baseline)": results["erm"]} if "erm" in results else {}
        lines += _format_accuracy_table(split, columns | {results["objective"]: results[split]})
    for name, section in results.items():
        if name.startswith("test_") and section:
            lines.append(f"Accuracy on {name}: {section['accuracy']:.1%}")
    if "partition" in results:
        lines += _format_partition_summary(results["partition"])
        epoch, rule = results["selection"]["epoch"], results["selection"]["rule"]
        selected = f"epoch {epoch} (zero-based)" if epoch >= 0 else "the weights before fine-tuning"
        lines.append(f"Selected {selected}: {SELECTION_DESCRIPTIONS[rule]}")
        if results["validation"] and results["objective"] != "ERM":
            lines += _format_warnings(results["validation"])
        if results["checkpoint"]:
            lines.append(f"Resumed from {results['checkpoint']}")
    return "\n".join([*lines, format_file_list(output_directory)])


def _format_accuracy_table(split: str, columns: dict[str, dict[str, Any]]) -> list[str]:
    """Format one row per group, then the aggregates. `columns` maps model names to metrics."""
    summaries = list(columns.values())
    groups = summaries[-1]["groups"]
    worst_first = sorted(range(len(groups)), key=lambda index: groups[index]["accuracy"])
    rows = [[f"{split.capitalize()} accuracy", "samples", *columns]]
    for index in sorted(worst_first[:MAX_GROUP_ROWS]):
        group = groups[index]
        name = ", ".join(f"{key} {group[key]}" for key in ("label", "attribute") if key in group)
        accuracies = [f"{summary['groups'][index]['accuracy']:.1%}" for summary in summaries]
        rows.append([name, str(group["size"]), *accuracies])
    if (omitted_count := len(groups) - MAX_GROUP_ROWS) > 0:
        rows.append([f"({omitted_count} better groups)", "", *("" for _ in columns)])
    footer_index = len(rows)
    for name, key, sample_count in [
        ("average", "accuracy", str(sum(group["size"] for group in groups))),
        ("weighted by training frequency", "weighted_accuracy", ""),
        ("worst group" if "attribute" in groups[0] else "worst class", "worst_group_accuracy", ""),
    ]:
        if key in summaries[-1]:
            rows.append([name, sample_count, *(f"{summary[key]:.1%}" for summary in summaries)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, values, widths[1:])])
        for name, *values in rows
    ]
    separator = "-" * len(lines[0])
    return [lines[0], separator, *lines[1:footer_index], separator, *lines[footer_index:], ""]


def _format_partition_summary(partition: dict[str, Any]) -> list[str]:
    lines = []
    if len(sizes := partition["sizes"]) > 1:
        counts = [f"{format_environment(index)} {size:,}" for index, size in enumerate(sizes)]
        source = f"from {partition['file']}" if "file" in partition else partition["source"]
        lines.append(f"Environments ({source}): {', '.join(counts)} training samples")
    if partition["sufficiency_gap"] is not None:
        lines.append(f"Sufficiency gap: {partition['sufficiency_gap']:.3f} (1 is the maximum)")
    return lines


def _format_warnings(validation: dict[str, Any]) -> list[str]:
    class_count = len({cell["label"] for cell in validation["cells"]})
    if (accuracy := validation["worst_cell_accuracy"]) >= 1 / class_count:
        return []
    return [
        f"Warning: the worst validation cell is below chance ({accuracy:.1%}). Training may be "
        "too short, or the data may have no shortcut or too few conflicting samples."
    ]
