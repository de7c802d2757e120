"""Loading backbones by name."""

import shutil
from pathlib import Path

import huggingface_hub
import pytest
import timm
import torch
from torchvision import models

from feedlight.backbones import Pretrained
from feedlight.backbones.loading import load_backbone, resolve_local_backbones
from feedlight.datamodules import Waterbirds
from feedlight.errors import FeedlightError
from tests.support.image_data import write_backbone


def test_load_backbone_uses_torchvision_preprocessing(monkeypatch):
    model = models.mobilenet_v3_small().eval()
    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", lambda *_, **__: model.state_dict())
    backbone = load_backbone("torchvision/mobilenet_v3_small.imagenet1k_v1", 64)
    assert (backbone.preprocessing.size, backbone.preprocessing.crop_share) == (64, 224 / 256)
    images = torch.randn(2, 3, 64, 64)
    torch.testing.assert_close(model.classifier[-1](backbone.module(images)), model(images))


@pytest.mark.parametrize("name", ["resnet51", "torchvision/resnet51", "local-dir:/nowhere"])
def test_load_backbone_error_names_unknown_backbone(name):
    with pytest.raises(FeedlightError, match=f"Cannot load the backbone {name}"):
        Pretrained(name).build([3, 32, 32], 2)


def test_load_backbone_reads_crop_mode():
    name = write_backbone("squash", crop_mode="squash")
    assert load_backbone(name).preprocessing.crop_mode == "squash"


def test_load_backbone_resizes_local_vit():
    arguments = {"img_size": 64, "depth": 1, "embed_dim": 12}
    model = timm.create_model("vit_tiny_patch16_224", **arguments)
    timm.models._hub.save_for_hf(model, "vit", model_args=arguments, safe_serialization=True)
    backbone = load_backbone("local-dir:vit", 32)
    assert backbone.preprocessing.size == 32
    assert backbone.module(torch.zeros(2, 3, 32, 32)).shape == (2, 12)


@pytest.mark.parametrize("name", ["test_resnet.r160_in1k", "timm/test_resnet.r160_in1k"])
def test_load_backbone_reads_downloaded_files_without_hub(name, backbone, tmp_path, monkeypatch):
    repository = tmp_path / "hub/models--timm--test_resnet.r160_in1k"
    shutil.copytree(backbone.removeprefix("local-dir:"), repository / "snapshots/0")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("0")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(timm.models._hub, "hf_hub_download", lambda *_, **__: pytest.fail())
    assert load_backbone(name).checksum == load_backbone(backbone).checksum


def test_local_backbone_names_become_absolute():
    name, expected = "local-dir:weights", f"local-dir:{Path.cwd() / 'weights'}"
    data = Waterbirds(backbone=name)
    assert Pretrained(name).name == data.backbone == data.reference_backbone == expected
    config = {"networks": [{"name": name}], "backbone": "resnet18", "seed": 0}
    assert resolve_local_backbones(config) == config | {"networks": [{"name": expected}]}
