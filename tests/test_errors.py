"""Range validation and its error messages."""

import math

import pytest

from feedlight.errors import FeedlightError, validate_range


@pytest.mark.parametrize(
    ("value", "bounds"),
    [
        (0, {"ge": 0}),
        (1, {"le": 1}),
        (0.5, {"gt": 0, "lt": 1}),
        (math.inf, {"gt": 0}),
        (None, {"gt": 0}),
        (-1, {}),
    ],
)
def test_validate_range_accepts_valid_value(value, bounds):
    validate_range("alpha", value, **bounds)


@pytest.mark.parametrize(
    ("value", "bounds", "message"),
    [
        (0, {"gt": 0}, "Expected `alpha` > 0, got 0."),
        (-0.1, {"ge": 0}, "Expected `alpha` >= 0, got -0.1."),
        (1, {"lt": 1}, "Expected `alpha` < 1, got 1."),
        (1.5, {"le": 1}, "Expected `alpha` <= 1, got 1.5."),
        (0, {"gt": 0, "le": 1}, "Expected `alpha` > 0 and <= 1, got 0."),
        (2, {"gt": 0, "le": 1}, "Expected `alpha` > 0 and <= 1, got 2."),
        (math.nan, {"ge": 0}, "Expected `alpha` >= 0, got nan."),
    ],
)
def test_validate_range_error_names_parameter_bounds_and_value(value, bounds, message):
    with pytest.raises(FeedlightError) as error:
        validate_range("alpha", value, **bounds)
    assert str(error.value) == message
