"""The audit's own ERM as the audited model."""

from collections.abc import Sequence

import torch
from torch import Tensor

from feedlight.audit.modalities.base import Modality
from feedlight.audit.probes import Probes
from feedlight.audit.sample_pool import to_dense
from feedlight.audit.training import TrainedCandidate


class AuditedERM:
    """The trained ERM model. On its training samples, a cross-fitted linear model stands in.

    Args:
        erm: The trained model.
        probe: A linear probe on all features.
        modality: The data.
    """

    name = "ERM"
    is_external = False

    def __init__(self, erm: TrainedCandidate, probe: Probes, modality: Modality) -> None:
        self.erm = erm
        self.probe = probe
        self.modality = modality

    def predict(self, split: str, indices: Tensor) -> Tensor:
        """Return held-out predictions. See `AuditedModel`.

        Args:
            split: The name of the split.
            indices: Sample indices of shape `(N,)`.
        """
        if split != "train":
            return self.erm.predictions[split][indices]
        features = self.probe.pool.normalize(self.modality.read_features(split, indices))
        return self.probe.predict(features, indices)[:, 0].argmax(1)

    @torch.no_grad()
    def predict_swapped(
        self, feature_indices: Sequence[int], indices: Tensor, donors: Tensor
    ) -> Tensor:
        """Return the predictions for modified samples. See `AuditedModel`.

        Args:
            feature_indices: The input features to replace.
            indices: Validation sample indices of shape `(N,)`.
            donors: The validation samples from which those features are taken, of shape `(N,)`.
        """
        inputs, columns = to_dense(self.modality.read_features("val", indices)), [*feature_indices]
        inputs[:, columns] = to_dense(self.modality.read_features("val", donors)[:, columns])
        return self.erm.module(inputs).argmax(1)
