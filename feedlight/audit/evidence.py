"""Held-out measurements of one feature. None of them reads the test split or the true attribute."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from statistics import NormalDist
from typing import Any, NamedTuple

import torch
from torch import Tensor

from feedlight.audit.detectors.base import SearchContext
from feedlight.audit.sample_pool import SamplePool
from feedlight.audit.statistics import (
    Z_95,
    Estimate,
    compute_accuracy_gap,
    compute_class_weights,
    compute_gap_score,
    estimate_mean,
    subtract_estimates,
)
from feedlight.metrics import compute_contingency_table

# A one-sided feature with fewer conflicts is judged by its absence from its own class.
MIN_CONFLICT_COUNT = 10
# The median of fewer values has no 95 % confidence interval.
MIN_MEDIAN_COUNT = 6


class GroupAccuracy(NamedTuple):
    """The audited model's accuracy on the samples of one class that conflict with a feature.

    Attributes:
        label: The class.
        size: The number of its conflicting samples.
        conflicting: The accuracy on them.
        other: The accuracy on the rest of the class, if there is any.
    """

    label: int
    size: int
    conflicting: Estimate
    other: Estimate | None


@dataclass(frozen=True)
class Evidence:
    """What is known about one feature. A measurement is `None` if it does not apply.

    A sample *conflicts* with the feature if the feature suggests a class other than its label.

    Attributes:
        priority: The z-score of `dependence`, by which findings are ranked.
        groups: The conflicting samples of each class.
        coverage: The fraction of samples for which the feature suggests a class.
        accuracy: How often that suggestion is the label. It is class-balanced, unless the
            feature is one-sided.
        strength: How well the feature predicts the training labels, from 0 (chance) to 1.
        dependence: The audited model's accuracy on the other samples of the same class, minus
            `conflict_accuracy`. See `MIN_CONFLICT_COUNT` for an exception.
        conflict_accuracy: The audited model's accuracy on the conflicting samples.
        separation: How decisive the feature is where it is wrong. It is 0 for overlapping normal
            distributions, which err near the boundary, and 1 for a discrete feature.
        sensitivity: The fraction of the audited model's predictions that change when the feature
            is taken from another sample.
        residual: `dependence` for a model that cannot use the feature. It is 0 if the feature is
            independent of all other inputs within each class.
        recovery: The accuracy of that model on the conflicting samples, from 0 (chance) to 1.
        validation_shift: How much balanced accuracy both the feature and a linear model lose from
            held-out training samples to the validation split: the smaller of the two losses.
        avoidable_shift: The part of that model's loss that a model without the feature avoids. It
            is 0 if the validation split is merely harder.
    """

    priority: float
    groups: tuple[GroupAccuracy, ...]
    coverage: Estimate
    accuracy: Estimate
    strength: Estimate
    dependence: Estimate | None
    conflict_accuracy: Estimate | None
    separation: Estimate | None
    sensitivity: Estimate | None = None
    residual: Estimate | None = None
    recovery: Estimate | None = None
    validation_shift: Estimate | None = None
    avoidable_shift: Estimate | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the measurements as `results.json` stores them."""
        values = {field.name: getattr(self, field.name) for field in fields(self)[2:]}
        return {name: value and value.to_dict() for name, value in values.items()}


def find_conflicts(suggestions: Tensor, labels: Tensor) -> Tensor:
    """Return a mask of the samples for which a class other than the label is suggested.

    Args:
        suggestions: Class indices of shape `(..., N)`. A negative value suggests no class.
        labels: Class indices of shape `(N,)`.
    """
    return (suggestions >= 0) & (suggestions != labels)


def measure_feature(
    context: SearchContext, outputs: Tensor, suggested_class: int | None
) -> Evidence:
    """Return the measurements that need no further model.

    Args:
        context: The samples and the audited model's errors.
        outputs: The suggestions and margins of `Candidate.apply` for the pool, of shape `(N, 2)`.
        suggested_class: The class of a one-sided feature.
    """
    pool, is_correct, outcomes = context.pool, context.is_correct, context.ranking_outcomes
    suggestions, labels, train = outputs[:, 0].long(), pool.labels, slice(pool.train_count)
    is_covered, is_aligned = suggestions >= 0, suggestions == labels
    is_compared = is_conflicting = find_conflicts(suggestions, labels)
    loss = gain = _count_groups(labels, is_conflicting, outcomes)
    if suggested_class is None:
        accuracy = _require_mean(is_aligned[train], labels[train])
        strength = rescale_above_chance(accuracy, pool)
        separation = _measure_separation(outputs[train, 1], is_aligned[train])
    else:
        in_class = labels == suggested_class
        accuracy = _require_mean(is_aligned[is_covered])
        rates = (_require_mean(is_covered[train][mask[train]]) for mask in (in_class, ~in_class))
        strength, separation = subtract_estimates(*rates), Estimate(1, 1, 1)
        gain = _count_groups(labels, in_class & ~is_covered, outcomes)
        if is_conflicting.sum() < MIN_CONFLICT_COUNT:
            is_compared = in_class & ~is_covered
    return Evidence(
        priority=float(compute_priority(loss, gain)),
        groups=_measure_groups(labels, is_conflicting, is_correct),
        coverage=_require_mean(is_covered),
        accuracy=accuracy,
        strength=strength,
        dependence=measure_dependence(labels, is_compared, is_correct),
        conflict_accuracy=estimate_mean(is_correct[is_conflicting]),
        separation=separation,
    )


def measure_dependence(
    labels: Tensor, is_conflicting: Tensor, is_correct: Tensor
) -> Estimate | None:
    """Return a model's accuracy gap within classes, or `None` if no class has both groups.

    Args:
        labels: Class indices of shape `(N,)`.
        is_conflicting: Whether each sample conflicts with the feature, of shape `(N,)`.
        is_correct: Whether the model is correct on each sample, of shape `(N,)`.
    """
    gap, variance = compute_accuracy_gap(*_count_groups(labels, is_conflicting, is_correct))
    return Estimate.from_variance(gap, variance) if gap.isfinite() else None


def measure_validation_loss(pool: SamplePool, scores: Tensor) -> Estimate:
    """Return a score's class-balanced mean on the training split, minus that on validation.

    Args:
        pool: The samples.
        scores: A value from -1 to 1 for each sample, of shape `(N,)`.
    """
    estimates = []
    for rows in (slice(pool.train_count), slice(pool.train_count, None)):
        weights = compute_class_weights(pool.labels[rows])
        mean = weights @ scores[rows]
        # The second term keeps the variance of a small, uniform split positive.
        variance = (weights * (scores[rows] - mean)).square().sum() + weights.max().square()
        estimates.append(Estimate.from_variance(mean, variance))
    return subtract_estimates(*estimates)


def compute_priority(loss: Sequence[Tensor], gain: Sequence[Tensor]) -> Tensor:
    """Return the z-score by which features are ranked.

    What the model gains from a one-sided feature within its own class also shows a dependence. If
    there are enough conflicts, that counts less, since real evidence has the same effect.

    Args:
        loss: The arguments of `compute_gap_score`, where group 1 is the conflicting samples.
        gain: The same, where group 1 is the samples of the suggested class without the feature.
    """
    weight = torch.where(loss[0][..., 1].sum(-1) < MIN_CONFLICT_COUNT, 1, 1 / 3)
    return torch.maximum(compute_gap_score(*loss), weight * compute_gap_score(*gain))


def rescale_above_chance(accuracy: Estimate, pool: SamplePool) -> Estimate:
    """Return a class-balanced accuracy on a scale from 0 (chance) to 1.

    Args:
        accuracy: An accuracy that is weighted by `compute_class_weights`.
        pool: The samples, whose very small classes count in part.
    """
    chance = 1 / float((pool.train_labels.bincount() / 10).clamp(max=1).sum().clamp(min=2))
    bounds = accuracy.value, accuracy.low, accuracy.high
    return Estimate(*((bound - chance) / (1 - chance) for bound in bounds))


def _count_groups(labels: Tensor, groups: Tensor, is_correct: Tensor) -> tuple[Tensor, Tensor]:
    shape = int(labels.max()) + 1, 2, 2
    counts = compute_contingency_table(labels, groups.long(), is_correct.long(), shape=shape)
    return counts.sum(2), counts[..., 1]


def _measure_groups(
    labels: Tensor, is_conflicting: Tensor, is_correct: Tensor
) -> tuple[GroupAccuracy, ...]:
    sizes, correct_counts = (x.tolist() for x in _count_groups(labels, is_conflicting, is_correct))
    groups = []
    for label, ((other_size, size), (other_correct, correct)) in enumerate(
        zip(sizes, correct_counts, strict=True)
    ):
        if size:
            other = other_size and Estimate.from_proportion(other_correct / other_size, other_size)
            conflicting = Estimate.from_proportion(correct / size, size)
            groups.append(GroupAccuracy(label, size, conflicting, other or None))
    return tuple(groups)


def _measure_separation(margins: Tensor, is_aligned: Tensor) -> Estimate | None:
    """Compare the median margin of the errors with that of two normal distributions."""
    error_margins = margins[~is_aligned].sort().values
    typical_margin = float(margins[is_aligned].median())
    if len(error_margins) < MIN_MEDIAN_COUNT or not typical_margin > 0:
        return None
    accuracy, quantile = max(0.51, float(is_aligned.double().mean())), NormalDist().inv_cdf
    mean = quantile(accuracy)
    normal_ratio = (-quantile((1 - accuracy) / 2) - mean) / (mean - quantile(accuracy / 2))
    # The median, and the order statistics that bound it.
    offset = Z_95 / (2 * math.sqrt(len(error_margins)))
    levels = torch.tensor([0.5, 0.5 - offset, 0.5 + offset]).clamp(0, 1)
    ratios = (error_margins.quantile(levels) / typical_margin).clamp(max=1)
    return Estimate(*((ratios - normal_ratio) / (1 - normal_ratio)).tolist())


def _require_mean(is_success: Tensor, labels: Tensor | None = None) -> Estimate:
    return estimate_mean(is_success, labels) or Estimate(0, 0, 1)
