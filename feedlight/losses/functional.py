"""Losses and penalties as functions."""

import torch
import torch.nn.functional as F
from torch import Tensor

from feedlight.groups import Groups
from feedlight.utilities.precision import upcast_to_float32

DEFAULT_Q = 0.7


def to_class_logits(logits: Tensor) -> Tensor:
    """Convert a network's output to one logit per class, in at least float32.

    Args:
        logits: Shape `(N, C)`, or `(N,)` or `(N, 1)` for a binary model.

    Returns:
        Logits of shape `(N, C)`. A binary model's single logit `z` becomes `(0, z)`.

    Example:
        >>> to_class_logits(torch.tensor([2.0, -1.0])).tolist()
        [[0.0, 2.0], [0.0, -1.0]]
    """
    logits = upcast_to_float32(logits.reshape(logits.shape[0], -1))
    return F.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    """Compute the cross-entropy `-log(p)`, where `p` is the probability of the target class.

    Args:
        logits: Shape `(N, C)`, or `(N,)` or `(N, 1)` for a binary model.
        target: Class indices, shape `(N,)`.

    Returns:
        The loss of each sample, shape `(N,)`.

    Example:
        >>> cross_entropy(torch.tensor([[0.0, 0.0], [2.0, 0.0]]), torch.tensor([0, 1]))
        tensor([0.6931, 2.1269])
    """
    return F.cross_entropy(to_class_logits(logits), target.long().flatten(), reduction="none")


def generalized_cross_entropy(logits: Tensor, target: Tensor, q: float = DEFAULT_Q) -> Tensor:
    """Compute the generalized cross-entropy `(1 - p**q) / q`.

    `p` is the probability of the target class. The gradient is that of the cross-entropy times
    `p**q`, which emphasizes easy samples. See
    [Zhang and Sabuncu 2018](https://arxiv.org/abs/1805.07836).

    Args:
        logits: Shape `(N, C)`, or `(N,)` or `(N, 1)` for a binary model.
        target: Class indices, shape `(N,)`.
        q: The exponent, in [0, 1]. At 0, the loss is the cross-entropy.

    Returns:
        The loss of each sample, shape `(N,)`.

    Example:
        >>> logits, target = torch.tensor([[0.0, 0.0], [2.0, 0.0]]), torch.tensor([0, 1])
        >>> generalized_cross_entropy(logits, target, q=1)
        tensor([0.5000, 0.8808])
    """
    loss = cross_entropy(logits, target)
    # `p**q` would have a NaN gradient when `p` underflows.
    return -torch.expm1(-q * loss) / q if q else loss


def compute_scale_gradients(logits: Tensor, target: Tensor) -> Tensor:
    """Compute the derivative of `cross_entropy(s * logits, target)` by `s`, at `s = 1`.

    For logits `z`, the closed form is `sum(softmax(z) * z) - z[target]`.

    Args:
        logits: Shape `(N, C)`, or `(N,)` or `(N, 1)` for a binary model.
        target: Class indices, shape `(N,)`.

    Returns:
        The derivative for each sample, shape `(N,)`.

    Example:
        >>> compute_scale_gradients(torch.tensor([[2.0, 0.0], [2.0, 0.0]]), torch.tensor([0, 1]))
        tensor([-0.2384,  1.7616])
    """
    logits = to_class_logits(logits)
    return (logits.softmax(1) * logits).sum(1) - logits.gather(1, target[:, None])[:, 0]


def irm_penalty(logits: Tensor, target: Tensor, environments: Groups) -> Tensor:
    """Compute the IRMv1 penalty `mean_e((dR_e(s * logits) / ds)**2)` at `s = 1`.

    `R_e` is the mean cross-entropy in environment `e`. Absent environments are ignored. See
    [Arjovsky et al. 2019](https://arxiv.org/abs/1907.02893).

    Args:
        logits: Shape `(N, C)`, or `(N,)` or `(N, 1)` for a binary model.
        target: Class indices, shape `(N,)`.
        environments: The environment of each sample.

    Returns:
        A scalar.

    Example:
        >>> logits, target = torch.tensor([[2.0, 0.0], [2.0, 0.0]]), torch.tensor([0, 1])
        >>> irm_penalty(logits, target, Groups(torch.tensor([0, 1]), 2))
        tensor(1.5800)
    """
    return environments.average(environments.mean(compute_scale_gradients(logits, target)).square())


def risk_variance(risks: Tensor, environments: Groups) -> Tensor:
    """Compute the V-REx penalty `mean_e((R_e - mean_e(R_e))**2)`.

    Absent environments are ignored. See [Krueger et al. 2021](https://arxiv.org/abs/2003.00688).

    Args:
        risks: The mean loss `R_e` of each environment, shape `(E,)`.
        environments: The environment of each sample.

    Returns:
        A scalar.

    Example:
        >>> environments = Groups(torch.tensor([0, 0, 1]), 2)
        >>> risks = environments.mean(torch.tensor([1.0, 3.0, 8.0]))
        >>> risk_variance(risks, environments)
        tensor(9.)
    """
    return environments.average((risks - environments.average(risks)).square())


def conditional_value_at_risk(losses: Tensor, alpha: float) -> Tensor:
    """Compute the mean of the highest `alpha * N` losses.

    With the losses in descending order and `k = alpha * N`, the result is
    `sum_i(clamp(k - i, 0, 1) * losses[i]) / k`, so the loss at the boundary has a fractional
    weight. See [Levy et al. 2020](https://arxiv.org/abs/2010.05893).

    Args:
        losses: The loss of each sample, shape `(N,)`.
        alpha: The fraction of samples to average, in (0, 1].

    Returns:
        A scalar.

    Example:
        >>> conditional_value_at_risk(torch.tensor([1.0, 4.0, 2.0, 3.0]), alpha=0.5)
        tensor(3.5000)
    """
    tail_size = alpha * len(losses)
    weights = (tail_size - torch.arange(len(losses)).to(losses)).clamp(0, 1) / tail_size
    return weights @ losses.sort(descending=True, stable=True).values


def coral_penalty(features: Tensor, environments: Tensor) -> Tensor:
    """Compute the CORAL penalty `mean_ab(mse(mean_a, mean_b) + mse(cov_a, cov_b))`.

    The outer mean is over all pairs of environments `a` and `b`. Environments with fewer than two
    samples are ignored. See [Sun and Saenko 2016](https://arxiv.org/abs/1607.01719).

    Args:
        features: Shape `(N, D)`.
        environments: The environment index of each sample, shape `(N,)`.

    Returns:
        A scalar, which is 0 if fewer than two environments remain.

    Example:
        >>> features = torch.tensor([[0.0], [2.0], [3.0], [5.0]])
        >>> coral_penalty(features, torch.tensor([0, 0, 1, 1]))
        tensor(9.)
    """
    subsets = [features[environments == environment] for environment in environments.unique()]
    subsets = [subset for subset in subsets if len(subset) > 1]
    if len(subsets) < 2:
        return features.sum() * 0
    means = torch.stack([subset.mean(0) for subset in subsets])
    centered = [subset - mean for subset, mean in zip(subsets, means, strict=True)]
    covariances = torch.stack([subset.T @ subset / (len(subset) - 1) for subset in centered])
    # The mean squared difference over pairs is twice the unbiased variance.
    variances = [(moments - moments.mean(0)).square().mean() for moments in (means, covariances)]
    return 2 * len(subsets) / (len(subsets) - 1) * (variances[0] + variances[1])
