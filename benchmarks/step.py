"""Time a V-REx training step, alternating with a plain PyTorch loop. Use an idle machine."""

import json
import tempfile
import time
from contextlib import redirect_stdout
from io import StringIO
from statistics import median
from typing import Any

import torch
import torch.nn.functional as F
from common import print_header, print_row
from lightning.pytorch import Callback

from feedlight.cli import FeedlightCLI
from feedlight.data import Split
from feedlight.datamodules import EnvironmentDataModule
from feedlight.networks import MLP, ConvNet, LazyNetwork
from feedlight.utilities.warning_filters import suppress_lightning_warnings

BATCH_SIZE = 512
STEPS_PER_EPOCH = 40
ROUND_COUNT = 9
# The network class, its arguments and the input shape.
CASES = {
    "Linear, 2,048 features": (MLP, {"hidden": []}, [2048]),
    "MLP of 128 x 128, 100 features": (MLP, {"hidden": [128, 128]}, [100]),
    "The papers' MLP, 2 x 14 x 14": (MLP, {}, [2, 14, 14]),
    "ConvNet, 2 x 28 x 28": (ConvNet, {}, [2, 28, 28]),
}


class RandomDataModule(EnvironmentDataModule):
    """Random inputs, labels and environments."""

    def __init__(self, shape: list[int]) -> None:
        super().__init__(BATCH_SIZE)
        self.shape = shape

    def build(self, split: str) -> Split:
        sample_count = BATCH_SIZE * (STEPS_PER_EPOCH if split == "train" else 1)
        labels, environments = torch.randint(2, (2, sample_count))
        return Split(torch.rand(sample_count, *self.shape), labels, given_environments=environments)


class EpochTimer(Callback):
    """Records the duration of the last training epoch, excluding validation."""

    def on_train_epoch_start(self, *_: Any) -> None:
        self.start = time.perf_counter()

    def on_validation_start(self, *_: Any) -> None:
        self.seconds = time.perf_counter() - self.start


def time_feedlight_epoch(network_config: dict[str, Any], shape: list[int]) -> float:
    """Time the second epoch, with the CLI's default progress bar, logger and callbacks."""
    args = [f"--data={__name__}.RandomDataModule", f"--data.shape={shape}", "--environments=given"]
    args += ["--model=VREx", f"--model.network={json.dumps(network_config)}"]
    args += [f"--trainer.callbacks+={__name__}.EpochTimer"]
    args += ["--trainer.max_epochs=2", "--trainer.accelerator=cpu"]
    with tempfile.TemporaryDirectory() as directory, redirect_stdout(StringIO()):
        cli = FeedlightCLI(["fit", *args, f"--trainer.default_root_dir={directory}"])
    return cli.run.user_callbacks[0].seconds


def time_plain_epoch(network: LazyNetwork, shape: list[int]) -> float:
    """Time the second epoch of the equivalent plain PyTorch loop."""
    split = RandomDataModule(shape).build("train")
    network.build(shape, 2)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 2 * STEPS_PER_EPOCH)
    for _ in range(2):
        start = time.perf_counter()
        for rows in torch.randperm(len(split)).split(BATCH_SIZE):
            logits, environments = network(split.inputs[rows]), split.given_environments[rows]
            losses = F.cross_entropy(logits, split.labels[rows], reduction="none")
            risks = torch.zeros(2).index_add(0, environments, losses) / environments.bincount()
            optimizer.zero_grad()
            (risks.mean() + 10 * risks.var(correction=0)).backward()
            optimizer.step()
            scheduler.step()
    return time.perf_counter() - start


@suppress_lightning_warnings()
def main() -> None:
    print_header("Network", "feedlight (ms)", "Plain loop (ms)", "Ratio")
    for name, (network_class, args, shape) in CASES.items():
        config = {"class_path": f"feedlight.networks.{network_class.__name__}", "init_args": args}
        rounds = [
            (time_feedlight_epoch(config, shape), time_plain_epoch(network_class(**args), shape))
            for _ in range(ROUND_COUNT)
        ]
        feedlight_ms, plain_ms = (
            1000 * median(seconds) / STEPS_PER_EPOCH for seconds in zip(*rounds, strict=True)
        )
        ratio = median(seconds / plain_seconds for seconds, plain_seconds in rounds)
        print_row(name, f"{feedlight_ms:.1f}", f"{plain_ms:.1f}", f"{ratio:.2f}")


if __name__ == "__main__":
    main()
