"""Measure the example projects with and without their diffs, and the callback's overhead.

python benchmarks/projects.py --seeds 101 102 103

Requires SST-2 and MNIST under `$FEEDLIGHT_DATA`, and git. Time the overhead on an idle machine.
"""

import argparse
import contextlib
import io
import re
import runpy
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, median
from typing import Any

import lightning as L
import torch
from common import ROOT, print_header, print_row
from PIL import Image
from torch.utils.data import DataLoader

from feedlight.callbacks import EnvironmentCallback, FeedPartitionCallback
from feedlight.datamodules.sources.directories import get_data_directory
from feedlight.datamodules.sources.mnist import MNISTFiles
from feedlight.partition import Partition
from feedlight.utilities.warning_filters import suppress_lightning_warnings

Example = dict[str, Any]

SECTIONS = ["dict_batches", "transformers_classifier", "image_folder", "overhead"]
IMAGE_SIZE = 32
ROUND_COUNT = 21


def load_example(name: str, is_patched: bool) -> Example:
    """Copy an example to the working directory, and return its globals."""
    shutil.copy(ROOT / "examples" / name / "project.py", ".")
    if is_patched:
        subprocess.run(["git", "apply", ROOT / "examples" / name / "feedlight.diff"], check=True)
    return runpy.run_path("project.py")


def capture_accuracy(function: Callable[..., None], *args: Any) -> float:
    """Return the worst-group accuracy that a function prints."""
    with contextlib.redirect_stdout(output := io.StringIO()):
        function(*args)
    return float(re.findall(r"Worst-group test accuracy: (.*)", output.getvalue())[-1])


def train_transformer_on_true_groups(example: Example, path: Path, seed: int) -> None:
    """Run the patched example's second stage, with the marker as the attribute."""
    L.seed_everything(seed)
    train, test = example["read_phrases"](path)
    tokenizer = example["AutoTokenizer"].from_pretrained(example["MODEL_NAME"])
    partition = Partition(torch.tensor(train.labels.tolist()))
    partition.assign(torch.tensor(train.marker.tolist()))
    callbacks = [EnvironmentCallback(partition)]
    trainer = L.Trainer(max_epochs=1, enable_checkpointing=False, callbacks=callbacks)
    model = example["Model"](example["MODEL_NAME"])
    trainer.fit(model, example["create_loader"](train, tokenizer, batch_size=32))
    example["report_accuracy"](trainer, model, test, tokenizer)


def evaluate_text_example(name: str, path: Path, seed: int) -> list[float]:
    plain, patched = (load_example(name, is_patched) for is_patched in (False, True))
    accuracies = [capture_accuracy(example["main"], path, seed) for example in (plain, patched)]
    if name == "transformers_classifier":
        accuracies.append(capture_accuracy(train_transformer_on_true_groups, patched, path, seed))
    return accuracies


def write_digit_images(images: torch.Tensor, digits: torch.Tensor) -> None:
    """Write digits below and from 5, whose color matches 95 % of the classes outside the test."""
    generator = torch.Generator().manual_seed(0)
    for index in range(3000):
        split, label = ("train", "train", "train", "val", "test")[index % 5], int(digits[index] > 4)
        color = label ^ int(
            torch.rand((), generator=generator) < (0.5 if split == "test" else 0.05)
        )
        pixels = torch.zeros(28, 28, 3, dtype=torch.uint8)
        pixels[:, :, color] = images[index]
        (path := Path("images", split, str(label), f"{color}_{index}.png")).parent.mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(pixels.numpy()).save(path)


@torch.no_grad()
def evaluate_image_model(example: Example) -> float:
    """Return the worst-group test accuracy of the example's best checkpoint."""
    model = example["Model"].load_from_checkpoint("checkpoints/best.ckpt", "cpu").eval()
    transform = example["create_loaders"](Path("images"), IMAGE_SIZE)[1].dataset.transform
    test = example["ImageFolder"]("images/test", transform)
    is_correct = torch.cat([model(x).argmax(1) == y for x, y in DataLoader(test, 128)]).float()
    groups = torch.tensor([2 * label + int(Path(path).name[0]) for path, label in test.samples])
    return min(float(is_correct[groups == group].mean()) for group in groups.unique())


def evaluate_image_example(seed: int) -> list[float]:
    write_digit_images(*MNISTFiles().load_split("train")[:2])
    accuracies = []
    for is_patched in (False, True):
        example = load_example("image_folder", is_patched)
        shutil.rmtree("checkpoints", ignore_errors=True)
        with contextlib.redirect_stdout(io.StringIO()):
            example["main"]("images", image_size=IMAGE_SIZE, seed=seed)
        accuracies.append(evaluate_image_model(example))
    return accuracies


def time_scoring(path: Path) -> float:
    """Return the time of one assignment, divided by that of a hand-written loop."""
    example, feed = load_example("dict_batches", True), FeedPartitionCallback()
    data, model, ratios = example["Reviews"](path), example["Model"](), []

    @torch.no_grad()
    def score_by_hand() -> None:
        for dataset in (data.train_set, data.val_set):
            rows = []
            for batch in DataLoader(dataset, 256, collate_fn=example["collate_reviews"]):
                logits, labels = model(batch["input_ids"]).logits, batch["labels"]
                scores = logits.softmax(1).gather(1, labels[:, None])[:, 0]
                rows.append((logits.argmax(1) != labels, scores))
            list(map(torch.cat, zip(*rows, strict=True)))

    def time_rounds(trainer: L.Trainer, _: Any) -> None:
        for _ in range(ROUND_COUNT):
            start = time.perf_counter()
            feed.update_partitions(trainer, model)
            middle = time.perf_counter()
            score_by_hand()
            ratios.append((middle - start) / (time.perf_counter() - middle))

    callbacks = [L.pytorch.callbacks.LambdaCallback(on_train_epoch_end=time_rounds), feed]
    options = {"enable_checkpointing": False, "enable_progress_bar": False, "logger": False}
    L.Trainer(max_epochs=3, accelerator="cpu", callbacks=callbacks, **options).fit(model, data)
    return median(ratios)


@suppress_lightning_warnings()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(101, 104))
    args = parser.parse_args()
    path = get_data_directory(None).absolute() / "SST-2/train.tsv"
    print_header("Example", "Seed", "Worst group: plain, with the diff, true groups")
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for name in (section for section in args.sections if section != "overhead"):
            rows = []
            for seed in args.seeds:
                is_text = name != "image_folder"
                rows.append(
                    evaluate_text_example(name, path, seed)
                    if is_text
                    else evaluate_image_example(seed)
                )
                print_row(name, seed, ", ".join(f"{100 * value:.1f}" for value in rows[-1]))
            means = map(fmean, zip(*rows, strict=True))
            print_row(name, "mean", ", ".join(f"{100 * mean:.1f}" for mean in means))
        if "overhead" in args.sections:
            print(f"\nScoring takes {time_scoring(path):.2f}x the time of a hand-written loop.")


if __name__ == "__main__":
    main()
