"""Removal of the shortcut from the network's inputs."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from feedlight.errors import require, validate_range
from feedlight.estimators.additive_effects import fit_additive_effects
from feedlight.modules.objectives.logit_adjustment import LogitAdjustment


class Erasure(LogitAdjustment):
    """Training on feature vectors from which the shortcut has been removed.

    Minimizes the logit-adjusted cross-entropy
    ([Menon et al. 2021](https://arxiv.org/abs/2007.07314)) of the masked or projected inputs. The
    erasure step is specific to feedlight, and also applies at inference.

    Args:
        features: Indices of the input features to mask. The logits are then adjusted for class
            imbalance only, so all samples contribute equally, however few conflict with the
            shortcut. If empty, the directions in which the inputs of a class vary with the inferred
            attribute are projected out, and the logits are adjusted for that attribute.
        adjusts_for_attribute: Whether to adjust the logits for the inferred attribute even with
            `features`, because the mask removes only one of several shortcuts.
        **kwargs: Arguments of `Classifier`.

    Attributes:
        kept: 0 for each masked feature and 1 for the others, shape `(D,)`.
        directions: The directions to project out, shape `(rank, D)`.
    """

    kept: Tensor
    directions: Tensor

    def __init__(
        self, features: Sequence[int] = (), adjusts_for_attribute: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.features = list(features)
        # Masking needs no environments, and a leak has no conflicting samples to form e2.
        self.compares_environments = adjusts_for_attribute or not self.features

    def _build_networks(self, data_shape: dict[str, Any]) -> None:
        if not self.data_shape:
            feature_count = math.prod(data_shape["input_shape"])
            for index in self.features:
                validate_range("features", index, ge=0, lt=feature_count)
            rank = min(data_shape["num_classes"] - 1, feature_count // 2)
            self.register_buffer("kept", torch.ones(feature_count))
            self.register_buffer("directions", torch.zeros(rank, feature_count))
            self.kept[self.features] = 0
        super()._build_networks(data_shape)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self._masked_indices = (self.kept == 0).nonzero()[:, 0].to(self.device)
        if not self.features:
            train = self.data.splits["train"]
            dtype = train[[0]].inputs.dtype
            require(dtype.is_floating_point, f"Erasure expects floating-point inputs, got {dtype}.")
            batches = train.iterate_batches(self.data.evaluation_batch_size)
            inputs = (batch.inputs.flatten(1) for batch in batches)
            _, effects = fit_additive_effects(inputs, train.labels, self.get_adjustment_groups())
            directions = torch.linalg.svd(effects, full_matrices=False).Vh[: len(effects) - 1]
            self.directions[: len(directions)] = directions[: len(self.directions)]

    def get_adjustment_groups(self) -> Tensor:
        if not self.compares_environments:
            return torch.zeros_like(self.partition.labels)
        return super().get_adjustment_groups()  # A projection removes the shortcut only in part.

    def get_masked_features(self) -> list[int]:
        return self.features

    def compute_training_logits(self, inputs: Tensor) -> Tensor:
        if not self.features:
            return self(inputs)
        # A batch is a temporary copy. Copying it again would double the step time on wide inputs.
        rows = inputs.flatten(1).index_fill_(1, self._masked_indices, 0)
        return super().forward(rows.view_as(inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(1)
        if self.features:
            rows = rows * self.kept
        else:
            rows = rows - rows @ self.directions.T @ self.directions
        return super().forward(rows.view_as(inputs))
