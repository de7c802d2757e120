"""The scale of high-bit-depth images."""

import numpy as np
import pytest

from feedlight.data.value_range import (
    compute_value_statistics,
    fit_value_range,
    validate_value_range,
)
from feedlight.errors import FeedlightError


def create_statistics(low, high, outlier=None):
    values = np.linspace(low, high, 50).repeat(8)
    values[200] = values[200] if outlier is None else outlier
    return compute_value_statistics(values)


@pytest.mark.parametrize("outlier", [65535, -9999, np.nan, np.inf, -3.4e38])
def test_fit_value_range_ignores_outlying_pixel_in_every_image(outlier):
    assert fit_value_range([create_statistics(-1000, 400, outlier)] * 5) == (-1000, 400)


def test_fit_value_range_ignores_outlying_image():
    statistics = [create_statistics(100, 900)] * 20 + [create_statistics(65535, 65535)]
    assert fit_value_range(statistics) == (100, 900)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0.1, 0.9, (0, 1)),
        (50, 4000, (0, 4095)),
        (0, 1.01, (0, 1.01)),
        (0, 4200, (0, 4200)),
        (0, 1e-6, (0, 1e-6)),
        (0, 0, (0, 1)),
        (-5, -5, (-5, 0)),
    ],
)
def test_fit_value_range_keeps_only_filled_bit_depth(low, high, expected):
    assert fit_value_range([create_statistics(low, high)]) == expected


def test_fit_value_range_keeps_sparse_content():
    assert fit_value_range([create_statistics(0, 0, 700)]) == (0, 700)


@pytest.mark.parametrize(
    ("ranges", "value_range", "is_valid"),
    [
        ([(0, 5000), (0, 20)], (0, 4095), True),
        ([(0, 65535)], (0, 4095), False),
        ([(0, 1)], (0, 4095), False),
        ([(0, 65535), (0, 30000)], None, True),
        ([(0, 4000), (0, 4200)], None, False),
        ([(-1000, 400)], None, False),
    ],
)
def test_validate_value_range_rejects_other_scale(ranges, value_range, is_valid):
    statistics = {f"{high}.tif": create_statistics(low, high) for low, high in ranges}
    if is_valid:
        validate_value_range(statistics, value_range)
    else:
        with pytest.raises(FeedlightError, match=r"\.tif has .*--skip_input_check"):
            validate_value_range(statistics, value_range)
