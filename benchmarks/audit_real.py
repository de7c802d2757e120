"""Evaluate `audit` on real data: known features, clean tables and removal.

python benchmarks/audit_real.py --seeds 101 102 103 104 105

With `--resample`, each seed also draws other validation and test splits.
audit_real_tasks.py lists the required files.
"""

import argparse
import contextlib
import io
import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

import pandas as pd
from audit_real_tasks import (
    IDENTITY_TERMS,
    KNOWN_FEATURE_TASKS,
    REPORTED_TABLES,
    SHORTCUT_COLUMNS,
    TUNING_TABLES,
    RealTask,
)
from audit_suite import POSITIVE_VERDICTS, compute_relative_time, evaluate_oracles
from common import print_header, print_row

from feedlight.audit import audit
from feedlight.trained import TrainedModel
from feedlight.utilities.warning_filters import suppress_lightning_warnings

Results = dict[str, Any]
# The values of the summary table, by figure name.
Summary = dict[str, str]

SECTIONS = ["known", "tuning", "reported", "removal"]


class Seeds(NamedTuple):
    """The `seed` and the `split_seed` of an audit."""

    training: int
    split: int


def run_audits(task: RealTask, seeds: Sequence[Seeds], **options: Any) -> Iterator[Results]:
    """Yield each seed's results, with `seed`, `data_path` and the temporary `output_directory`."""
    options |= task.options | ({} if task.image_list_name else {"concept_model": None})
    with tempfile.TemporaryDirectory() as directory:
        path = task.write_dataset(Path(directory))
        for seed, split_seed in seeds:
            output_directory = Path(directory, str(seed))
            with contextlib.redirect_stdout(io.StringIO()):
                results = audit(
                    path, output_directory, seed, False, split_seed=split_seed, **options
                )
            yield results | {"seed": seed, "data_path": path, "output_directory": output_directory}


def run_warmup() -> None:
    """Audit a small table, so that lazy imports do not count toward the first ERM's time."""
    list(run_audits(TUNING_TABLES["iris"], [Seeds(0, 0)]))


def get_features(results: Results, rank: float = 1) -> list[str]:
    """Return the features of the finding at `rank`, or an empty list if there is none."""
    return next((entry["features"] for entry in results["findings"] if entry["rank"] == rank), [])


def find_rank(results: Results, names: Sequence[str]) -> float:
    """Return the rank of the first finding that lists one of `names`, or infinity."""
    ranks = (entry["rank"] for entry in results["findings"] if set(entry["features"]) & set(names))
    return min(ranks, default=math.inf)


def compute_accuracy_loss(results: Results) -> float:
    """Return the test accuracy that the default model loses against ERM, in points."""
    return 100 * (results["erm"]["accuracy"] - results["test"]["accuracy"])


def format_rank(rank: float) -> str:
    return "none" if math.isinf(rank) else str(rank)


def format_fraction(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)} ({100 * fmean(outcomes):.0f} %)"


def format_times(results: Results) -> tuple[str, str]:
    return f"{sum(results['seconds'].values()):.1f}", f"{compute_relative_time(results):.2f}x"


def summarize_times(runs: Sequence[Results]) -> Summary:
    """Summarize the time against ERM alone, on tables and text."""
    ratios = [compute_relative_time(run) for run in runs if run["data"]["kind"] != "images"]
    if not ratios:
        return {}
    return {"relative time, median and maximum": f"{median(ratios):.2f}x, {max(ratios):.2f}x"}


def summarize_stability(runs_by_task: Sequence[Sequence[Results]]) -> Summary:
    """Summarize the agreement between seeds. Runs without any finding agree with each other."""
    if len(runs_by_task[0]) < 2:
        return {}
    identical, overlapping = [], []
    for runs in runs_by_task:
        has_one_verdict = len({run["verdict"] for run in runs}) == 1
        feature_sets = {frozenset(get_features(run)) for run in runs}
        has_overlap = len(feature_sets) == 1 or bool(frozenset.intersection(*feature_sets))
        identical.append(has_one_verdict and len(feature_sets) == 1)
        overlapping.append(has_one_verdict and has_overlap)
    return {
        "tasks with one verdict and one first finding": format_fraction(identical),
        "tasks with one verdict and a shared first feature": format_fraction(overlapping),
    }


def evaluate_known_features(tasks: dict[str, RealTask], seeds: Sequence[Seeds]) -> Summary:
    """Print the ranks of the known features. The time of an image task depends on the cache."""
    columns = ["Rank", "Verdict", "First finding", "Matching finding", "Delivered", "Worst group"]
    columns += ["Time (s)", "Relative time"]
    print_header("Task", "Seed", *columns)
    runs_by_task, meets_floor, meets_target = [], [], []
    for name, task in tasks.items():
        runs_by_task.append(runs := [])
        for run in run_audits(task, seeds):
            runs.append(run)
            ranks = [find_rank(run, names) for names in task.known_features]
            meets_floor.append(max(ranks) <= task.floor_rank)
            meets_target.append(max(ranks) <= task.target_rank)
            features = (", ".join(get_features(run, rank)) for rank in (1, max(ranks)))
            rank_text = ", ".join(map(format_rank, ranks))
            delivered = run["objective"], f"{100 * run['test']['worst_group_accuracy']:.1f}"
            values = rank_text, run["verdict"], *features, *delivered, *format_times(run)
            print_row(name, run["seed"], *values)
    return {
        "runs within the floor rank": format_fraction(meets_floor),
        "runs within the target rank": format_fraction(meets_target),
        **summarize_stability(runs_by_task),
        **summarize_times([run for runs in runs_by_task for run in runs]),
    }


def evaluate_clean_tables(
    tasks: dict[str, RealTask], seeds: Sequence[Seeds]
) -> list[list[Results]]:
    """Print one row per run, and return the runs of each task."""
    columns = ["Verdict", "First finding", "ERM", "Accuracy loss", "Time (s)", "Relative time"]
    print_header("Task", "Seed", *columns)
    runs_by_task = []
    for name, task in tasks.items():
        runs_by_task.append(runs := [])
        for run in run_audits(task, seeds):
            runs.append(run)
            accuracies = f"{100 * run['erm']['accuracy']:.1f}", f"{compute_accuracy_loss(run):.1f}"
            features = ", ".join(get_features(run))
            print_row(name, run["seed"], run["verdict"], features, *accuracies, *format_times(run))
    return runs_by_task


def summarize_clean_tables(runs_by_task: Sequence[Sequence[Results]]) -> Summary:
    runs = [run for task_runs in runs_by_task for run in task_runs]
    losses = list(map(compute_accuracy_loss, runs))
    is_positive = [run["verdict"] in POSITIVE_VERDICTS for run in runs]
    return {
        "runs that say `shortcut` or `leakage`": format_fraction(is_positive),
        "accuracy loss, mean and maximum": f"{fmean(losses):.2f}, {max(losses):.2f}",
        **summarize_stability(runs_by_task),
        **summarize_times(runs),
    }


def evaluate_shortcut_removal(results: Results) -> dict[str, float]:
    """Return each model's accuracy on the worst of the eight groups."""
    with contextlib.redirect_stdout(io.StringIO()):
        oracle = evaluate_oracles(results["output_directory"])
    erm, selected = (results[key]["worst_group_accuracy"] for key in ("erm", "test"))
    return {"ERM": erm, "After removal": selected, "True groups": oracle}


def evaluate_term_removal(results: Results) -> dict[str, float]:
    """Return each model's worst test accuracy by class and presence of an identity term."""
    test = pd.read_csv(results["data_path"], keep_default_na=False).query("split == 'test'")
    has_term = test.text.str.contains(rf"\b(?:{'|'.join(IDENTITY_TERMS)})\b", case=False)
    accuracies = {}
    for column, file_name in {"ERM": "erm.ckpt", "After removal": "model.ckpt"}.items():
        predictions = TrainedModel(results["output_directory"] / file_name).predict(test[["text"]])
        is_correct = predictions.prediction == test.label
        accuracies[column] = is_correct.groupby([test.label, has_term]).mean().min()
    return accuracies


# For each task, the `remove` option and the function that returns worst-group accuracies.
REMOVALS = {
    "two shortcuts": (SHORTCUT_COLUMNS, evaluate_shortcut_removal),
    "toxic comments": ([f"token:{term}" for term in IDENTITY_TERMS], evaluate_term_removal),
}


def evaluate_removals(names: Sequence[str], seeds: Sequence[Seeds]) -> Summary:
    """Print the worst-group accuracies, and the average accuracy after removal."""
    columns, summary = ["ERM", "After removal", "True groups", "Average after removal"], {}
    print_header("Task", "Seed", *columns)
    for name in names:
        (remove, evaluate_models), rows = REMOVALS[name], []
        for run in run_audits(KNOWN_FEATURE_TASKS[name], seeds, remove=remove):
            rows.append(row := evaluate_models(run) | {columns[-1]: run["test"]["accuracy"]})
            values = (f"{100 * row[column]:.1f}" if column in row else "" for column in columns)
            print_row(name, run["seed"], *values)
        for column, mean in pd.DataFrame(rows).drop(columns=columns[-1]).mean().items():
            summary[f"{name}, mean worst group: {column}"] = f"{100 * mean:.1f}"
    return summary


@suppress_lightning_warnings()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(101, 106))
    parser.add_argument("--only", nargs="+", default=[""], help="Substrings of task names.")
    parser.add_argument("--resample", action="store_true", help="Vary the split with the seed.")
    args = parser.parse_args()
    # The first seed, and not the default, so that no reported split is one that was tuned on.
    seeds = [Seeds(seed, seed if args.resample else args.seeds[0]) for seed in args.seeds]

    def select_tasks(section: str, tasks: dict[str, Any]) -> dict[str, Any]:
        """Return the requested tasks, and print the section's heading if there are any."""
        names = [name for name in tasks if any(substring in name for substring in args.only)]
        if section not in args.sections or not names:
            return {}
        print(f"\n## {section.capitalize()}\n", flush=True)
        return {name: tasks[name] for name in names}

    run_warmup()
    summaries, clean_runs = {}, []
    if tasks := select_tasks("known", KNOWN_FEATURE_TASKS):
        summaries["Known features"] = evaluate_known_features(tasks, seeds)
    for section, tables in {"tuning": TUNING_TABLES, "reported": REPORTED_TABLES}.items():
        if tasks := select_tasks(section, tables):
            clean_runs.append(runs_by_task := evaluate_clean_tables(tasks, seeds))
            summaries[f"Clean tables, {section}"] = summarize_clean_tables(runs_by_task)
    if len(clean_runs) == 2:
        summaries["Clean tables, all"] = summarize_clean_tables(clean_runs[0] + clean_runs[1])
    if tasks := select_tasks("removal", REMOVALS):
        summaries["Removal"] = evaluate_removals(list(tasks), seeds)
    if not summaries:
        parser.error(f"Expected `--only` to match a task of {args.sections}, got {args.only}.")
    print("\n## Summary\n")
    print_header("Section", "Figure", "Value")
    for section, summary in summaries.items():
        for figure, value in summary.items():
            print_row(section, figure, value)


if __name__ == "__main__":
    main()
