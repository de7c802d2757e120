"""Time discovery plus training, alternating with SpuCo on the same data, network and steps.

pip install spuco && python benchmarks/peer.py      # on an idle machine
"""

import argparse
import json
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

import torch
from common import ROOT, print_header, print_row, time_python

from feedlight.datamodules import ColoredMNIST

FIT_SCRIPT = ROOT / "benchmarks/fit_call.py"
SPUCO_SCRIPT = ROOT / "benchmarks/spuco_run.py"
COMMON_OPTIONS = ["--data=ColoredMNIST", "--trainer.max_epochs=5", "--trainer.accelerator=cpu"]
METHOD_OPTIONS = {
    "eiil": ["--discovery.partitioner=EIIL", "--model=GroupDRO"],
    "jtt": ["--discovery.partitioner=ErrorSet", "--model=JTT", "--model.repeats=6"],
}
TIME_COLUMNS = {"seconds": "Full process (s)", "seconds_after_imports": "After imports (s)"}


def save_dataset(path: Path, seed: int) -> None:
    """Save the training and test tensors of ColoredMNIST for spuco_run.py."""
    data = ColoredMNIST(seed=seed)
    data.prepare_data()
    splits = [data.build(name) for name in ("train", "test")]
    torch.save([(split.inputs, split.labels, split.attributes) for split in splits], path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(101, 104))
    results = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory:
        for seed in parser.parse_args().seeds:
            save_dataset(data_path := Path(directory, "data.pt"), seed)
            for method, options in METHOD_OPTIONS.items():
                fit_command = [FIT_SCRIPT, *COMMON_OPTIONS, *options, f"--seed_everything={seed}"]
                commands = {
                    "SpuCo": [SPUCO_SCRIPT, method, data_path, seed],
                    "feedlight": [*fit_command, "--auto_precision=true"],
                    "feedlight, float32": fit_command,
                }
                for name, command in commands.items():
                    output, seconds = time_python(*command)
                    results[method, name].append(json.loads(output) | {"seconds": seconds})

    print_header("Method", "Run", *TIME_COLUMNS.values(), "Average", "Worst group")
    for (method, name), runs in results.items():
        values = []
        for key in TIME_COLUMNS:
            seconds = median(run[key] for run in runs)
            speedup = median(run[key] for run in results[method, "SpuCo"]) / seconds
            suffix = "" if name == "SpuCo" else f" ({speedup:.1f}x)"
            values.append(f"{seconds:.1f}{suffix}")
        for key in ("accuracy", "worst_group_accuracy"):
            values.append(f"{100 * fmean(run[key] for run in runs):.1f}")
        print_row(method, name, *values)


if __name__ == "__main__":
    main()
