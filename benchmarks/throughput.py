"""Time embedding and fine-tuning, alternating with a tuned plain PyTorch loop, on one device.

The images and the ResNet-50 weights are generated, so nothing is downloaded. Both sides decode the
same files, and use channels-last memory format and the same precision. Embedding is timed from a
cold cache, and fine-tuning after its first epoch. Use an idle machine.
"""

import argparse
import copy
import os
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
import torch.nn.functional as F
from common import print_header, print_row
from generated import write_backbone, write_photographs
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import LambdaCallback
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from feedlight.backbones import Pretrained
from feedlight.backbones.loading import load_backbone
from feedlight.datamodules import Waterbirds
from feedlight.modules import ERM
from feedlight.utilities.precision import select_device, select_precision
from feedlight.utilities.warning_filters import suppress_lightning_warnings

DEVICE = select_device()
PRECISION = select_precision(DEVICE.type)
IS_CUDA = DEVICE.type == "cuda"
BATCH_SIZE = 128 if IS_CUDA else 16
EPOCH_COUNT = 3


def read_clock() -> float:
    """Return the time after the device has finished its queued work."""
    if IS_CUDA:
        torch.cuda.synchronize()
    return time.perf_counter()


class PlainDataset(Dataset):
    """The images of some splits, as `uint8` pixels with their labels."""

    def __init__(self, root: str, splits: list[str]) -> None:
        self.directory, entries = Waterbirds(root=root).catalogue()
        self.entries = [entry for split in splits for entry in entries[split]]
        resize = transforms.Resize(235, transforms.InterpolationMode.BICUBIC)
        steps = [resize, transforms.CenterCrop(224), transforms.PILToTensor()]
        self.transform = transforms.Compose(steps)

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        _, name, label, _ = self.entries[index]
        return self.transform(Image.open(self.directory / name).convert("RGB")), label


def create_plain_loader(root: str, splits: list[str], shuffle: bool) -> DataLoader:
    """Return a loader with a persistent worker per core on a GPU, and no worker on the CPU."""
    options: dict[str, Any] = {"pin_memory": True, "persistent_workers": True}
    options |= {"num_workers": len(os.sched_getaffinity(0)) - 1, "multiprocessing_context": "fork"}
    return DataLoader(PlainDataset(root, splits), BATCH_SIZE, shuffle, **options if IS_CUDA else {})


def run_plain_forward(network: nn.Module, pixels: Tensor) -> Tensor:
    """Return the network's outputs for `uint8` pixels on the host."""
    pixels = pixels.to(DEVICE, non_blocking=True).contiguous(memory_format=torch.channels_last)
    with torch.autocast(DEVICE.type, torch.bfloat16, enabled=PRECISION != "32-true"):
        return network(pixels / 64 - 2)


@torch.inference_mode()
def measure_plain_embedding(root: str, backbone: str) -> float:
    """Return the images per second of a plain loop that saves the features."""
    loader = create_plain_loader(root, ["train", "val"], shuffle=False)
    start = read_clock()
    network = copy.deepcopy(load_backbone(backbone, None).module)
    network = network.to(DEVICE, memory_format=torch.channels_last)
    features = torch.cat([run_plain_forward(network, pixels) for pixels, _ in loader])
    torch.save(features.float().cpu(), Path(root, "features.pt"))
    return len(features) / (read_clock() - start)


def measure_embedding(root: str, backbone: str) -> float:
    """Return the images per second of the data module."""
    with tempfile.TemporaryDirectory() as cache_directory:
        data = Waterbirds(root=root, backbone=backbone, cache=cache_directory)
        image_count = sum(map(len, data.partitioned_splits.values()))
        start = read_clock()
        data.setup("fit")
        return image_count / (read_clock() - start)


def measure_plain_finetuning(root: str, backbone: str) -> float:
    """Return the images per second of a plain training loop."""
    pretrained = load_backbone(backbone, None)
    layers = copy.deepcopy(pretrained.module), nn.Linear(pretrained.feature_count, 2)
    network = nn.Sequential(*layers).to(DEVICE, memory_format=torch.channels_last).train()
    optimizer = torch.optim.AdamW(network.parameters(), 1e-5, fused=True)
    loader, times = create_plain_loader(root, ["train"], shuffle=True), []
    for _ in range(EPOCH_COUNT):
        for pixels, labels in loader:
            logits = run_plain_forward(network, pixels).float()
            optimizer.zero_grad()
            F.cross_entropy(logits, labels.to(DEVICE, non_blocking=True)).backward()
            optimizer.step()
        times.append(read_clock())
    return (EPOCH_COUNT - 1) * len(loader.dataset) / (times[-1] - times[0])


def measure_finetuning(root: str, backbone: str, compile_network: bool = False) -> float:
    """Return the images per second of `ERM` on a `Pretrained` network."""
    data, times = Waterbirds(root=root, batch_size=BATCH_SIZE), []
    Trainer(
        accelerator=DEVICE.type,
        devices=1,
        precision=PRECISION,
        max_epochs=EPOCH_COUNT,
        limit_val_batches=0,
        callbacks=[LambdaCallback(on_train_epoch_end=lambda *_: times.append(read_clock()))],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(ERM(Pretrained(backbone), 1e-5, compile_network=compile_network), data)
    return (EPOCH_COUNT - 1) * len(data.splits["train"]) / (times[-1] - times[0])


@suppress_lightning_warnings()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=12_000 if IS_CUDA else 100)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="Add a row with torch.compile.")
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True

    operations = {
        "Embedding": (measure_embedding, measure_plain_embedding),
        "Fine-tuning": (measure_finetuning, measure_plain_finetuning),
    }
    if args.compile:
        measure_compiled = partial(measure_finetuning, compile_network=True)
        operations["Fine-tuning, compiled"] = measure_compiled, measure_plain_finetuning
    with tempfile.TemporaryDirectory() as root:
        write_photographs(Path(root), args.images, seed=101)
        backbone = write_backbone(Path(root, "backbone"))
        rows = []
        for name, functions in operations.items():
            rounds = [[item(root, backbone) for item in functions] for _ in range(args.rounds)]
            own, plain = map(median, zip(*rounds, strict=True))
            rows.append([name, f"{own:,.1f}", f"{plain:,.1f}", f"{own / plain:.2f}"])
    # After the measurements, whose progress bars would interrupt the table.
    print_header(f"Images/s, {DEVICE.type}, {PRECISION}", "feedlight", "Plain loop", "Ratio")
    for row in rows:
        print_row(*row)


if __name__ == "__main__":
    main()
