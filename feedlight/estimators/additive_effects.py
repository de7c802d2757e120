"""Estimates of how labels and features depend on an attribute, such as a shortcut's prediction.

In shapes, `N` is the number of samples, `C` of classes, `A` of attribute values and `D` of
features.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from feedlight.metrics import compute_contingency_table


def compute_log_priors(labels: Tensor, attributes: Tensor) -> Tensor:
    """Return `log P(label | attribute)`, shape `(A, C)`.

    Add-one smoothing keeps the value of an unobserved pair finite.

    Args:
        labels: Class indices, shape `(N,)`.
        attributes: Attribute values, shape `(N,)`.
    """
    counts = compute_contingency_table(attributes, labels) + 1
    return (counts / counts.sum(1, keepdim=True)).log()


def fit_additive_effects(
    batches: Iterable[Tensor], labels: Tensor, attributes: Tensor
) -> tuple[Tensor, Tensor]:
    """Fit `features = label_effects[label] + attribute_effects[attribute]` by least squares.

    The two effects are identifiable through the samples whose attribute conflicts with their label.

    Args:
        batches: The features of all samples in order, as batches of shape `(batch_size, D)`.
        labels: Class indices, shape `(N,)`.
        attributes: Attribute values, shape `(N,)`.

    Returns:
        `label_effects` of shape `(C, D)`, and zero-mean `attribute_effects` of shape `(A, D)`.
    """
    counts = compute_contingency_table(labels, attributes)
    num_classes = len(counts)
    sums, start = torch.zeros(()), 0
    for batch in batches:
        rows, start = slice(start, start + len(batch)), start + len(batch)
        batch_sums = batch.new_zeros(sum(counts.shape), batch.shape[1])
        batch_sums.index_add_(0, labels[rows], batch)
        sums = sums + batch_sums.index_add_(0, num_classes + attributes[rows], batch).double()
    return solve_additive_effects(sums, counts)


def solve_additive_effects(sums: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Solve `fit_additive_effects` from its sufficient statistics.

    Args:
        sums: The sum of the features of each class, then of each attribute value, `(C + A, D)`.
        counts: The number of samples of each class and attribute value, shape `(C, A)`.

    Returns:
        `label_effects` of shape `(C, D)`, and zero-mean `attribute_effects` of shape `(A, D)`.
    """
    num_classes, sums, counts = len(counts), sums.double(), counts.double()
    gram = torch.block_diag(counts.sum(1).diag(), counts.sum(0).diag() + 1e-3)
    gram[:num_classes, num_classes:], gram[num_classes:, :num_classes] = counts, counts.T
    solution = torch.linalg.solve(gram + 1e-9 * torch.eye(len(gram)), sums).float()
    return solution[:num_classes], solution[num_classes:]


def compute_explained_variance(attribute_effects: Tensor, attributes: Tensor) -> Tensor:
    """Return the variance of each feature that the attribute explains, shape `(D,)`.

    Args:
        attribute_effects: The second result of `fit_additive_effects`, shape `(A, D)`.
        attributes: Attribute values, shape `(N,)`.
    """
    frequencies = attributes.bincount() / len(attributes)
    return frequencies @ (attribute_effects - frequencies @ attribute_effects).square()
