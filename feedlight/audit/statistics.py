"""Estimates with 95 % confidence intervals, and class-balanced averages."""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from feedlight.metrics import GroupAccuracy

Z_95 = 1.959964


@dataclass(frozen=True)
class Estimate:
    """A measured value with its 95 % confidence interval."""

    value: float
    low: float
    high: float

    @classmethod
    def from_variance(cls, value: float | Tensor, variance: float | Tensor) -> Self:
        """Return an estimate with a normal interval.

        Args:
            value: The point estimate.
            variance: Its sampling variance.
        """
        margin = Z_95 * math.sqrt(variance)
        return cls(float(value), float(value) - margin, float(value) + margin)

    @classmethod
    def from_proportion(cls, value: float, count: float) -> Self:
        """Return an estimate with a Wilson interval.

        Args:
            value: The fraction of successes.
            count: The effective number of trials.
        """
        shrinkage = Z_95**2 / count
        center = (value + shrinkage / 2) / (1 + shrinkage)
        margin = math.sqrt(shrinkage * (value * (1 - value) + shrinkage / 4)) / (1 + shrinkage)
        return cls(value, max(0.0, center - margin), min(1.0, center + margin))

    @property
    def variance(self) -> float:
        """The sampling variance that the width of the interval implies."""
        return ((self.high - self.low) / (2 * Z_95)) ** 2

    def to_dict(self) -> dict[str, Any]:
        """Return the `value` and the `interval`, as `results.json` stores them."""
        return {"value": self.value, "interval": [self.low, self.high]}


def estimate_mean(is_success: Tensor, labels: Tensor | None = None) -> Estimate | None:
    """Return the fraction of successes, or `None` without samples.

    Args:
        is_success: Booleans of shape `(N,)`.
        labels: If given, the samples are weighted by `compute_class_weights(labels)`.
    """
    if not len(is_success):
        return None
    labels = torch.zeros(len(is_success), dtype=torch.long) if labels is None else labels
    weights = compute_class_weights(labels).double()
    value = float(weights @ is_success.double() / weights.sum())
    return Estimate.from_proportion(min(1.0, value), 1 / float(weights.square().sum()))


def subtract_estimates(first: Estimate, second: Estimate) -> Estimate:
    """Return `first - second`, treating the estimates as independent.

    Args:
        first: The minuend.
        second: The subtrahend.
    """
    return Estimate.from_variance(first.value - second.value, first.variance + second.variance)


def compute_accuracy_gap(sizes: Tensor, correct_counts: Tensor) -> tuple[Tensor, Tensor]:
    """Compute how much more accurate a model is in one group than in another, within classes.

    The per-class differences are averaged with Mantel-Haenszel weights, so that neither class
    imbalance nor a class that is hard in both groups affects the result.

    Args:
        sizes: The size of each class in both groups, of shape `(..., C, 2)`.
        correct_counts: The correct predictions among them, of the same shape.

    Returns:
        The accuracy of group 0 minus that of group 1, and its variance, each of shape `(...)`.
        Both are NaN if no class occurs in both groups.
    """
    sizes, correct_counts = sizes.double(), correct_counts.double()
    weights = sizes.prod(-1) / sizes.sum(-1).clamp(min=1)
    weights = weights / weights.sum(-1, keepdim=True)
    gaps = -(correct_counts / sizes.clamp(min=1)).diff()[..., 0]
    # Smoothing (Agresti and Caffo 2000) keeps the variance of a small, uniform group positive.
    smoothed = (correct_counts + 1) / (sizes + 2)
    variances = (smoothed * (1 - smoothed) / (sizes + 2)).sum(-1)
    return (weights * gaps).sum(-1), (weights.square() * variances).sum(-1)


def compute_gap_score(sizes: Tensor, correct_counts: Tensor) -> Tensor:
    """Return the Cochran-Mantel-Haenszel z-score of that gap, of shape `(...)`, or else 0.

    It uses the variance under the null hypothesis, so errors count more in a class that has few.
    Two pseudo-errors and two pseudo-successes per class keep a single error from being significant.

    Args:
        sizes: The size of each class in both groups, of shape `(..., C, 2)`.
        correct_counts: The correct predictions among them, of the same shape.
    """
    sizes, correct_counts = sizes.double(), correct_counts.double()
    totals = sizes.sum(-1).clamp(min=2)
    excess_errors = sizes[..., 1] * correct_counts.sum(-1) / totals - correct_counts[..., 1]
    smoothed = (correct_counts.sum(-1) + 2) / (totals + 4)
    variances = sizes.prod(-1) / (totals - 1) * smoothed * (1 - smoothed)
    return (excess_errors.sum(-1) / variances.sum(-1).sqrt()).nan_to_num(0, 0, 0)


def compute_class_weights(labels: Tensor) -> Tensor:
    """Return sample weights of shape `(N,)` that sum to 1 and weight all classes equally.

    A class with fewer than ten samples gets less weight, because its statistics are noisy.

    Args:
        labels: Class indices of shape `(N,)`.
    """
    weights = 1 / labels.bincount().clamp(min=10)[labels]
    return weights / weights.sum()


def compute_group_accuracies(
    is_correct: Tensor, labels: Tensor, groups: Tensor, group_key: str
) -> dict[str, Any]:
    """Compute the average, worst-group and per-group accuracy, with Wilson intervals.

    Args:
        is_correct: Whether each prediction is correct, of shape `(N,)`.
        labels: Class indices of shape `(N,)`.
        groups: Attribute values or environments of shape `(N,)`, which subdivide the classes.
        group_key: The key under which each result row stores its value of `groups`.

    Returns:
        The metrics, in the format of the `test` section of `results.json`.
    """
    class_count, rows = int(labels.max()) + 1, []
    correct_counts, sizes = _count_correct(is_correct, groups * class_count + labels)
    for index in sizes.nonzero()[:, 0].tolist():
        group, label = divmod(index, class_count)
        estimate = _estimate_accuracy(int(correct_counts[index]), int(sizes[index]))
        rows.append({group_key: group, "label": label} | estimate)
    overall = _estimate_accuracy(int(correct_counts.sum()), len(is_correct))
    return {
        "accuracy": overall["accuracy"],
        "accuracy_interval": overall["interval"],
        "worst_group_accuracy": min(row["accuracy"] for row in rows),
        # The group with the lowest estimate need not be the one with the lowest true accuracy.
        "worst_group_interval": [min(row["interval"][bound] for row in rows) for bound in (0, 1)],
        "groups": rows,
    }


def compute_accuracy_difference(erm_correct: Tensor, robust_correct: Tensor) -> dict[str, Any]:
    """Compute the average accuracy of ERM minus that of the robust model.

    Args:
        erm_correct: Whether each prediction of ERM is correct, of shape `(N,)`.
        robust_correct: The same for the robust model, on the same samples.

    Returns:
        The difference as `"accuracy"`, and its paired confidence interval as `"interval"`.
    """
    differences = erm_correct.double() - robust_correct.double()
    variance = differences.var(correction=0) / len(differences)
    estimate = Estimate.from_variance(differences.mean(), variance)
    return {"accuracy": estimate.value, "interval": [estimate.low, estimate.high]}


def compute_selection_score(is_correct: Tensor, labels: Tensor, is_conflicting: Tensor) -> float:
    """Return the mean accuracy of the worse half of the (environment, class) cells.

    Each cell gets ten pseudo-samples at the overall accuracy, so that a very small cell cannot
    determine the score.

    Args:
        is_correct: Whether each prediction is correct, of shape `(N,)`.
        labels: Class indices of shape `(N,)`.
        is_conflicting: Whether each sample is in e2, of shape `(N,)`.
    """
    correct_counts, sizes = _count_correct(is_correct, 2 * labels + is_conflicting)
    smoothed = (correct_counts.double() + 10 * is_correct.double().mean()) / (sizes + 10)
    accuracies = smoothed[sizes > 0].sort().values
    return float(accuracies[: math.ceil(len(accuracies) / 2)].mean())


def _count_correct(is_correct: Tensor, group_ids: Tensor) -> tuple[Tensor, Tensor]:
    """Return the number of correct predictions and the number of samples in each group."""
    metric = GroupAccuracy(int(group_ids.max()) + 1)
    metric.update(is_correct.long(), torch.ones_like(group_ids), group_ids)
    return metric.correct, metric.total


def _estimate_accuracy(correct_count: int, size: int) -> dict[str, Any]:
    estimate = Estimate.from_proportion(correct_count / size, size)
    return {"size": size, "accuracy": estimate.value, "interval": [estimate.low, estimate.high]}
