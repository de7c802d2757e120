"""Batched L1-regularized logistic regression. scikit-learn would fit the models sequentially."""

import torch
import torch.nn.functional as F
from torch import Tensor


@torch.no_grad()
def fit_l1_logistic(
    features: Tensor, labels: Tensor, num_classes: int, sample_weights: Tensor, steps: int = 200
) -> Tensor:
    """Fit `M` linear models to the same features, each with different sample weights.

    Each model minimizes `sum(sample_weights * cross_entropy) + sum(abs(W))`. The solver is FISTA
    ([Beck and Teboulle 2009](https://doi.org/10.1137/080716542)).

    Args:
        features: Shape `(N, D)`.
        labels: Class indices, shape `(N,)`.
        num_classes: The number of classes `C`.
        sample_weights: Non-negative weights, shape `(M, N)`.
        steps: The number of iterations.

    Returns:
        Weights of shape `(M, C, D + 1)`. The last column is the bias, which is not penalized.
    """
    is_used = sample_weights.any(0)
    features, sample_weights = F.pad(features[is_used], (0, 1), value=1), sample_weights[:, is_used]
    targets = F.one_hot(labels[is_used], num_classes).T.to(features)
    # The eigenvalues of the cross-entropy's Hessian by the logits are at most 1/2.
    step_sizes = 2 / _estimate_max_eigenvalues(features, sample_weights)[:, None, None]
    thresholds = step_sizes * F.pad(features.new_ones(features.shape[1] - 1), (0, 1))
    weights = lookahead = features.new_zeros(len(sample_weights), num_classes, features.shape[1])
    transposed = features.T.contiguous()  # Twice as fast as a transposed view.
    for step in range(steps):
        residuals = (lookahead @ transposed).softmax(1).sub_(targets).mul_(sample_weights[:, None])
        updated = lookahead - step_sizes * (residuals @ features)
        previous, weights = weights, updated - updated.clamp(-thresholds, thresholds)
        lookahead = weights + step / (step + 3) * (weights - previous)
    return weights


def _estimate_max_eigenvalues(features: Tensor, sample_weights: Tensor) -> Tensor:
    """Run power iteration on each model's weighted Gram matrix, and add a 10% error margin."""
    rng = torch.Generator().manual_seed(0)
    vectors = torch.randn(len(sample_weights), features.shape[1], generator=rng).to(features)
    for _ in range(20):
        vectors = (F.normalize(vectors) @ features.T * sample_weights) @ features
    return 1.1 * vectors.norm(dim=1)
