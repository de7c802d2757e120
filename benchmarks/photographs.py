"""Time embedding, fine-tuning and a full run on Waterbirds, alternating with a baseline script.

    python benchmarks/photographs.py BASELINE.py

`BASELINE.py embed|finetune` must print one line of JSON with "images_per_second", and
`BASELINE.py xrm --features F.npy --seed N` one with "seconds_after_features" and
"worst_group_accuracy". Without a baseline, only feedlight is timed. Use an idle machine.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from common import ROOT, print_header, print_row, run_fit, time_python
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Timer

from feedlight.augmentation import RandomCrop
from feedlight.backbones.loading import RESNET_50, load_backbone
from feedlight.backbones.pretrained import Pretrained
from feedlight.datamodules import Waterbirds
from feedlight.modules import ERM
from feedlight.utilities.precision import select_precision
from feedlight.utilities.warning_filters import suppress_lightning_warnings

FINETUNING_IMAGE_COUNT = 640
BATCH_SIZE = 32


def measure_embedding_throughput() -> float:
    """Return the images per second for the validation split, with a cold feature cache."""
    load_backbone(RESNET_50, None)  # Exclude loading the weights from the measurement.
    with tempfile.TemporaryDirectory() as cache_directory:
        data = Waterbirds(cache=cache_directory)
        data.setup()
        start = time.perf_counter()
        data.setup("validate")
        return len(data.splits["val"]) / (time.perf_counter() - start)


def measure_finetuning_throughput() -> float:
    """Return the images per second when fine-tuning ResNet-50 on the CPU."""
    timer = Timer()
    Trainer(
        accelerator="cpu",
        precision=select_precision("cpu"),
        max_steps=FINETUNING_IMAGE_COUNT // BATCH_SIZE,
        limit_val_batches=0,
        callbacks=[timer],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    ).fit(ERM(Pretrained(), 1e-5, augmentation=RandomCrop()), Waterbirds(batch_size=BATCH_SIZE))
    return FINETUNING_IMAGE_COUNT / timer.time_elapsed("train")


def save_features(path: Path) -> None:
    """Save the features of all splits in the order of metadata.csv, whose IDs start at 1."""
    data = Waterbirds()
    for stage in ("fit", "test"):
        data.setup(stage)
    splits = data.splits.values()
    ids = torch.tensor([sample_id for split in splits for sample_id in split.ids])
    np.save(path, torch.cat([split[range(len(split))].inputs for split in splits])[ids.argsort()])


@suppress_lightning_warnings()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", nargs="?", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(101, 104))
    args = parser.parse_args()

    def run_baseline(*options: object) -> dict[str, Any]:
        return json.loads(time_python(args.baseline, *options)[0]) if args.baseline else {}

    # For each metric, one pair (feedlight, baseline) per seed.
    metrics: dict[str, list[tuple[float, float | None]]] = {}
    with tempfile.TemporaryDirectory() as directory:
        save_features(features_path := Path(directory, "features.npy"))
        for seed in args.seeds:
            results, seconds = run_fit(ROOT / "configs/waterbirds/feed.yaml", seed)
            xrm_results = run_baseline("xrm", "--features", features_path, "--seed", seed)
            measurements = {
                "Embedding (images/s)": (
                    measure_embedding_throughput(),
                    run_baseline("embed").get("images_per_second"),
                ),
                "Fine-tuning (images/s)": (
                    measure_finetuning_throughput(),
                    run_baseline("finetune").get("images_per_second"),
                ),
                "On features, full process (s)": (
                    seconds,
                    xrm_results.get("seconds_after_features"),
                ),
                "On features, worst-group accuracy": (
                    results["test"]["worst_group_accuracy"],
                    xrm_results.get("worst_group_accuracy"),
                ),
            }
            for name, pair in measurements.items():
                metrics.setdefault(name, []).append(pair)

    print_header("Median", "feedlight", "Baseline")
    for name, pairs in metrics.items():
        columns = zip(*pairs, strict=True)
        print_row(name, *("" if None in values else f"{median(values):.3g}" for values in columns))


if __name__ == "__main__":
    main()
