"""Arrays of embeddings or other numbers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feedlight.audit.detectors.base import MAX_CANDIDATES, Candidate, Detector
from feedlight.audit.detectors.columns import DiscreteColumn, detect_columns, get_bin_count
from feedlight.audit.detectors.feed import detect_direction
from feedlight.audit.detectors.tree import detect_combination
from feedlight.audit.modalities import base
from feedlight.audit.sample_pool import SamplePool
from feedlight.audit.statistics import compute_class_weights
from feedlight.networks.default import is_wide


class EmbeddingsModality(base.Modality):
    """An `Embeddings` data module."""

    def select_hyperparameters(self, pool: SamplePool) -> base.Hyperparameters:
        feature_count, sample_count = pool.features.shape[1], len(self.data.splits["train"])
        if is_wide(feature_count, sample_count):
            return base.select_linear_probe(pool)
        return base.select_mlp(feature_count, sample_count)

    def create_detectors(self, pool: SamplePool) -> list[Detector]:
        # Binning every dimension would be slow, so the class means select a few.
        features, labels = pool.features[: pool.train_count], pool.train_labels
        sums = features.new_zeros(pool.num_classes, features.shape[1])
        sums.index_add_(0, labels, compute_class_weights(labels)[:, None] * features)
        scores = (sums.norm(dim=0) / features.std(0)).nan_to_num()
        indices = scores.argsort(descending=True, stable=True)[:MAX_CANDIDATES].tolist()
        values = {
            name: torch.cat(
                [batch.inputs[:, indices] for batch in split.iterate_batches(2048)]
            ).T.contiguous()
            for name, split in self.data.splits.items()
        }
        columns = [
            _create_column(pool, {name: rows[offset] for name, rows in values.items()}, index)
            for offset, index in enumerate(indices)
        ]
        return [
            partial(detect_direction, read_features=self.read_features),
            partial(detect_columns, columns=columns),
            partial(detect_combination, read_features=self.read_features),
        ]

    def describe(
        self,
        candidate: Candidate,
        feature_indices: Sequence[int],
        pool: SamplePool,
        outputs: Tensor,
    ) -> base.Description:
        if names := [f"dimension {index}" for index in feature_indices]:
            return base.Description(names[: base.MAX_FEATURE_NAMES], base.join_names(names))
        scores = (outputs[:, :1] == outputs[0, 0]).float().sub(0.5).T @ pool.features
        indices = scores[0].abs().topk(min(4, scores.shape[1])).indices.tolist()
        names = [f"dimension {index}" for index in indices]
        return base.Description(names, f"a direction that is largest in {base.join_names(names)}")

    def read_model_inputs(self, split: str, indices: Tensor, model: Any) -> list[np.ndarray]:
        rows = self.data.splits[split].inputs[indices]
        return [self.data.splits[split].array.array[rows.numpy()]]

    def swap_model_inputs(self, inputs: Any, donors: Any, feature_indices: Sequence[int]) -> Any:
        swapped, columns = inputs.reshape(len(inputs), -1).copy(), list(feature_indices)
        swapped[:, columns] = donors.reshape(len(donors), -1)[:, columns]
        return swapped.reshape(inputs.shape)


def _create_column(pool: SamplePool, values: dict[str, Tensor], index: int) -> DiscreteColumn:
    bin_count = get_bin_count(pool)
    levels = torch.arange(1, bin_count) / bin_count
    boundaries = values["train"][pool.indices["train"]].quantile(levels, interpolation="lower")

    def read_codes(split: str, indices: Tensor) -> Tensor:
        return torch.bucketize(values[split][indices], boundaries)

    return DiscreteColumn(read_codes, bin_count, (index,), {})
