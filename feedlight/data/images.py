"""Image files that are decoded on demand."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from PIL import Image
from torch import Tensor

from feedlight.data.image_scan import ImageScan
from feedlight.data.value_range import ValueRange, fit_value_range, validate_value_range
from feedlight.errors import convert_value_errors
from feedlight.preprocessing.standalone.images import Preprocessing, has_high_bit_depth

MAX_FITTED_IMAGES = 2000


@dataclass(frozen=True)
class LazyImages:
    """A sequence of image files. Indexing with a tensor decodes a batch.

    Args:
        directory: The root directory of the images.
        names: The path of each image, relative to `directory`.
        preprocessing: How images are cropped and resized.
    """

    directory: Path
    names: Sequence[str]
    preprocessing: Preprocessing = field(default_factory=Preprocessing)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, indices: Tensor) -> Tensor:
        """Return `uint8` pixels of shape `(len(indices), 3, size, size)`."""
        paths = (self.directory / self.names[index] for index in indices.tolist())
        with convert_value_errors():
            return self.preprocessing.load_batch(paths)

    def with_preprocessing(self, preprocessing: Preprocessing) -> "LazyImages":
        """Return the same images with other preprocessing, but the same `value_range`.

        Args:
            preprocessing: How images are cropped and resized.
        """
        value_range = self.preprocessing.value_range
        return replace(self, preprocessing=replace(preprocessing, value_range=value_range))

    def resize(self, size: int, interpolation: str) -> "LazyImages":
        """Return the same images at another size, without cropping their borders.

        Args:
            size: The side length.
            interpolation: The name of a Pillow resampling filter.
        """
        preprocessing = replace(self.preprocessing, size=size, interpolation=interpolation)
        return replace(self, preprocessing=replace(preprocessing, crop_share=None))

    def fit_value_range(self) -> ValueRange | None:
        """Return the `value_range` that is fitted on an evenly spaced sample of the images.

        Only high-bit-depth files are decoded, so 8-bit datasets are not slowed down.
        """
        names = [name for name in self.names if not name.lower().endswith((".jpg", ".jpeg"))]
        names = names[:: 1 + len(names) // MAX_FITTED_IMAGES]
        names = [name for name in names if _has_high_bit_depth_header(self.directory / name)]
        return fit_value_range(list(ImageScan(self.directory, names).statistics.values()))

    def validate_files(self, check_values: bool) -> None:
        """Decode all images, and raise one `FeedlightError` that lists the unreadable ones.

        Args:
            check_values: Also raise if high-bit-depth images do not match the `value_range`.
        """
        statistics = ImageScan(self.directory, self.names).statistics
        if check_values:
            named = {self.names[index]: item for index, item in statistics.items()}
            validate_value_range(named, self.preprocessing.value_range)

    def load_thumbnails(self) -> Tensor:
        """Decode all images at low resolution, in parallel.

        Returns:
            `uint8` pixels of shape `(N, 3, THUMBNAIL_SIZE, THUMBNAIL_SIZE)`.

        Raises:
            FeedlightError: If any image is unreadable. The message lists all of them.
        """
        scan = ImageScan(self.directory, self.names)
        return scan.create_thumbnails(self.preprocessing.value_range)


def _has_high_bit_depth_header(path: Path) -> bool:
    # An unreadable file is reported when it is decoded.
    with suppress(Exception), Image.open(path) as image:
        return has_high_bit_depth(image)
    return False
