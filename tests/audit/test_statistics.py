"""The confidence intervals of the audit's metrics."""

import numpy as np
import pytest
import torch
from scipy.stats import binomtest, chi2_contingency

from feedlight.audit.statistics import (
    Estimate,
    compute_accuracy_difference,
    compute_accuracy_gap,
    compute_gap_score,
    compute_group_accuracies,
)


def test_confidence_intervals_cover_true_values():
    true_accuracies, groups = torch.tensor([0.7, 0.72, 0.9]), torch.arange(300) % 3
    labels = torch.zeros_like(groups)
    is_covered = []
    for _ in range(100):
        erm_correct, robust_correct = torch.rand(2, 300) < true_accuracies[groups]
        metrics = compute_group_accuracies(erm_correct, labels, groups, "attribute")
        difference = compute_accuracy_difference(erm_correct, robust_correct)
        cases = [
            (metrics["worst_group_interval"], 0.7),
            (metrics["accuracy_interval"], true_accuracies.mean()),
            (difference["interval"], 0),
        ]
        is_covered.append([bool(low <= expected <= high) for (low, high), expected in cases])
    assert (np.mean(is_covered, 0) >= 0.89).all()


@pytest.mark.parametrize(("success_count", "count"), [(0, 5), (7, 20), (990, 1000)])
def test_estimate_from_proportion_matches_scipy(success_count, count):
    estimate = Estimate.from_proportion(success_count / count, count)
    expected = binomtest(success_count, count).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected), abs=1e-6)


def test_compute_accuracy_gap_is_unconfounded_by_class_difficulty():
    """The pooled gap would be 0.42, because the hard class is mostly in the second group."""
    sizes, accuracies = (
        torch.tensor([[900, 100], [100, 900]]),
        torch.tensor([[0.9, 0.8], [0.5, 0.4]]),
    )
    correct_counts = torch.distributions.Binomial(sizes, accuracies).sample([4000])
    gaps, variances = compute_accuracy_gap(sizes, correct_counts)
    assert float(gaps.mean()) == pytest.approx(0.1, abs=0.003)
    assert float(variances.mean()) == pytest.approx(float(gaps.var()), rel=0.1)


def test_compute_gap_score_matches_chi_squared_test():
    statistic = chi2_contingency([[4500, 500], [200, 200]], correction=False).statistic
    score = compute_gap_score(torch.tensor([[5000, 400]]), torch.tensor([[4500, 200]]))
    assert float(score) == pytest.approx(statistic**0.5, rel=0.002)


def test_compute_gap_score_of_single_error_is_insignificant():
    sizes = torch.tensor([[80, 40], [30, 30], [96, 4]])
    assert compute_gap_score(sizes, sizes - torch.tensor([[0, 0], [0, 0], [0, 1]])) < 1
