"""Batched image augmentations."""

import torch

from feedlight.augmentation import RandomCrop, RandomShift


def test_random_shift_draws_offset_per_image():
    images = torch.zeros(200, 2, 5, 5)
    images[:, :, 2, 2] = 1
    shifted = RandomShift(1)(images)
    assert shifted[:, 0].equal(shifted[:, 1])
    assert shifted.sum((1, 2, 3)).eq(2).all()
    coordinates = {tuple(coordinate) for coordinate in shifted[:, 0].nonzero()[:, 1:].tolist()}
    assert coordinates == {(row, column) for row in (1, 2, 3) for column in (1, 2, 3)}


def test_random_crop_respects_area_and_aspect_ratio_bounds():
    pixel_centers = (torch.arange(64) + 0.5) / 64
    coordinates = torch.stack(torch.meshgrid(pixel_centers, pixel_centers, indexing="xy"))
    crops = RandomCrop(0.5, largest_ratio=1.5)(coordinates.expand(500, -1, -1, -1))
    # The distance between the quartiles is half of the crop's side length.
    width = 2 * (crops[:, 0, 0, 48] - crops[:, 0, 0, 16])
    height = 2 * (crops[:, 1, 48, 0] - crops[:, 1, 16, 0])
    area, ratio = width.abs() * height, width.abs() / height
    assert 0.499 < area.min() < 0.52 and 0.9 < area.max() < 1.001
    assert 1 / 1.501 < ratio.min() < 0.8 and 1.3 < ratio.max() < 1.501
    assert 0.4 < (width < 0).float().mean() < 0.6
    assert (crops[:, 1, :, 0].diff() > 0).all()  # Coordinates would be constant outside the image.


def test_random_crop_of_full_area_only_flips():
    images = torch.rand(20, 3, 8, 8)
    cropped = RandomCrop(smallest_area=1, largest_ratio=1)(images)
    errors = [(cropped - expected).abs().amax((1, 2, 3)) for expected in (images, images.flip(3))]
    assert torch.minimum(*errors).max() < 1e-5
