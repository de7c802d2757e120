"""Suppression of Lightning's log messages and warnings."""

import logging
import warnings
from contextlib import suppress

import pytest

from feedlight.utilities.warning_filters import suppress_lightning_warnings

LOGGER_LEVELS = {
    "lightning": logging.DEBUG,
    "lightning.pytorch": logging.INFO,
    "lightning.fabric": logging.NOTSET,
}


def get_logger_levels():
    return {name: logging.getLogger(name).level for name in LOGGER_LEVELS}


def test_suppress_lightning_warnings_hides_only_listed_warnings():
    recorder = warnings.catch_warnings(record=True, action="always")
    with recorder as records, suppress_lightning_warnings():
        warnings.warn("The 'train_dataloader' does not have many workers", stacklevel=1)
        warnings.warn("Unrelated warning", stacklevel=1)
    assert [str(record.message) for record in records] == ["Unrelated warning"]


@pytest.mark.parametrize("raises", [False, True])
def test_suppress_lightning_warnings_restores_filters_and_levels(caplog, raises):
    for name, level in LOGGER_LEVELS.items():
        caplog.set_level(level, name)
    expected_filters = list(warnings.filters)
    with suppress(InterruptedError), suppress_lightning_warnings():
        assert set(get_logger_levels().values()) == {logging.WARNING}
        assert warnings.filters != expected_filters
        if raises:
            raise InterruptedError
    assert get_logger_levels() == LOGGER_LEVELS
    assert warnings.filters == expected_filters
