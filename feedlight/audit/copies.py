"""Recognize inputs and candidates that are copies of one feature."""

import torch
import torch.nn.functional as F
from torch import Tensor

from feedlight.audit.sample_pool import SamplePool, multiply, to_dense
from feedlight.estimators.additive_effects import compute_explained_variance, solve_additive_effects
from feedlight.metrics import compute_contingency_table

MIN_EXPLAINED_FRACTION, MIN_LEAK_EXPLAINED_FRACTION = 0.5, 0.95
# Relative to the explained fraction of the best copy.
MIN_RELATIVE_FRACTION = 0.75
# How much more of a copy's variance the feature explains than the label does.
MIN_VARIANCE_RATIO = 9
MIN_CONFLICT_OVERLAP = 0.5
MIN_CORRELATION = 0.95


class CopyFinder:
    """Finds the input features that follow a candidate's suggestions, whatever the label is.

    Args:
        pool: The samples.
    """

    def __init__(self, pool: SamplePool) -> None:
        self.pool = pool
        features, ones = pool.features, torch.ones(len(pool.labels), 1)
        self.label_sums = multiply(features.T, F.one_hot(pool.labels).float()).T
        mean_squares = multiply((features * features).T, ones)[:, 0] / len(ones)
        self.variances = mean_squares - (self.label_sums.sum(0) / len(ones)).square()

    def find_features(self, suggestions: Tensor, is_leak: bool) -> Tensor:
        """Return a mask of the copies, of shape `(D,)`.

        Args:
            suggestions: A candidate's suggestion for each sample of the pool, of shape `(N,)`.
            is_leak: Whether it is nearly the label, whose effect then cannot be separated.
        """
        groups = suggestions.unique(return_inverse=True)[1]
        labels, label_sums = self.pool.labels, self.label_sums
        if is_leak:
            labels, label_sums = torch.zeros_like(labels), label_sums.sum(0, keepdim=True)
        group_sums = multiply(self.pool.features.T, F.one_hot(groups).float()).T
        counts = compute_contingency_table(labels, groups)
        label_effects, effects = solve_additive_effects(torch.cat([label_sums, group_sums]), counts)
        explained = compute_explained_variance(effects, groups)
        is_eligible = explained > MIN_VARIANCE_RATIO * label_effects.var(0, correction=0)
        fractions = (explained / self.variances).where(is_eligible & (self.variances > 1e-10), 0)
        if is_leak:
            return fractions > MIN_LEAK_EXPLAINED_FRACTION
        if (best := float(fractions.max())) <= MIN_EXPLAINED_FRACTION:
            return torch.zeros_like(is_eligible)
        # A fixed threshold could separate equally noisy copies, and masking some has no effect.
        return fractions > min(MIN_EXPLAINED_FRACTION, MIN_RELATIVE_FRACTION * best)

    def find_correlated(self, feature_index: int) -> Tensor:
        """Return a mask of the features that are nearly a linear function of one, of shape `(D,)`.

        Args:
            feature_index: The index of an input feature.
        """
        values = to_dense(self.pool.features[:, [feature_index]])
        covariances = multiply(self.pool.features.T, values - values.mean())[:, 0] / len(values)
        bounds = MIN_CORRELATION**2 * self.variances * self.variances[feature_index]
        return (covariances.square() > bounds) & (self.variances > 1e-10)


def compute_overlap(first: Tensor, second: Tensor) -> float:
    """Return the Jaccard index of two sets of samples.

    Args:
        first: A mask of shape `(N,)`.
        second: Another mask of shape `(N,)`.
    """
    return float((first & second).sum() / (first | second).sum().clamp(min=1))
