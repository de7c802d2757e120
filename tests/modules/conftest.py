"""Fixtures for the tests of objectives."""

import pytest
import torch

from feedlight.data import Batch
from feedlight.groups import Groups


@pytest.fixture
def objective_arguments():
    """Logits, a batch and its groups, with two classes and three environments."""
    target, environment = torch.arange(60) % 2, torch.randint(3, (60,))
    batch = Batch(torch.empty(0), target, torch.arange(60), environment)
    return torch.randn(60, 2, dtype=torch.float64), batch, Groups(environment, 3)
