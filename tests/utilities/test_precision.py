"""Pixel scaling."""

import pytest
import torch

from feedlight.utilities.precision import scale_pixels


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_scale_pixels_matches_division_exactly(dtype):
    pixels = torch.arange(256).to(torch.uint8)
    torch.testing.assert_close(scale_pixels(pixels, dtype), pixels.to(dtype) / 255, rtol=0, atol=0)


def test_scale_pixels_does_not_modify_argument():
    pixels = torch.tensor([0.0, 255.0])
    assert scale_pixels(pixels).tolist() == [0, 1]
    assert pixels.tolist() == [0, 255]


def test_scale_pixels_is_exportable():
    class PixelScaler(torch.nn.Module):
        def forward(self, pixels):
            return scale_pixels(pixels)

    pixels = torch.arange(256).to(torch.uint8)
    assert torch.export.export(PixelScaler(), (pixels,)).module()(pixels).equal(pixels / 255)
