"""Image decoding, cropping and resizing."""

import json
import struct
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torchvision.transforms import v2

from feedlight.data.images import LazyImages
from feedlight.errors import FeedlightError
from feedlight.preprocessing.standalone.images import Preprocessing, prepare

GRAY = np.arange(256, dtype=np.uint8).reshape(16, 16)
IMAGES = {
    "gray.png": Image.fromarray(GRAY),
    "palette.gif": Image.fromarray(GRAY).convert("P"),
    "alpha.png": Image.fromarray(GRAY).convert("RGBA"),
    "ink.png": Image.fromarray(np.dstack([0 * GRAY, 255 - GRAY])),
    "cmyk.tif": Image.fromarray(GRAY).convert("CMYK"),
    "16-bit.png": Image.fromarray(GRAY.astype(np.uint16) * 257),
    "12-bit.png": Image.fromarray(GRAY.astype(np.uint16) * 16),
    "float.tiff": Image.fromarray(GRAY.astype(np.float32) / 255),
}


@pytest.mark.parametrize("name", IMAGES)
def test_decode_gives_same_pixels_for_all_formats(name):
    IMAGES[name].save(name)
    pixels = Preprocessing(16, crop_share=None).decode_image(name)
    np.testing.assert_allclose(pixels, np.dstack([GRAY] * 3).astype(int), atol=1)


def test_decode_keeps_borders_without_crop():
    Image.fromarray(np.repeat(GRAY, 4, axis=1)).save("wide.png")
    assert (Preprocessing(16, None, "box").decode_image("wide.png")[..., 0] == GRAY).all()


@pytest.mark.parametrize("content", [b"", b"<html>404</html>", "truncated"])
def test_lazy_images_names_corrupt_file(tmp_path, content):
    path = tmp_path / "bird.jpg"
    Image.effect_noise((99, 99), 50).save(path)
    path.write_bytes(path.read_bytes()[:900] if content == "truncated" else content)
    with pytest.raises(FeedlightError, match=r"Cannot read the image .*bird.jpg"):
        LazyImages(tmp_path, [path.name])[torch.tensor([0])]


@pytest.mark.parametrize("size", [(256, 256), (512, 768), (400, 200)])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_preprocessing_matches_torchvision(tmp_path, size, mode):
    noise = np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8)
    Image.fromarray(noise).resize(size, Image.BICUBIC).convert(mode).save(tmp_path / "a.jpg")
    transform = v2.Compose([v2.Resize(256), v2.CenterCrop(224), v2.PILToTensor()])
    expected = transform(Image.open(tmp_path / "a.jpg").convert("RGB"))
    (pixels,) = LazyImages(tmp_path, ["a.jpg"], Preprocessing())[torch.tensor([0])]
    assert (pixels.int() - expected).abs().max() <= 2


@pytest.mark.parametrize("crop_mode", ["center", "squash", "border"])
@pytest.mark.parametrize("crop_share", [1.0, 0.8])
def test_preprocessing_matches_timm_crop_mode(crop_mode, crop_share):
    noise = np.random.default_rng(0).integers(0, 256, (5, 5, 3), np.uint8)
    Image.fromarray(noise).resize((320, 160), Image.BICUBIC).save("a.png")
    options = {"crop_pct": crop_share, "crop_mode": crop_mode, "normalize": False}
    expected = timm.data.create_transform(64, **options)(Image.open("a.png"))
    (pixels,) = Preprocessing(64, crop_share, crop_mode=crop_mode).load_batch(["a.png"])
    assert (pixels.float() - expected).abs().mean() < 1


def test_decode_applies_orientation_of_malformed_exif():
    orientation = struct.pack("<HHII", 274, 3, 1, 3)
    resolution_as_text = struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + orientation + resolution_as_text + bytes(4)
    Image.fromarray(GRAY).save("a.png", exif=exif)
    assert (Preprocessing(16, None).decode_image("a.png")[..., 0] == GRAY[::-1, ::-1]).all()


def test_decode_names_file_for_any_error(monkeypatch):
    Image.fromarray(GRAY).save("a.png")
    monkeypatch.setattr(Image.Image, "convert", lambda *_: [][0])
    with pytest.raises(ValueError, match=r"Cannot read the image a\.png"):
        Preprocessing().decode_image("a.png")


def test_prepare_applies_stored_value_range_to_all_types():
    values = [np.int32(-2000), np.int32(-50), np.float32(500), np.uint16(4000), np.uint16(4200)]
    paths = [f"{index}.tif" for index in range(len(values))]
    for path, value in zip(paths, values, strict=True):
        Image.fromarray(np.full((2, 2), value)).save(path)
    stored = json.loads(json.dumps(asdict(Preprocessing(1, value_range=(-1000, 4100)))))
    assert prepare(paths, {"preprocessing": stored})[:, 0, 0, 0].tolist() == [0, 48, 75, 250, 255]


def test_decode_reads_unsigned_32_bit_tiff():
    Image.fromarray(np.full((2, 2), 3 * 2**30, np.uint32).view(np.int32)).save("a.tif")
    signed, unsigned = (struct.pack("<HHII", 339, 3, 1, value) for value in (2, 1))
    Path("a.tif").write_bytes(Path("a.tif").read_bytes().replace(signed, unsigned))
    assert Preprocessing(1, value_range=(0, 2**32)).decode_image("a.tif")[0, 0, 0] == 191


def test_cache_key_changes_only_with_value_range_or_crop_mode():
    assert Preprocessing().cache_key == (
        "Preprocessing(size=224, crop_share=0.875, interpolation='bilinear', "
        "mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))"
    )
    options = [{}, {"crop_mode": "squash"}, {"value_range": (0, 1)}, {"value_range": (0, 2)}]
    assert len({Preprocessing(**fields).cache_key for fields in options}) == 4
