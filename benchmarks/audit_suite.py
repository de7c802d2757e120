"""Evaluate `audit` on the tasks in audit_tasks.py. Requires MNIST, SST-2, Adult and Waterbirds.

python benchmarks/audit_suite.py --half reported --seeds 101 102 103
"""

import argparse
import contextlib
import io
import itertools
import os
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from audit_tasks import REPORTED_TASKS, TUNING_TASKS, Task
from common import print_header, print_row
from sklearn.ensemble import HistGradientBoostingClassifier

from feedlight.audit import audit
from feedlight.cli import FeedlightCLI
from feedlight.datamodules import Table
from feedlight.storage.instantiation import instantiate_from_config
from feedlight.utilities.warning_filters import suppress_lightning_warnings

MIN_GROUP_SIZE = 30
POSITIVE_VERDICTS = ("shortcut", "leakage")
PERCENT_COLUMNS = ["ERM", "Selected model", "True groups", "Gap closed", "Gradient boosting"]
COLUMNS = ["Samples", "Verdict", "Correct", *PERCENT_COLUMNS, "Time (s)", "Relative time"]


def compute_worst_group_accuracy(metrics: dict[str, Any]) -> float:
    """Return the worst-group accuracy from a test section of `results.json`.

    The minimum over many groups below `MIN_GROUP_SIZE` is dominated by noise. In that case, the
    conflicting samples of each class are merged into one group.
    """
    groups = metrics["groups"]
    if min(group["size"] for group in groups) >= MIN_GROUP_SIZE or len(groups) <= 4:
        return metrics["worst_group_accuracy"]
    groups_by_class: dict[int, list[dict[str, Any]]] = {}
    for group in groups:
        if group["attribute"] != group["label"]:
            groups_by_class.setdefault(group["label"], []).append(group)
    return min(
        fmean([group["accuracy"] for group in merged], [group["size"] for group in merged])
        for merged in groups_by_class.values()
    )


def compute_relative_time(results: dict[str, Any]) -> float:
    """Return the time of all stages, divided by the time that ERM alone requires."""
    seconds = results["seconds"]
    return sum(seconds.values()) / sum(seconds[stage] for stage in ("data", "features", "erm"))


def evaluate_oracles(audit_directory: Path) -> float:
    """Return the higher worst-group accuracy of two objectives trained with the true groups.

    Both use the same network and number of steps as the audit.
    """
    config = audit_directory / "runs/ERM/version_0/config.yaml"
    options = [
        "--environments=true_groups",
        "--selection=worst_true_group",
        f"--trainer.default_root_dir={audit_directory}/oracles",
        "--trainer.enable_progress_bar=false",
    ]
    runs = [
        FeedlightCLI(["fit", f"--config={config}", f"--model={objective}", *options]).results
        for objective in ("GroupBalancedERM", "LogitAdjustment")
    ]
    return max(compute_worst_group_accuracy(run["test"]) for run in runs)


def evaluate_gradient_boosting(data_config: dict[str, Any]) -> float | None:
    """Return the test accuracy of gradient boosting, or `None` unless the data is non-text columns.

    The model uses the same columns as the audit, and is trained on the validation split too.
    """
    data = instantiate_from_config(data_config)
    if not isinstance(data, Table) or any(column["kind"] == "text" for column in data.columns):
        return None
    data.setup()
    train, val, test = data.splits.values()
    is_categorical = [column["kind"] == "category" for column in data.columns]
    model = HistGradientBoostingClassifier(categorical_features=is_categorical, random_state=0)
    model.fit(torch.cat([train.inputs, val.inputs]), torch.cat([train.labels, val.labels]))
    return model.score(test.inputs, test.labels)


def evaluate_task(task: Task, directory: Path, seed: int) -> dict[str, Any]:
    """Audit one task, and return its values by column name."""
    path, options = task.write_dataset(directory / "data", seed)
    options |= {"remove": "auto", "concept_model": None}
    results = audit(path, directory / "out", seed, progress=False, **options)
    row = {
        "Samples": sum(results["data"]["sizes"].values()),
        "Verdict": results["verdict"],
        "Correct": (results["verdict"] in POSITIVE_VERDICTS) == task.has_shortcut,
        "Time (s)": f"{sum(results['seconds'].values()):.1f}",
        "Relative time": f"{compute_relative_time(results):.2f}x",
    }
    if not task.has_shortcut:
        return row | {
            "ERM": results["erm"]["accuracy"],
            "Selected model": results["test"]["accuracy"],
            "Gradient boosting": evaluate_gradient_boosting(results["config"]["data"]),
        }
    erm = compute_worst_group_accuracy(results["erm"])
    selected = compute_worst_group_accuracy(results["test"])
    oracle = evaluate_oracles(directory / "out")
    gap_closed = min((selected - erm) / (oracle - erm), 1.0) if oracle > erm else None
    return row | {
        "ERM": erm,
        "Selected model": selected,
        "True groups": oracle,
        "Gap closed": gap_closed,
    }


def format_value(column: str, value: Any) -> str:
    if value is None:
        return ""
    return f"{100 * value:.1f}" if column in PERCENT_COLUMNS else str(value)


def print_summary(rows: list[dict[str, Any]]) -> None:
    """Print the summary figures. A run in which the true groups do not beat ERM has no gap."""
    gaps = [row["Gap closed"] for row in rows if row.get("Gap closed") is not None]
    losses = [row["ERM"] - row["Selected model"] for row in rows if "True groups" not in row]
    print()
    print_header("Figure", "Value", "Runs")
    print_row("Correct verdicts", sum(row["Correct"] for row in rows), len(rows))
    if gaps:
        print_row("Mean gap closed (%)", f"{100 * fmean(gaps):.1f}", len(gaps))
    if losses:
        print_row("Largest loss without a shortcut", f"{100 * max(losses):.1f}", len(losses))


@suppress_lightning_warnings()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=["tuning", "reported"], default="reported")
    parser.add_argument("--seeds", nargs="+", type=int, default=[101])
    parser.add_argument("--only", nargs="+", default=[""], help="Substrings of task names.")
    parser.add_argument("--keep", type=Path, help="A new directory for the datasets and audits.")
    args = parser.parse_args()
    tasks = TUNING_TASKS if args.half == "tuning" else REPORTED_TASKS
    names = [name for name in tasks if any(substring in name for substring in args.only)]
    print_header("Task", "Seed", *COLUMNS)
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for seed, name in itertools.product(args.seeds, names):
            # With a cold cache for each seed, the time includes embedding.
            os.environ["XDG_CACHE_HOME"] = str(Path(directory, "cache", str(seed)))
            task_directory = Path(args.keep or directory, name, str(seed))
            with contextlib.redirect_stdout(io.StringIO()):
                rows.append(row := evaluate_task(tasks[name], task_directory, seed))
            print_row(name, seed, *(format_value(column, row.get(column)) for column in COLUMNS))
    print_summary(rows)


if __name__ == "__main__":
    main()
