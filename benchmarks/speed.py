"""Time feed_vrex, including discovery, alternating with two plain PyTorch baselines.

    python benchmarks/speed.py BASELINE.py

`BASELINE.py published|bare --seed N` must print one line of JSON with "accuracy" and
"seconds_after_imports". Without a baseline, only feedlight is timed. Use an idle machine.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean, median

from common import ROOT, print_header, print_row, run_fit, time_python

CONFIG = ROOT / "configs/colored_mnist/feed_vrex.yaml"
FIT_SCRIPT = ROOT / "benchmarks/fit_call.py"
CLI_RUN, PYTHON_RUN = "feedlight, CLI", "feedlight, Python call"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", nargs="?", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(101, 104))
    args = parser.parse_args()

    # The seed is appended to each command.
    commands = {PYTHON_RUN: [FIT_SCRIPT, f"--config={CONFIG}", "--seed_everything"]}
    if args.baseline:
        commands |= {name: [args.baseline, name, "--seed"] for name in ("bare", "published")}
    process_seconds: dict[str, list[float]] = {name: [] for name in [CLI_RUN, *commands]}
    call_seconds: dict[str, list[float]] = {name: [] for name in commands}
    accuracies: dict[str, list[float]] = {name: [] for name in process_seconds}
    for seed in args.seeds:
        results, seconds = run_fit(CONFIG, seed)
        process_seconds[CLI_RUN].append(seconds)
        accuracies[CLI_RUN].append(results["test"]["accuracy"])
        for name, command in commands.items():
            output, seconds = time_python(*command, seed)
            metrics = json.loads(output)
            process_seconds[name].append(seconds)
            call_seconds[name].append(metrics["seconds_after_imports"])
            accuracies[name].append(metrics["accuracy"])

    print_header("Run", "Full process (s)", "After imports (s)", "Average accuracy")
    for name, durations in process_seconds.items():
        after_imports = f"{median(call_seconds[name]):.2f}" if name in call_seconds else ""
        accuracy = f"{100 * fmean(accuracies[name]):.1f}"
        print_row(name, f"{median(durations):.2f}", after_imports, accuracy)
    if args.baseline:
        speedup = median(process_seconds["published"]) / median(process_seconds[CLI_RUN])
        time_ratio = median(call_seconds[PYTHON_RUN]) / median(call_seconds["bare"])
        print(f"\nFull process: {speedup:.1f}x the speed of the `published` baseline.")
        print(f"After imports: {time_ratio:.2f}x the time of the `bare` baseline.")


if __name__ == "__main__":
    main()
