"""The `Embeddings` data module."""

import numpy as np
import pytest
import torch

from feedlight.datamodules import Embeddings
from feedlight.errors import FeedlightError
from tests.support.custom_data import make_embedding_arrays


def test_embeddings_standardizes_by_training_rows_and_rejects_pickles():
    arrays = make_embedding_arrays(200)
    arrays["x"][:, 0] *= 1e6
    arrays["x"][1, 1] = np.nan
    np.savez("data.npz", **arrays)
    data = Embeddings("data.npz")
    data.setup()
    inputs = data.splits["train"][range(len(data.splits["train"]))].inputs
    torch.testing.assert_close(inputs.std(0, correction=0), torch.ones(20), atol=0.01, rtol=0)
    np.savez("data.npz", **arrays | {"label": np.array([{}] * 200)})
    with pytest.raises(FeedlightError, match="Cannot read data"):
        Embeddings("data.npz").setup()
