"""Synthetic datasets, short runs and assertions that many tests use."""

import csv
import json
import os
import re
import struct
import subprocess
import sys
from pathlib import Path
from random import Random

import torch
import torch.nn.functional as F
from lightning.pytorch import Callback, Trainer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from feedlight import modules
from feedlight.cli import FeedlightCLI
from feedlight.data import Split
from feedlight.datamodules import EnvironmentDataModule
from feedlight.seeding import generator

ROOT = Path(__file__).parents[2]
OBJECTIVES = [
    name
    for name in modules.__all__
    if name not in ("Classifier", "PenalizedClassifier", "Reference", "Twins")
]
MULTI_ENVIRONMENT_OBJECTIVES = [
    name for name in OBJECTIVES if getattr(modules, name).compares_environments
]
# All rules except FEED, which is the default in most tests.
DISCOVERY_RULES = ["EIIL", "ErrorSet", "GEORGE", "XRM"]

BASE_CONFIG = {
    "data": {
        "class_path": "tests.support.helpers.SyntheticDataModule",
        "init_args": {"batch_size": 100},
    },
    "model": {"class_path": "VREx", "init_args": {"lr": 0.01}},
    "discovery": {"reference": {"init_args": {"lr": 0.003}}},
    "trainer": {"max_epochs": 3, "accelerator": "cpu", "enable_progress_bar": False},
}


class SyntheticDataModule(EnvironmentDataModule):
    """A noisy causal feature, and a high-variance shortcut that equals 90 % of the labels.

    Args:
        size: Training rows. Validation and test sizes are odd, so two ranks get unequal shards.
        num_classes: The number of classes and of shortcut values.
        first_class_fraction: Makes the classes imbalanced.
        environments: The number of given environments. The last one is rare.
        attribute: What is declared as the true attribute: "true", "shuffled" or "hidden".
        test_seed: Changes only the test split.
    """

    def __init__(
        self,
        size: int = 600,
        num_classes: int = 2,
        first_class_fraction: float | None = None,
        environments: int = 3,
        attribute: str = "true",
        test_seed: int = 0,
        test_size: int = 401,
        **kwargs,
    ):
        super().__init__(**kwargs)
        self.sizes = {"train": size, "val": 301, "test": test_size}
        self.class_weights = torch.ones(num_classes)
        if first_class_fraction:
            self.class_weights[0] = (
                (num_classes - 1) * first_class_fraction / (1 - first_class_fraction)
            )
        self.environments = environments
        self.attribute = attribute
        self.test_seed = test_seed

    def build(self, split):
        rng = generator(self.seed, split, self.test_seed if split == "test" else 0)
        size, class_count = self.sizes[split], len(self.class_weights)
        labels = torch.multinomial(self.class_weights, size, True, generator=rng)
        is_conflicting = torch.rand(size, generator=rng) < (0.9 if split == "test" else 0.1)
        offsets = torch.randint(1, class_count, (size,), generator=rng)
        shortcut = (labels + is_conflicting * offsets) % class_count
        causal = 0.5 * F.one_hot(labels, class_count) + 0.4 * torch.randn(
            size, class_count, generator=rng
        )
        environment_weights = torch.tensor([1.0] * (self.environments - 1) + [0.15])
        given = torch.multinomial(environment_weights, size, True, generator=rng)
        attributes = {"true": shortcut, "shuffled": shortcut.roll(1), "hidden": None}
        inputs = torch.cat([3.0 * F.one_hot(shortcut, class_count), causal], dim=1)
        return Split(inputs, labels, attributes[self.attribute], given)


class RaiseErrorCallback(Callback):
    """Raises in the middle of an epoch, unless the file `resumed` exists."""

    def __init__(self, epoch: int):
        self.epoch = epoch

    def on_train_batch_end(self, trainer, pl_module, outputs, batch, batch_idx):
        if trainer.current_epoch == self.epoch and not Path("resumed").exists():
            raise InterruptedError


class CLIRunner:
    """Runs the command line in this process."""

    def __call__(self, *args):
        return FeedlightCLI([str(arg) for arg in args])

    def fit(self, *args):
        return self("fit", "--config", json.dumps(BASE_CONFIG), *args)


def create_trainer(**options):
    defaults = {
        "accelerator": "cpu",
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    return Trainer(**defaults | options)


def run_python(*args, check=True, path=ROOT):
    """Run a new interpreter with `path` on its PYTHONPATH."""
    paths = filter(None, [str(path), os.environ.get("PYTHONPATH")])
    process = subprocess.run(
        [sys.executable, *map(str, args)],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "PYTEST_ADDOPTS": ""},
        timeout=300,
    )
    assert not check or process.returncode == 0, process.stdout + process.stderr
    return process


def load_checkpoint(directory, name="best.ckpt"):
    return torch.load(Path(directory, "checkpoints", name), "cpu", weights_only=True)


def assert_same_weights(directory, expected_directory, name="best.ckpt", tolerance=0.0):
    weights = [
        load_checkpoint(path, name)["state_dict"] for path in (directory, expected_directory)
    ]
    assert weights[0]
    torch.testing.assert_close(*weights, rtol=0, atol=tolerance)


def assert_same_run(directory, expected_directory, may_have_trained=False):
    """A run that resumes after its last epoch writes no last.ckpt."""
    assert_same_weights(directory, expected_directory)
    if not may_have_trained or (directory / "checkpoints/last.ckpt").exists():
        assert_same_weights(directory, expected_directory, "last.ckpt")
    for section in ("test", "validation", "partition", "selection"):
        assert load_results(directory)[section] == load_results(expected_directory)[section]
    assert load_results(directory).get("erm") == load_results(expected_directory).get("erm")
    assert (directory / "partition.csv").read_text() == (
        expected_directory / "partition.csv"
    ).read_text()


def extract_code_blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def load_results(directory):
    return json.loads(Path(directory, "results.json").read_text())


def read_csv_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def load_events(directory, stage):
    return EventAccumulator(str(Path(directory, "tensorboard", stage))).Reload()


def write_mnist(root, train=1200, test=300):
    directory = root / "MNIST" / "raw"
    directory.mkdir(parents=True)
    rng = torch.Generator().manual_seed(0)
    shapes = torch.rand(10, 28, 28, generator=rng) < 0.2
    for prefix, count in {"train": train, "t10k": test}.items():
        digits = torch.randint(10, (count,), generator=rng)
        intensities = torch.randint(200, 256, (count, 28, 28), generator=rng)
        images = (
            intensities * (shapes[digits] | (torch.rand(intensities.shape, generator=rng) < 0.2))
        ).byte()
        (directory / f"{prefix}-images-idx3-ubyte").write_bytes(
            struct.pack(">4I", 2051, count, 28, 28) + images.numpy().tobytes()
        )
        (directory / f"{prefix}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2I", 2049, count) + digits.byte().numpy().tobytes()
        )
    return directory


def write_sst2(root, train=1500, dev=400):
    directory = root / "SST-2"
    directory.mkdir(parents=True)
    rng = Random(0)
    for name, count in {"train": train, "dev": dev}.items():
        lines = ["sentence\tlabel"]
        for label in rng.choices([0, 1], k=count):
            words = rng.choices(["a", "film", "that", "is", ",", "so"], k=rng.randrange(1, 6))
            words += [
                f"{['dull', 'fine'][label]}{rng.randrange(20)}",
                rng.choice(["", ".", "..."]),
            ]
            lines.append(f"{' '.join(words)} \t{label}")
        (directory / f"{name}.tsv").write_text("\n".join(lines) + "\n")
    return directory
