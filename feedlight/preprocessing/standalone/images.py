"""Convert image files to a model's input tensor. Requires torch, NumPy and Pillow."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps

# The maxima of float, 8-bit, 12-bit and 16-bit images. Scanners store 12 bits in 16-bit files.
WHITE_LEVELS = (1, 255, 4095, 65535)
TIFF_SAMPLE_FORMAT = 339


@dataclass(frozen=True)
class Preprocessing:
    """The image preprocessing that a backbone expects. The defaults are ImageNet's.

    Attributes:
        size: The side length of the output, in pixels.
        crop_share: The side length of the center crop, as a fraction of the image's shorter side.
            `None` resizes the entire image, without preserving its aspect ratio.
        interpolation: The name of a `PIL.Image.Resampling` filter.
        mean: The per-channel mean, which the network subtracts.
        std: The per-channel standard deviation, which the network divides by.
        crop_mode: As in timm. "center" crops a square, "squash" crops `crop_share` of each side,
            and "border" pads the image to a square with the `mean` color before cropping.
        value_range: The values of high-bit-depth images that become black and white. With `None`,
            each file is scaled by the smallest of `WHITE_LEVELS` that fits its values.
    """

    size: int = 224
    crop_share: float | None = 0.875
    interpolation: str = "bilinear"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    crop_mode: str = field(default="center", repr=False)
    value_range: tuple[float, float] | None = field(default=None, repr=False)

    @property
    def cache_key(self) -> str:
        """Identifies the output. Defaults of later fields are omitted, so caches remain valid."""
        is_default = self.crop_mode == "center" and self.value_range is None
        return repr(self) if is_default else f"{self!r} {self.crop_mode} {self.value_range}"

    def decode_image(self, path: str | Path) -> np.ndarray:
        """Decode an image, apply its EXIF orientation, and crop and resize it.

        Args:
            path: The image file.

        Returns:
            RGB `uint8` pixels of shape `(size, size, 3)`.

        Raises:
            ValueError: The file cannot be decoded.
        """
        with open_image(path, self.size) as image:
            return np.asarray(self.crop_and_resize(convert_to_rgb(image, self.value_range)))

    def load_batch(self, paths: Iterable[str | Path]) -> torch.Tensor:
        """Decode images in parallel threads.

        Args:
            paths: The `N` image files.

        Returns:
            `uint8` pixels of shape `(N, 3, size, size)`, in channels-last memory format.
        """
        with ThreadPoolExecutor(torch.get_num_threads()) as executor:
            pixels = np.stack(list(executor.map(self.decode_image, paths)))
        return torch.from_numpy(pixels).permute(0, 3, 1, 2)

    def crop_and_resize(self, image: Image.Image) -> Image.Image:
        """Return the resized crop. Resampling only the crop is faster than resizing first.

        Args:
            image: A decoded image.
        """
        if self.crop_mode == "border":
            fill = tuple(round(255 * value) for value in self.mean)
            # Reducing first bounds the memory of the square for very elongated images.
            image = image.reduce(max(1, max(image.size) // (8 * self.size)))
            image = ImageOps.pad(image, (max(image.size),) * 2, color=fill)
        box = None
        if self.crop_share:
            sides = image.size if self.crop_mode == "squash" else (min(image.size),) * 2
            width, height = (self.crop_share * side for side in sides)
            left, top = (image.width - width) / 2, (image.height - height) / 2
            box = (left, top, left + width, top + height)
        resampling = Image.Resampling[self.interpolation.upper()]
        return image.resize((self.size, self.size), resampling, box)


def prepare(paths: Iterable[str | Path], inputs: dict[str, Any]) -> torch.Tensor:
    """Convert image files to the input of an exported model.

    Args:
        paths: The `N` image files.
        inputs: The value of `"inputs"` in the model's `model.json`.

    Returns:
        `uint8` pixels of shape `(N, 3, size, size)`.
    """
    return Preprocessing(**inputs["preprocessing"]).load_batch(paths)


@contextmanager
def open_image(path: str | Path, size: int | None = None) -> Iterator[Image.Image]:
    """Return a context with the decoded image, rotated by its EXIF orientation.

    Args:
        path: The image file.
        size: The side length that is needed. A large JPEG then decodes several times faster, at a
            reduced size. `info["stored_size"]` is the size in the file.

    Raises:
        ValueError: Decoding or the body of the context fails. The message names the file.
    """
    try:
        with Image.open(path) as image:
            image.info["stored_size"] = image.size
            if size:
                image.draft(None, (2 * size, 2 * size))
            image.load()
            # Pillow transposes the pixels first, and then fails to rewrite malformed tags.
            with suppress(Exception):
                ImageOps.exif_transpose(image, in_place=True)
            yield image
    except Exception as error:  # Each of Pillow's decoders has its own exception types.
        raise ValueError(f"Cannot read the image {path}: {error}") from error


def has_high_bit_depth(image: Image.Image) -> bool:
    """Return whether an image has more than 8 bits per value, which Pillow would clip at 255.

    Args:
        image: An opened image.
    """
    return image.mode.startswith(("I", "F"))


def read_values(image: Image.Image) -> np.ndarray:
    """Return the values of a high-bit-depth image, as `float64` of shape `(H, W)`.

    Args:
        image: A decoded image.
    """
    values = np.asarray(image)
    tags = getattr(image, "tag_v2", None)
    if image.mode == "I" and tags and tags.get(TIFF_SAMPLE_FORMAT, (1,))[0] == 1:
        values = values.view(np.uint32)  # Pillow reads unsigned 32-bit values as signed.
    return values.astype(np.float64)


def scale_values(values: np.ndarray, value_range: tuple[float, float]) -> np.ndarray:
    """Return the values scaled linearly to `uint8`. Outliers saturate, and NaN becomes black.

    Args:
        values: An array of any shape.
        value_range: The values that become 0 and 255.
    """
    low, high = value_range
    scaled = (values.clip(low, high) - low) * (255 / (high - low))
    return np.nan_to_num(scaled).round().astype(np.uint8)


def get_white_level(maximum: float) -> float:
    """Return the smallest of `WHITE_LEVELS` that is at least `maximum`, or else `maximum`.

    Args:
        maximum: The highest value of an image.
    """
    return next((level for level in WHITE_LEVELS if maximum <= level), maximum)


def convert_to_rgb(image: Image.Image, value_range: tuple[float, float] | None) -> Image.Image:
    """Return an image as 8-bit RGB, in which transparent pixels are white.

    Args:
        image: A decoded image.
        value_range: See `Preprocessing`.
    """
    if has_high_bit_depth(image) and value_range:
        image = Image.fromarray(scale_values(read_values(image), value_range))
    elif has_high_bit_depth(image):
        values = np.nan_to_num(np.asarray(image, np.float32)).clip(min=0)
        values = values * (255 / get_white_level(values.max()))  # type: ignore[arg-type]
        image = Image.fromarray(values.round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
