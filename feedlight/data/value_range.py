"""Fit and check the scale that maps a dataset's high-bit-depth images to 8 bits."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from feedlight.errors import FeedlightError
from feedlight.preprocessing.standalone.images import get_white_level

ValueRange = tuple[float, float]

OUTLIER_PIXEL_FRACTION = 0.001
OUTLIER_IMAGE_FRACTION = 0.01
MIN_IMAGES_FOR_OUTLIERS = 10
NO_DATA_MAGNITUDE = 1e38  # Rasters mark missing values with the limits of `float32`.
# New images are on another scale if they exceed the fitted range by this multiple of its width.
MAX_RANGE_EXCESS = 4


class ValueStatistics(NamedTuple):
    """The extreme values of one image.

    Attributes:
        minimum: The lowest value.
        low: The lowest value, without the outermost pixels.
        high: The highest value, without the outermost pixels.
        maximum: The highest value.
    """

    minimum: float
    low: float
    high: float
    maximum: float


def compute_value_statistics(values: np.ndarray) -> ValueStatistics | None:
    """Return the extremes of an image's valid values, or `None` if it has none.

    Args:
        values: The pixels, of any shape.
    """
    values = values[np.abs(values) < NO_DATA_MAGNITUDE]
    if not len(values):
        return None
    count = min(math.ceil(OUTLIER_PIXEL_FRACTION * len(values)), (len(values) - 1) // 2)
    ranks = [0, count, len(values) - 1 - count, len(values) - 1]
    return ValueStatistics(*np.partition(values, ranks)[ranks].tolist())


def fit_value_range(statistics: Sequence[ValueStatistics]) -> ValueRange | None:
    """Return the range of the images' values, without outlying pixels and outlying images.

    Args:
        statistics: One entry per high-bit-depth training image.

    Returns:
        The values that become black and white, or `None` if `statistics` is empty.
    """
    if not statistics:
        return None
    minima, lows, highs, maxima = np.sort(np.array(statistics), axis=0).T
    count = math.ceil(OUTLIER_IMAGE_FRACTION * len(lows)) * (len(lows) >= MIN_IMAGES_FOR_OUTLIERS)
    low, high = lows[count], highs[-1 - count]
    width = high - low
    low, high = lows[lows >= low - width][0], highs[highs <= high + width][-1]
    if low == high:  # The background is constant, so the outliers are the content.
        low, high = minima[0], maxima[-1]
    # Values that fill a standard bit depth keep it, so that they match their 8-bit versions.
    white_level = get_white_level(high)
    if low >= 0 and (low == high or high < white_level <= 2 * (high - low)):
        return 0.0, float(white_level)
    return float(low), float(high if high > low else 0)


def validate_value_range(
    statistics: Mapping[str, ValueStatistics], value_range: ValueRange | None
) -> None:
    """Raise `FeedlightError` if new high-bit-depth images are not on a model's scale.

    Args:
        statistics: The statistics of the images, by name.
        value_range: The model's range. With `None`, all images must have one standard bit depth.
    """
    if value_range is None:
        levels = [get_white_level(item.maximum) for item in statistics.values()]
        invalid = [
            name
            for (name, item), level in zip(statistics.items(), levels, strict=True)
            if level != levels[0] or item.low < -0.1 * level
        ]
        expected = "8-bit images as in training, or non-negative values of one bit depth"
    else:
        low, high = value_range
        margin, magnitude = MAX_RANGE_EXCESS * (high - low), max(abs(low), abs(high))
        invalid = [
            name
            for name, item in statistics.items()
            if item.low < low - margin
            or item.high > high + margin
            or (item.low < item.high and max(-item.minimum, item.maximum) < magnitude / 255)
        ]
        invalid = invalid if 2 * len(invalid) > len(statistics) else []
        expected = f"pixel values of about {low:g} to {high:g}, as in training"
    if invalid:
        item = statistics[invalid[0]]
        raise FeedlightError(
            f"Expected {expected}, but {len(invalid):,} of {len(statistics):,} high-bit-depth "
            f"images differ: {invalid[0]} has {item.minimum:g} to {item.maximum:g}. Convert them, "
            "or predict anyway with --skip_input_check (`check_inputs=False`)."
        )
