"""Cross-fitted linear probes, which predict each sample without having been trained on it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from feedlight.audit.sample_pool import FOLD_COUNT, FeatureMatrix, SamplePool, multiply
from feedlight.estimators.additive_effects import compute_log_priors
from feedlight.seeding import generator

STEP_COUNT = 120
MIN_BATCH_SIZE, MIN_EPOCH_COUNT = 256, 2
MAX_FULL_BATCH_SIZE = 512
WEIGHT_LR, BIAS_LR = 0.4, 0.03
L2_PENALTY = 0.04


class ProbeSpec(NamedTuple):
    """How a probe differs from plain logistic regression.

    Attributes:
        masked_features: The indices of the features that the probe cannot use.
        adjustment_groups: A group index for each sample of the pool. The probe trains with
            `log P(label | group)` added to its logits. A single group balances the classes.
    """

    masked_features: Sequence[int] = ()
    adjustment_groups: Tensor | None = None


class Probes:
    """Linear probes for all folds, trained together as one layer on construction.

    The validation split has too few conflicting samples for a reliable estimate, and a model's
    accuracy on its training samples is uninformative. Cross-fitting avoids both problems.

    Args:
        pool: The samples. Only its training samples are fitted.
        specs: One entry per probe.
    """

    def __init__(self, pool: SamplePool, specs: Sequence[ProbeSpec]) -> None:
        self.pool = pool
        labels, feature_count = pool.train_labels, pool.features.shape[1]
        shape = (FOLD_COUNT, len(specs), pool.num_classes)
        offsets = torch.zeros(len(labels), 1, *shape[1:])
        feature_mask = torch.ones(feature_count, 1, len(specs), 1)
        for index, (masked_features, groups) in enumerate(specs):
            feature_mask[list(masked_features), :, index] = 0
            if groups is not None:
                groups = groups[: len(labels)]
                offsets[:, 0, index] = compute_log_priors(labels, groups)[groups]
        self.weight, self.bias = torch.zeros(feature_count, *shape), torch.zeros(shape)
        weights = {"params": self.weight, "lr": WEIGHT_LR, "weight_decay": L2_PENALTY / len(labels)}
        optimizer = torch.optim.Adam([weights, {"params": self.bias, "lr": BIAS_LR}], fused=True)
        scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEP_COUNT)
        is_fitted = pool.indices["train"][:, None] % FOLD_COUNT != torch.arange(FOLD_COUNT)
        for rows in _sample_batches(len(labels)):
            # The gradient is explicit, because autograd cannot differentiate SciPy's product.
            features = pool.features[rows.numpy()]
            errors = (self._compute_logits(features) + offsets[rows]).softmax(3)
            errors -= F.one_hot(labels[rows], pool.num_classes)[:, None, None]
            errors *= is_fitted[rows, :, None, None] / len(rows)
            gradient = multiply(features.T, errors.flatten(1)).view_as(self.weight)
            self.weight.grad, self.bias.grad = gradient.mul_(feature_mask), errors.sum(0)
            optimizer.step()
            scheduler.step()

    def _compute_logits(self, features: FeatureMatrix) -> Tensor:
        return multiply(features, self.weight.flatten(1)).view(-1, *self.bias.shape) + self.bias

    def predict(self, features: FeatureMatrix, indices: Tensor) -> Tensor:
        """Predict each sample with the probes of the fold that held it out.

        Args:
            features: Normalized features of shape `(N, D)`.
            indices: The indices of the samples in their split, of shape `(N,)`.

        Returns:
            Class probabilities of shape `(N, probes, C)`.
        """
        logits = self._compute_logits(features)
        return logits[torch.arange(len(indices)), indices % FOLD_COUNT].softmax(2)

    def predict_pool(self) -> Tensor:
        """Return the predicted class of each sample of the pool, of shape `(N, probes)`."""
        return self.predict(self.pool.features, self.pool.collect(lambda _, rows: rows)).argmax(2)


def _sample_batches(sample_count: int) -> Tensor:
    """Return the indices `(STEP_COUNT, batch size)`. Every sample is used equally often."""
    if sample_count <= MAX_FULL_BATCH_SIZE:
        return torch.arange(sample_count).expand(STEP_COUNT, -1)
    batch_size = max(MIN_BATCH_SIZE, MIN_EPOCH_COUNT * sample_count // STEP_COUNT)
    # The fit is convex, so the order only adds noise, which should not vary with the run's seed.
    rng, index_count = generator(0, "probes"), STEP_COUNT * batch_size
    epoch_count = math.ceil(index_count / sample_count)
    epochs = [torch.randperm(sample_count, generator=rng) for _ in range(epoch_count)]
    return torch.cat(epochs)[:index_count].view(STEP_COUNT, batch_size)
