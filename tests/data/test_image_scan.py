"""Content keys of image files."""

from pathlib import Path

import numpy as np
from PIL import Image

from feedlight.data.image_scan import ImageScan


def test_image_scan_matches_jpeg_with_lossless_copy():
    pixels = np.random.default_rng(0).integers(0, 256, (2, 100, 130, 3), np.uint8)
    Image.fromarray(pixels[0]).save("a.jpg")
    Image.fromarray(pixels[1]).save("b.jpg")
    Image.open("a.jpg").save("a.png")
    keys = ImageScan(Path(), ["a.jpg", "a.png", "b.jpg"]).compute_content_keys()
    assert keys[0] == keys[1] != keys[2]


def test_image_scan_compares_high_bit_depth_values_exactly():
    values = np.full((50, 50), 4000, np.uint16)
    Image.fromarray(values).save("a.png")
    Image.fromarray(values.astype(np.float32)).save("a.tif")
    values[0, 0] += 1
    Image.fromarray(values).save("b.png")
    keys = ImageScan(Path(), ["a.png", "a.tif", "b.png"]).compute_content_keys()
    assert keys[0] == keys[1] != keys[2]
