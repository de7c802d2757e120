"""Run configs on several seeds, with one process per run, and print a Markdown table.

python benchmarks/accuracy.py                       # every ColoredMNIST config
python benchmarks/accuracy.py configs/quickstart.yaml --seeds 1 2 3
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from common import ROOT, print_header, print_row, run_fit


def format_accuracies(runs: Sequence[dict[str, Any]], section: str) -> list[str]:
    """Format the average and worst-group accuracy as mean ± standard deviation, in percent."""
    columns = []
    for key in ("accuracy", "worst_group_accuracy"):
        values = [100 * run[section][key] for run in runs]
        deviation = f" ± {stdev(values):.1f}" if len(values) > 1 else ""
        columns.append(f"{fmean(values):.1f}{deviation}")
    return columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(101, 106))
    args, options = parser.parse_known_args()

    print_header("Config", "Average", "Worst group", "Minimum gap", "Time (s)")
    for config in args.configs or sorted((ROOT / "configs/colored_mnist").glob("*.yaml")):
        runs, seconds = zip(*(run_fit(config, seed, *options) for seed in args.seeds), strict=True)
        gaps = [run["partition"]["sufficiency_gap"] for run in runs]
        min_gap = "" if None in gaps else f"{min(gaps):.3f}"
        if "test" in runs[0]:
            accuracies = format_accuracies(runs, "test")
            print_row(f"`{config.stem}`", *accuracies, min_gap, f"{fmean(seconds):.1f}")
        if "erm" in runs[0]:
            print_row("ERM baseline", *format_accuracies(runs, "erm"), "", "")


if __name__ == "__main__":
    main()
