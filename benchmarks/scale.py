"""Measure how time and memory scale with the number of rows. Requires Linux and 6 GB of disk."""

import argparse
import json
import tempfile
from pathlib import Path

import generated
from common import ROOT, measure_python, print_header, print_row

OPTIONS = ["--data=Embeddings", "--data.path=arrays.npz", "--data.attribute=attribute"]
OPTIONS += ["--model=VREx", "--trainer.max_epochs=1", "--trainer.devices=1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[10**5, 10**6, 10**7])
    parser.add_argument("--seed", type=int, default=101)
    args = parser.parse_args()
    command = [ROOT / "train.py", "fit", *OPTIONS, f"--seed_everything={args.seed}"]
    print_header(
        "Rows", "Full process (s)", "Discovery (s)", "Peak heap (MiB)", "Gap", "Worst group"
    )
    for row_count in args.rows:
        with tempfile.TemporaryDirectory() as directory:
            generated.write_arrays(Path(directory), row_count, args.seed)
            usage = measure_python(*command, cwd=Path(directory))
            results = json.loads(Path(directory, "runs/version_0/results.json").read_text())
        print_row(
            f"{row_count:,}",
            f"{usage.seconds:.1f}",
            f"{results['seconds']['discovery']:.1f}",
            usage.heap_mib,
            f"{results['partition']['sufficiency_gap']:.3f}",
            f"{100 * results['test']['worst_group_accuracy']:.1f}",
        )


if __name__ == "__main__":
    main()
