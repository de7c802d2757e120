"""The number and the lifetime of loader workers."""

import os
import shutil
import sys
from types import SimpleNamespace

import pytest
import torch

from feedlight.backbones import Pretrained
from feedlight.datamodules import Waterbirds
from feedlight.datamodules.loaders import select_worker_options
from feedlight.errors import FeedlightError, get_error_message
from feedlight.modules import ERM
from tests.support.helpers import create_trainer

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are automatic on Linux")


def simulate_machine(monkeypatch, core_count, shared_bytes=2**40):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(core_count)))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=shared_bytes))


@pytest.mark.parametrize(
    ("device", "core_count", "rank_count", "shared_bytes", "expected"),
    [
        ("cuda", 8, 1, 2**40, 7),
        ("cuda", 32, 4, 2**40, 7),
        ("cuda", 128, 1, 2**40, 16),
        ("cuda", 8, 1, 64 * 2**20, 0),
        ("cpu", 8, 1, 2**40, 2),
        ("cpu", 8, 2, 2**40, 0),
    ],
)
def test_worker_count_fits_cores_and_shared_memory(
    monkeypatch, device, core_count, rank_count, shared_bytes, expected
):
    simulate_machine(monkeypatch, core_count, shared_bytes)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 6)
    options = select_worker_options(torch.device(device), rank_count, 128 * 3 * 224**2)
    assert options["num_workers"] == expected


@pytest.mark.parametrize(
    ("is_fine_tuning", "num_workers", "expected"), [(True, None, 2), (True, 0, 0), (False, None, 0)]
)
def test_only_pixels_get_persistent_workers(
    monkeypatch, waterbirds, backbone, is_fine_tuning, num_workers, expected
):
    simulate_machine(monkeypatch, 3)
    trainer = create_trainer(max_steps=1, limit_val_batches=0)
    model = ERM(Pretrained(backbone) if is_fine_tuning else None)
    trainer.fit(model, Waterbirds(backbone=backbone, num_workers=num_workers))
    loader = trainer.train_dataloader
    assert (loader.num_workers, loader.persistent_workers) == (expected, expected > 0)


def test_worker_error_has_no_traceback_in_its_message(monkeypatch, waterbirds, backbone):
    simulate_machine(monkeypatch, 2)
    for path in waterbirds.rglob("*.jpg"):
        path.write_text("corrupt")
    with pytest.raises(FeedlightError, match="worker") as error:
        Waterbirds(backbone=backbone).setup("validate")
    message = get_error_message(error.value)
    assert ".jpg" in message and "\n" not in message
