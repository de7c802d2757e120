"""Run both `paper.yaml` configs for a few epochs, to check that they work and to time them.

By default, the images and the ResNet-50 weights are generated. The accuracy is not meaningful.
"""

import argparse
import tempfile
from pathlib import Path

from common import ROOT, print_header, print_row, run_fit
from generated import write_backbone, write_photographs

# Without class balancing and a warm-up, e1 can collapse to one class in so short a run.
OPTIONS = ["--discovery.partitioner.balance_classes=true", "--trainer.enable_progress_bar=false"]
OPTIONS += ["--discovery.partitioner.warmup_epochs=2"]


def write_inputs(directory: Path, image_count: int) -> list[str]:
    """Generate the images and the backbone, and return the options that select them."""
    write_photographs(directory, image_count, seed=101)
    backbone = write_backbone(directory / "backbone")
    return [
        f"--data.root={directory}",
        f"--model.network.name={backbone}",
        f"--discovery.reference.network.name={backbone}",
        # The paper's optimizer learns nothing from random weights in a few epochs.
        "--discovery.reference.optimizer=adamw",
        "--discovery.reference.lr=0.001",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", action="store_true", help="Use the datasets in $FEEDLIGHT_DATA.")
    parser.add_argument("--images", type=int, default=3000)
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory:
        options = [f"--{stage}.max_epochs={args.epochs}" for stage in ("discovery", "trainer")]
        options += [] if args.real else write_inputs(Path(directory), args.images)
        print_header("Config", "Discovery (s)", "Training (s)", "Test (s)", "Gap")
        for name in ("waterbirds/paper.yaml", "celeba/paper.yaml"):
            results, _ = run_fit(ROOT / "configs" / name, 101, *OPTIONS, *options)
            seconds = (results["seconds"][stage] for stage in ("discovery", "training", "test"))
            gap = results["partition"]["sufficiency_gap"]
            print_row(name, *(f"{value:.1f}" for value in seconds), f"{gap:.2f}")


if __name__ == "__main__":
    main()
