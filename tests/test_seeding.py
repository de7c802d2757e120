"""Temporary seeding of the global random generators."""

import os
import random
from contextlib import suppress

import numpy as np
import pytest
import torch
from lightning.pytorch import seed_everything

from feedlight.seeding import get_run_seed, seed_temporarily

SEED_VARIABLES = ("PL_GLOBAL_SEED", "PL_SEED_WORKERS")


def draw_random_values():
    return random.random(), np.random.random(), torch.rand(()).item()


def test_seed_temporarily_matches_seed_everything():
    with seed_temporarily(7):
        assert get_run_seed() == 7
        actual = draw_random_values()
    seed_everything(7, verbose=False)
    assert actual == draw_random_values()


@pytest.mark.parametrize("raises", [False, True])
def test_seed_temporarily_restores_random_state(raises):
    seed_everything(1, verbose=False)
    expected = [draw_random_values(), draw_random_values()]

    seed_everything(1, verbose=False)
    first = draw_random_values()
    with suppress(InterruptedError), seed_temporarily(7):
        draw_random_values()
        if raises:
            raise InterruptedError
    assert [first, draw_random_values()] == expected


@pytest.mark.parametrize("raises", [False, True])
@pytest.mark.parametrize("value", [None, "1"])
def test_seed_temporarily_restores_environment_variables(monkeypatch, value, raises):
    for name in SEED_VARIABLES:
        if value is None:
            monkeypatch.delenv(name, raising=False)
        else:
            monkeypatch.setenv(name, value)
    with suppress(InterruptedError), seed_temporarily(7):
        if raises:
            raise InterruptedError
    assert [os.environ.get(name) for name in SEED_VARIABLES] == [value, value]
