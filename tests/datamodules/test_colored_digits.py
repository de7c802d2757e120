"""Options of `ColoredDigits` that no shipped config sets."""

import pytest

from feedlight.datamodules import ColoredDigits


@pytest.mark.parametrize("conflict", [0, 1])
def test_colored_digits_test_conflict_sets_conflict_rate(conflict):
    split = ColoredDigits(test_conflict=conflict).build("test")
    assert (split.attributes != split.labels).float().mean() == conflict
