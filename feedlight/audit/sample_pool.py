"""The training and validation samples on which an audit detects and measures features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from scipy import sparse
from torch import Tensor

from feedlight.audit.statistics import compute_class_weights
from feedlight.data import Split
from feedlight.seeding import generator, get_run_seed

# A dense tensor, or a SciPy CSR array for text. Both have one row per sample.
FeatureMatrix = Any
FeatureReader = Callable[[str, Tensor], FeatureMatrix]

FOLD_COUNT = 3
MAX_DENSE_SAMPLES, MAX_DENSE_ELEMENTS = 20_000, 40_000_000
MAX_SPARSE_SAMPLES = 100_000


@dataclass(frozen=True)
class SamplePool:
    """Random training samples followed by validation samples, with their features in memory.

    The test split is never in the pool, so it cannot influence the findings.

    Attributes:
        indices: The indices of the samples in the `"train"` and `"val"` splits.
        labels: Class indices of shape `(N,)`.
        features: `(inputs - center) / rms_norm`, of shape `(N, D)`. Rows have a norm of about 1.
        center: The class-balanced mean of the training inputs, or `None` if they are sparse.
        rms_norm: The root-mean-square norm of the centered training inputs.
    """

    indices: dict[str, Tensor]
    labels: Tensor
    features: FeatureMatrix
    center: Tensor | None
    rms_norm: float

    @classmethod
    def from_splits(cls, splits: dict[str, Split], read_features: FeatureReader) -> Self:
        """Return a pool of bounded size, which includes a training sample of every class.

        Args:
            splits: The splits by name.
            read_features: Maps a split's name and sample indices to their features.
        """
        first_row = read_features("train", torch.arange(1))
        limit = min(MAX_DENSE_SAMPLES, MAX_DENSE_ELEMENTS // first_row.shape[1])
        if is_sparse := sparse.issparse(first_row):
            limit = MAX_SPARSE_SAMPLES
        indices = {
            "train": _sample_indices(splits["train"].labels, limit),
            "val": _sample_indices(splits["val"].labels, limit // 3),
        }
        labels = [splits[name].labels[rows] for name, rows in indices.items()]
        train, val = (read_features(name, rows) for name, rows in indices.items())
        center = None if is_sparse else compute_class_weights(labels[0]) @ train
        norm = sparse.linalg.norm(train) if is_sparse else (train - center).norm()
        pool = cls(indices, torch.cat(labels), None, center, float(norm) / len(labels[0]) ** 0.5)
        features = sparse.vstack([train, val], "csr") if is_sparse else torch.cat([train, val])
        return replace(pool, features=pool.normalize(features))

    @property
    def train_count(self) -> int:
        """The number of training samples, which come first."""
        return len(self.indices["train"])

    @property
    def train_labels(self) -> Tensor:
        """The classes of the training samples."""
        return self.labels[: self.train_count]

    @property
    def num_classes(self) -> int:
        """The number of classes."""
        return int(self.labels.max()) + 1

    def normalize(self, features: FeatureMatrix) -> FeatureMatrix:
        """Return other samples' features, centered and scaled like those of the pool.

        Args:
            features: Features of shape `(N, D)`.
        """
        scale = 1 / (self.rms_norm or 1)
        return features * scale if self.center is None else (features - self.center).mul_(scale)

    def collect(self, function: Callable[[str, Tensor], Tensor]) -> Tensor:
        """Return the concatenated results of a function on the pool's samples.

        Args:
            function: Maps a split's name and sample indices to one row per sample.
        """
        return torch.cat([function(name, rows) for name, rows in self.indices.items()])


def multiply(features: FeatureMatrix, weights: Tensor) -> Tensor:
    """Return `features @ weights` as a dense tensor.

    Args:
        features: A dense or sparse matrix of shape `(N, D)`.
        weights: A dense matrix of shape `(D, K)`.
    """
    if isinstance(features, Tensor):
        return features @ weights
    return torch.from_numpy(features @ weights.numpy())


def to_dense(features: FeatureMatrix) -> Tensor:
    """Return a feature matrix as a dense tensor.

    Args:
        features: A dense or sparse matrix.
    """
    return features if isinstance(features, Tensor) else torch.from_numpy(features.toarray())


def _sample_indices(labels: Tensor, limit: int) -> Tensor:
    order = torch.randperm(len(labels), generator=generator(get_run_seed(), "sample"))
    mask = torch.zeros(len(labels), dtype=torch.bool).index_fill(0, order[:limit], True)
    for label in labels.unique():
        mask[(labels == label).byte().argmax()] = True
    return mask.nonzero()[:, 0]
