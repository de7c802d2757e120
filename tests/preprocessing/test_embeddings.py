"""The check of new embeddings against the training statistics."""

import numpy as np
import pytest
import torch

from feedlight.preprocessing.encoders import Standardize
from feedlight.preprocessing.standalone.embeddings import prepare

pytestmark = pytest.mark.filterwarnings("error")
ROWS = np.random.default_rng(0).normal(size=(300, 16)).astype(np.float32)
ROWS[::3, 0] = np.nan


@pytest.fixture
def inputs():
    encoder = Standardize.fit(lambda: torch.from_numpy(ROWS[:200]).split(64))
    return {name: values.tolist() for name, values in encoder.state_dict().items()}


def test_prepare_accepts_held_out_embeddings(inputs):
    for size in (1, 5, 100):
        for start in range(200, 300, size):
            assert prepare(ROWS[start : start + size], inputs).shape == (size, 16)


@pytest.mark.parametrize(
    ("factor", "message"),
    [
        (1000, "orders of magnitude"),
        (0.01, "orders of magnitude"),
        (np.where(np.arange(16) == 3, 1000, 1), "orders of magnitude"),
        (np.where(np.arange(16) == 3, np.nan, 1), "Feature 3 is NaN"),
    ],
)
def test_prepare_rejects_embeddings_unlike_training(inputs, factor, message):
    with pytest.raises(ValueError, match=message):
        prepare(ROWS[200:] * factor, inputs)
    assert len(prepare(ROWS[200:] * factor, inputs, check_inputs=False)) == 100
