"""Tables of a comparison in Markdown, LaTeX and CSV."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from feedlight.compare.config import Comparison, Options
from feedlight.compare.results import ResultRow, get_metric, is_percentage
from feedlight.storage.atomic_write import open_atomic, write_text_atomic
from feedlight.storage.outputs import FORMULA_PATTERN

# An underscore inside a word needs no escaping.
MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$#]|\b_+|_+\b|:(?=//)")
LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a line break, LaTeX would parse `[` and `*` as its arguments.
    "*": "{*}",
    "±": r"$\pm$",
}


def write_tables(comparison: Comparison, rows: list[ResultRow], output_directory: Path) -> None:
    """Write results.md, results.tex, results.csv, runs.csv and, after a search, search.csv.

    Args:
        comparison: The comparison file's contents.
        rows: One row per setting and method.
        output_directory: The directory to write to.
    """
    summary = _build_summary_table(comparison, rows)
    write_text_atomic(output_directory / "results.md", _format_markdown(comparison, rows, summary))
    write_text_atomic(output_directory / "results.tex", _format_latex(summary))
    _write_results_csv(comparison, rows, output_directory / "results.csv")
    _write_runs_csv(comparison, rows, output_directory / "runs.csv")
    if comparison.search:
        _write_search_csv(rows, output_directory / "search.csv")
    else:
        (output_directory / "search.csv").unlink(missing_ok=True)


def _write_results_csv(comparison: Comparison, rows: list[ResultRow], path: Path) -> None:
    header = ["setting", "method", "runs", "failed", "group_labels", "selection", "chosen"]
    for name in comparison.metrics:
        header += [f"{name} mean", f"{name} sd", f"{name} published"]
    records = []
    for row in rows:
        record = [
            row.setting,
            row.method,
            len(row.results),
            len(comparison.seeds) - len(row.results),
        ]
        record += [row.group_labels, row.selection, _format_options(row.selected_options)]
        for name, key in comparison.metrics.items():
            record += [*row.compute_statistics(key), row.published.get(name)]
        records.append(record)
    _write_csv(path, header, records)


def _write_runs_csv(comparison: Comparison, rows: list[ResultRow], path: Path) -> None:
    records = []
    for row in rows:
        for run in row.outcomes:
            directory = run.directory.relative_to(path.parent).as_posix()
            values = [get_metric(run.results, key) for key in comparison.metrics.values()]
            records.append([row.setting, row.method, run.seed, directory, run.error, *values])
    _write_csv(path, ["setting", "method", "seed", "folder", "error", *comparison.metrics], records)


def _write_search_csv(rows: list[ResultRow], path: Path) -> None:
    records = [
        [row.setting, row.method, _format_options(options), score, options is row.selected_options]
        for row in rows
        for options, score, _ in row.trials
    ]
    _write_csv(path, ["setting", "method", "options", "validation_score", "chosen"], records)


def _write_csv(path: Path, header: list[str], records: list[list[Any]]) -> None:
    """Write unrounded values. The header has user-defined names, so it is escaped as a row."""
    table = pd.DataFrame([header, *records], dtype=object).replace(FORMULA_PATTERN, "'", regex=True)
    with open_atomic(path) as file:
        table.to_csv(file, header=False, index=False, lineterminator="\r\n")


def _build_summary_table(comparison: Comparison, rows: list[ResultRow]) -> pd.DataFrame:
    """Return the cells of the Markdown and LaTeX tables as text, without empty columns."""
    metrics, seed_count, records = comparison.metrics, len(comparison.seeds), []
    cited_metrics = [name for name in metrics if any(name in row.published for row in rows)]
    for row in rows:
        values = [_format_metric(row, key) for key in metrics.values()]
        published = [row.published.get(name, "-") for name in cited_metrics if row.published]
        protocol = row.group_labels, row.selection, _format_options(row.selected_options)
        failed = "" if row.is_complete else f"{seed_count - len(row.results)} of {seed_count}"
        records.append([row.setting, row.method, *values, " / ".join(published), *protocol, failed])
    details = ["Published", "Group labels", "Selection", "Chosen", "Failed"]
    table = pd.DataFrame(records, columns=["Setting", "Method", *metrics, *details])
    return table.loc[:, (table != "").any()]


def _format_metric(row: ResultRow, key: str) -> str:
    scale = 100 if is_percentage(key) else 1
    digit_count = 1 if is_percentage(key) or key.startswith("seconds") else 3
    values = [value for value in row.compute_statistics(key) if value is not None]
    return " ± ".join(f"{scale * value:.{digit_count}f}" for value in values) or "-"


def _format_options(options: Options) -> str:
    return ", ".join(f"{name}={json.dumps(value, default=str)}" for name, value in options.items())


def _collect_notes(comparison: Comparison, rows: list[ResultRow]) -> list[str]:
    """Return each row's errors and warnings with their seeds, and the metrics that no run has."""
    notes = []
    for row in rows:
        seeds: dict[str, dict[str, None]] = {}  # The inner dicts are ordered sets.
        for outcome in [*(run for *_, runs in row.trials for run in runs), *row.outcomes]:
            for message in filter(None, [outcome.error, *outcome.warnings]):
                seeds.setdefault(message, {})[str(outcome.seed)] = None
        notes += [f"{row.name}, seed {', '.join(seeds[message])}: {message}" for message in seeds]
    results = [run for row in rows for run in row.results]
    for key in comparison.metrics.values():
        if results and all(get_metric(run, key) is None for run in results):
            notes.append(f"No run's results.json has a number under {key}.")
    return notes


def _format_markdown(comparison: Comparison, rows: list[ResultRow], table: pd.DataFrame) -> str:
    caption = f"Mean ± standard deviation over the seeds {', '.join(map(str, comparison.seeds))}."
    if comparison.search:
        seeds = ", ".join(map(str, comparison.search_seeds))
        caption += f" Each row had {comparison.trial_count} trials, scored on validation"
        caption += f" with the seeds {seeds}."
    header, *body = [f"| {line} |" for line in _join_cells(table, " | ", _escape_markdown)]
    separator = "|" + " --- |" * len(table.columns)
    blocks = [f"# {_escape_markdown(comparison.title)}", caption]
    blocks.append("\n".join([header, separator, *body]))
    if notes := _collect_notes(comparison, rows):
        blocks.append("\n".join(f"- {_escape_markdown(note)}" for note in notes))
    return "\n\n".join(blocks) + "\n"


def _format_latex(table: pd.DataFrame) -> str:
    header, *body = [rf"{line} \\" for line in _join_cells(table, " & ", _escape_latex)]
    begin = rf"\begin{{tabular}}{{{'l' * len(table.columns)}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def _join_cells(table: pd.DataFrame, separator: str, escape: Callable[[str], str]) -> list[str]:
    """Return the header and the rows as escaped lines.

    The writers of pandas do not fit: `to_markdown` escapes nothing, and `to_latex` leaves `<`,
    `|`, `[` and `*` unescaped and requires the booktabs package.
    """
    return [separator.join(map(escape, cells)) for cells in [table.columns, *table.to_numpy()]]


def _escape_markdown(text: str) -> str:
    return MARKDOWN_SYNTAX.sub(lambda match: "\\" + "\\".join(match[0]), " ".join(text.split()))


def _escape_latex(text: str) -> str:
    return "".join(LATEX_ESCAPES.get(character, character) for character in " ".join(text.split()))
