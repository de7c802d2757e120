"""Properties that must hold for any partition, batch and array, tested on random instances."""

import pickle
import zipfile

import numpy as np
import pytest
import torch

from feedlight import modules
from feedlight.data import Batch, Split
from feedlight.datamodules import Embeddings
from feedlight.groups import Groups
from feedlight.readers import arrays
from feedlight.storage.partition_file import read_partition, write_partition


@pytest.fixture(params=range(6), autouse=True)
def seed(request, isolate_environment):
    torch.manual_seed(request.param)
    return request.param


def draw_integer(low, high):
    return int(torch.randint(low, high, ()))


def test_partition_file_round_trip_preserves_state(tmp_path):
    num_classes, num_environments, size = (
        draw_integer(2, 6),
        draw_integer(1, 5),
        draw_integer(50, 300),
    )
    labels, ids = torch.arange(size) % num_classes, (10**15 + torch.randperm(size)).tolist()
    saved, loaded = (Split(torch.zeros(size), labels, ids=ids) for _ in range(2))
    scores = torch.rand(size).masked_fill(torch.rand(size) < 0.2, torch.nan)
    predictions = torch.randint(num_classes, (size,))
    saved.partition.assign(
        torch.randint(num_environments, (size,)), num_environments, scores, predictions
    )
    write_partition(tmp_path / "p.csv", {"train": saved}, {"source": "any"})
    assert read_partition(tmp_path / "p.csv", {"train": loaded}) == {"source": "any"}
    states = (split.partition.state_dict() for split in (saved, loaded))
    torch.testing.assert_close(*states, rtol=0, atol=1e-6, equal_nan=True)


@pytest.mark.parametrize("name", ["ERM", "IRM", "VREx", "GroupDRO", "CVaR", "SpectralDecoupling"])
def test_objective_is_invariant_to_order_relabeling_and_absent_environments(name):
    size, num_classes = draw_integer(30, 90), draw_integer(2, 5)
    logits = 3 * torch.randn(size, num_classes, dtype=torch.float64)
    target, environment = torch.randint(num_classes, (size,)), torch.randint(3, (size,))

    def compute_loss(indices, relabeling, num_environments):
        batch = Batch(logits[indices], target[indices], indices, relabeling[environment[indices]])
        groups = Groups(batch.environment, num_environments)
        return getattr(modules, name)().objective(logits[indices], batch, groups)["loss"]

    expected = compute_loss(torch.arange(size), torch.arange(3), 3)
    torch.testing.assert_close(compute_loss(torch.randperm(size), torch.randperm(5), 5), expected)


def test_memory_mapped_array_matches_in_memory_array(seed, monkeypatch):
    inputs = (100 * torch.rand(60, draw_integer(2, 5), draw_integer(2, 5))).numpy()
    inputs = inputs.astype(["f4", "f2", ">f8", "u1"][seed % 4], order="CF"[seed % 2])
    (np.savez_compressed if seed == 5 else np.savez)("data.npz", label=np.arange(60) % 2, x=inputs)
    loaded = Embeddings("data.npz").partitioned_splits["train"]
    monkeypatch.setattr(arrays, "MAX_IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(arrays, "CHUNK_ELEMENTS", 50)
    mapped = pickle.loads(pickle.dumps(Embeddings("data.npz").partitioned_splits["train"]))
    is_uncompressed = zipfile.ZipFile("data.npz").infolist()[0].compress_type == zipfile.ZIP_STORED
    assert isinstance(mapped.array.array, np.memmap) == is_uncompressed
    features = torch.from_numpy(inputs.astype(np.float32)[loaded.ids].reshape(len(loaded), -1))
    assert mapped.fingerprint == loaded.fingerprint == Split(features, loaded.labels).fingerprint
    scale = features.var(0, correction=0).mean().sqrt()
    for split in (loaded, mapped):
        torch.testing.assert_close(
            split[range(len(features))].inputs, (features - features.mean(0)) / scale
        )
