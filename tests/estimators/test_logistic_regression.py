"""L1 logistic regression compared with SciPy."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax

from feedlight.estimators.logistic_regression import fit_l1_logistic


@pytest.mark.parametrize("class_count", [2, 3])
def test_fit_l1_logistic_matches_scipy_minimum(class_count):
    x = torch.randn(80, 4, dtype=torch.float64)
    y = (x[:, :class_count] + torch.randn(80, class_count)).argmax(1)
    weights = torch.rand(2, 80, dtype=torch.float64).round() * torch.tensor([[1.0], [0.1]])

    def compute_loss(coefficients, bias, weight):
        return -weight.numpy() @ log_softmax(x.numpy() @ coefficients.T + bias, 1)[range(80), y]

    def compute_objective(
        variables, weight
    ):  # A smooth form: coefficients = positive - negative, both >= 0.
        positive, negative = variables[:-class_count].reshape(2, class_count, 4)
        return (
            compute_loss(positive - negative, variables[-class_count:], weight)
            + positive.sum()
            + negative.sum()
        )

    for solution, weight in zip(
        fit_l1_logistic(x, y, class_count, weights).numpy(), weights, strict=True
    ):
        bounds = [(0, None)] * (8 * class_count) + [(None, None)] * class_count
        expected = minimize(
            compute_objective, np.zeros(9 * class_count), (weight,), bounds=bounds
        ).fun
        actual = (
            compute_loss(solution[:, :-1], solution[:, -1], weight) + np.abs(solution[:, :-1]).sum()
        )
        assert actual == pytest.approx(expected, rel=1e-4)
