"""Time fine-tuning on one and on two CPU ranks, with one thread per rank. Use an idle machine."""

import argparse
import os
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from common import ROOT, print_header, print_row, run_fit
from lightning.pytorch import Callback, Trainer

CONFIG = ROOT / "configs/waterbirds/finetune.yaml"
OPTIONS = ["--model=ERM", "--environments=none", "--model.network.fit_head=false"]
OPTIONS += ["--trainer.limit_val_batches=0", "--trainer.limit_test_batches=0"]
OPTIONS += ["--trainer.accelerator=cpu", "--trainer.logger=false", "--data.num_workers=0"]


class StepClock(Callback):
    """A callback that appends the end time of each step to a file, on rank 0."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.is_global_zero:
            with self.path.open("a") as file:
                print(time.perf_counter(), file=file)


def time_step(rank_count: int, step_count: int, seed: int) -> float:
    """Return the mean duration in seconds of the steps after the first, which includes start-up."""
    options = [f"--trainer.devices={rank_count}", f"--trainer.limit_train_batches={step_count + 1}"]
    with tempfile.NamedTemporaryFile("r") as file:
        options += ["--trainer.callbacks+=ranks.StepClock", f"--trainer.callbacks.path={file.name}"]
        run_fit(CONFIG, seed, *OPTIONS, *options)
        first, *_, last = map(float, file)
    return (last - first) / step_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[101])
    parser.add_argument("--steps", type=int, default=4)
    args = parser.parse_args()
    paths = [str(ROOT / "benchmarks"), os.environ.get("PYTHONPATH")]
    os.environ.update(OMP_NUM_THREADS="1", PYTHONPATH=os.pathsep.join(filter(None, paths)))

    rounds = [[time_step(count, args.steps, seed) for count in (1, 2)] for seed in args.seeds]
    one_rank, two_ranks = map(median, zip(*rounds, strict=True))
    print_header("One rank (s per step)", "Two ranks (s per step)", "Speedup")
    print_row(f"{one_rank:.2f}", f"{two_ranks:.2f}", f"{one_rank / two_ranks:.2f}")


if __name__ == "__main__":
    main()
