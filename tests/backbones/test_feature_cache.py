"""Cached features are correct, computed once, and invalidated when their inputs change."""

import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import timm
import torch

from feedlight.backbones import feature_cache
from feedlight.backbones.embedder import Embedder
from feedlight.backbones.loading import load_backbone
from feedlight.datamodules import Waterbirds
from feedlight.errors import FeedlightError
from tests.support.image_data import SPLIT_SIZES, write_backbone

VAL_SIZE = SPLIT_SIZES[1]


@pytest.fixture
def chunk_sizes(monkeypatch):
    """The size of every chunk that is passed to an `Embedder`."""
    sizes, original_call = [], Embedder.__call__

    def record_call(self, pixels):
        sizes.append(len(pixels))
        return original_call(self, pixels)

    monkeypatch.setattr(feature_cache, "CHUNK_SIZE", 8)
    monkeypatch.setattr(Embedder, "__call__", record_call)
    return sizes


def load_features(backbone, **options):
    data = Waterbirds(backbone=backbone, **{"backbone_precision": "32-true"} | options)
    data.setup("validate")
    return data.splits["val"][range(VAL_SIZE)].inputs


def test_cached_features_match_timm(waterbirds, tmp_path):
    name = write_backbone(tmp_path / "custom", mean=(0.1, 0.5, 0.9), std=(0.2, 0.3, 0.4))
    model = timm.create_model(name, pretrained=True, num_classes=0).eval()
    data = Waterbirds(backbone=name)
    data.setup("validate")
    images = data.splits["val"].source.images[torch.arange(VAL_SIZE)] / 255
    mean, std = torch.tensor([[0.1, 0.5, 0.9], [0.2, 0.3, 0.4]])[:, :, None, None]
    assert images.shape == (VAL_SIZE, 3, 32, 32)
    expected = model((images - mean) / std)
    torch.testing.assert_close(load_features(name), expected, atol=1e-4, rtol=1e-4)
    assert (
        load_features(name, backbone_precision="auto") - expected
    ).norm() < 0.02 * expected.norm()


def test_cache_computes_features_once(waterbirds, backbone, chunk_sizes):
    assert load_features(backbone).equal(load_features(backbone))
    assert sum(chunk_sizes) == VAL_SIZE


def test_cache_keeps_complete_chunks_after_interruption(
    waterbirds, backbone, chunk_sizes, monkeypatch, tmp_path
):
    expected, original_call = (
        load_features(backbone, cache=str(tmp_path / "other")),
        Embedder.__call__,
    )
    chunk_sizes.clear()

    def fail_on_fourth_chunk(self, pixels):
        if len(chunk_sizes) == 3:
            raise ZeroDivisionError
        return original_call(self, pixels)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Embedder, "__call__", fail_on_fourth_chunk)
        load_features(backbone)
    assert load_features(backbone).equal(expected)
    assert sum(chunk_sizes) == VAL_SIZE


def test_cache_divides_chunks_among_concurrent_writers(waterbirds, chunk_sizes, tmp_path):
    images, thread_ids = Waterbirds().build("val").images, []

    def embed_pixels(pixels):
        time.sleep(0.05)
        thread_ids.extend([threading.get_ident()] * len(pixels))
        return pixels[:, :, 0, 0].float()

    def fill_cache(_):
        cache = feature_cache.FeatureCache(tmp_path, images, 3, "corners")
        cache.fill(embed_pixels, "val")
        return cache[torch.arange(VAL_SIZE)]

    with ThreadPoolExecutor(3) as executor:
        results = list(executor.map(fill_cache, range(3)))
    assert len(thread_ids) == VAL_SIZE and len(set(thread_ids)) > 1
    assert all(features.equal(embed_pixels(images[torch.arange(VAL_SIZE)])) for features in results)


def test_cache_recomputes_truncated_file(waterbirds, backbone, chunk_sizes, tmp_path):
    expected = load_features(backbone)
    (path,) = tmp_path.rglob("*.features")
    os.truncate(path, 1000)
    assert load_features(backbone).equal(expected)


def test_cache_detects_replaced_image_with_same_size_and_mtime(waterbirds, backbone):
    first, second = (waterbirds / name for name in Waterbirds().build("val").images.names[:2])
    for path in (first, second):
        os.truncate(path, 9999)
    before, mtime = load_features(backbone), first.stat().st_mtime_ns
    shutil.copyfile(second, first)
    os.utime(first, ns=(mtime, mtime))
    after = load_features(backbone)
    torch.testing.assert_close(after[0], before[1])
    assert after[1:].equal(before[1:]) and not after[0].allclose(before[0])


@pytest.mark.slow
@pytest.mark.parametrize("overrides", [{"seed": 1}, {"crop_pct": 0.5}, {"mean": (0, 0, 0)}])
def test_cache_detects_changed_weights_or_preprocessing(waterbirds, tmp_path, overrides):
    before = load_features(write_backbone(tmp_path / "custom"))
    load_backbone.cache_clear()  # as in a new process
    assert not load_features(write_backbone(tmp_path / "custom", **overrides)).allclose(before)


def test_cache_detects_changed_image_size(waterbirds, backbone):
    assert not load_features(backbone, image_size=24).allclose(load_features(backbone))


def test_cache_write_error_suggests_cache_option(waterbirds, backbone, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FeedlightError, match=r"Choose another --data\.cache"):
        load_features(backbone, cache=str(tmp_path / "file"))


def test_cache_decodes_next_chunk_during_embedding(waterbirds, chunk_sizes, tmp_path, monkeypatch):
    images, decoded = Waterbirds().build("val").images, threading.Semaphore(0)
    decode, counts = type(images).__getitem__, []
    monkeypatch.setattr(
        type(images), "__getitem__", lambda *args: (decode(*args), decoded.release())[0]
    )

    def embed_pixels(pixels):
        if not counts:
            counts.append(sum(decoded.acquire(timeout=30) for _ in range(2)))
        return pixels[:, :, 0, 0].float()

    feature_cache.FeatureCache(tmp_path, images, 3, "corners").fill(embed_pixels, "val")
    assert counts == [2]


def test_unloadable_backbone_is_reported_before_embedding(waterbirds, backbone, chunk_sizes, run):
    options = ["--data.backbone=local-dir:missing", f"--data.reference_backbone={backbone}"]
    with pytest.raises(FeedlightError, match="Cannot load the backbone"):
        run("fit", "--data=Waterbirds", "--model=VREx", *options)
    assert chunk_sizes == []
