"""Group accuracy, and metrics that compare a partition with the true attribute."""

import math
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from feedlight.errors import FeedlightError

MAX_CONTINGENCY_TABLE_SIZE = 20_000_000


def compute_contingency_table(*columns: Tensor, shape: tuple[int, ...] | None = None) -> Tensor:
    """Count the samples with each combination of values.

    Args:
        *columns: Non-negative integers, each of shape `(N,)`.
        shape: The number of values of each column. Defaults to its maximum plus one.

    Returns:
        The counts, with one dimension per column.

    Raises:
        FeedlightError: If the table would exceed `MAX_CONTINGENCY_TABLE_SIZE` entries.

    Example:
        >>> compute_contingency_table(torch.tensor([0, 0, 1]), torch.tensor([1, 1, 0])).tolist()
        [[0, 2], [1, 0]]
    """
    shape = shape or tuple(int(column.max()) + 1 for column in columns)
    if math.prod(shape) > MAX_CONTINGENCY_TABLE_SIZE:
        raise FeedlightError(
            "There are too many classes, environments or attribute values: expected at most "
            f"{MAX_CONTINGENCY_TABLE_SIZE:,} combinations, got {shape}. Number each 0, 1, 2, ..."
        )
    table = columns[0].new_zeros(shape)
    return table.index_put_(columns, torch.ones_like(columns[0]), accumulate=True)


class GroupAccuracy(Metric):
    """Average, worst-group and per-group accuracy.

    An empty group has an accuracy of NaN, and is excluded from the worst-group accuracy. See
    [Sagawa et al. 2020](https://arxiv.org/abs/1911.08731).

    Args:
        num_groups: The number of groups `G`. Group indices are in `[0, G)`.
        **kwargs: Arguments of `torchmetrics.Metric`.

    Example:
        >>> metric = GroupAccuracy(num_groups=2)
        >>> preds, target = torch.tensor([0, 1, 1, 0]), torch.tensor([0, 1, 1, 1])
        >>> result = metric(preds, target, group=torch.tensor([0, 0, 1, 1]))
        >>> result["accuracy"], result["worst_group_accuracy"]
        (tensor(0.7500), tensor(0.5000))
    """

    full_state_update = False
    correct: Tensor
    total: Tensor

    def __init__(self, num_groups: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for name in ("correct", "total"):
            self.add_state(name, torch.zeros(num_groups, dtype=torch.long), dist_reduce_fx="sum")

    def update(self, preds: Tensor, target: Tensor, group: Tensor) -> None:
        """Accumulate a batch.

        Args:
            preds: Class indices of shape `(N,)`, or logits or probabilities of shape `(N, C)`.
            target: Class indices, shape `(N,)`.
            group: Group indices, shape `(N,)`.
        """
        predictions = preds.argmax(1) if preds.ndim == 2 else preds
        self.correct.index_add_(0, group, (predictions == target).long())
        self.total.index_add_(0, group, torch.ones_like(group, dtype=torch.long))

    def compute(self) -> dict[str, Tensor]:
        """Compute the accuracies of all accumulated batches.

        Returns:
            The scalars `"accuracy"` and `"worst_group_accuracy"`, and `"group_accuracies"` and
            `"group_sizes"` of shape `(G,)`.
        """
        accuracies = self.correct / self.total
        return {
            "accuracy": self.correct.sum() / self.total.sum(),
            "worst_group_accuracy": accuracies.nan_to_num(torch.inf).min(),
            "group_accuracies": accuracies,
            "group_sizes": self.total.clone(),
        }


def sufficiency_gap(labels: Tensor, attributes: Tensor, environments: Tensor) -> float | None:
    """Measure how much the label distribution given the attribute differs between environments.

    For two classes and two environments, the gap is `mean_a(|E[y | a, e1] - E[y | a, e2]|)`. With
    more classes, the difference is the total variation distance. With more environments, it is the
    maximum over pairs. Attribute values that occur in only one environment are ignored. See
    [Creager et al. 2021](https://arxiv.org/abs/2010.07249).

    Args:
        labels: Class indices, shape `(N,)`.
        attributes: Attribute values, shape `(N,)`.
        environments: Environment indices, shape `(N,)`.

    Returns:
        A value in [0, 1], or `None` if no attribute value occurs in two environments.

    Example:
        >>> labels, attributes = torch.tensor([0, 1, 0, 1]), torch.tensor([0, 1, 1, 0])
        >>> sufficiency_gap(labels, attributes, environments=torch.tensor([0, 0, 1, 1]))
        1.0
    """
    gaps = []
    for counts in compute_contingency_table(attributes, environments, labels).double():
        counts = counts[counts.sum(1) > 0]
        if len(counts) > 1:
            gaps.append(torch.pdist(counts / counts.sum(1, keepdim=True), p=1).max() / 2)
    return float(torch.stack(gaps).mean()) if gaps else None


def compute_group_distribution(
    labels: Tensor, attributes: Tensor, environments: Tensor
) -> list[dict[str, Any]]:
    """Compute how each (label, attribute) group is distributed over the environments.

    Args:
        labels: Class indices, shape `(N,)`.
        attributes: Attribute values, shape `(N,)`.
        environments: Environment indices, shape `(N,)`.

    Returns:
        One record per non-empty group, with its `"label"`, its `"attribute"`, and three lists
        indexed by environment: `"sizes"`, `"share_of_group"` (divided by the group's size, as in
        Table 2 of [FEED](https://doi.org/10.3390/cmsf2024009002)) and `"share_of_cell"` (divided
        by the size of the (environment, class) cell, as in Table A1).

    Example:
        >>> labels, attributes = torch.tensor([0, 0, 0]), torch.tensor([0, 0, 1])
        >>> record = compute_group_distribution(labels, attributes, torch.tensor([0, 1, 1]))[0]
        >>> record["sizes"], record["share_of_group"], record["share_of_cell"]
        ([1, 1], [0.5, 0.5], [1.0, 0.5])
    """
    counts = compute_contingency_table(labels, attributes, environments)
    cell_sizes = counts.sum(1).clamp(min=1).double()
    return [
        {
            "label": label,
            "attribute": attribute,
            "sizes": (sizes := counts[label, attribute]).tolist(),
            "share_of_group": (sizes.double() / sizes.sum()).tolist(),
            "share_of_cell": (sizes / cell_sizes[label]).tolist(),
        }
        for label, attribute in counts.sum(2).nonzero().tolist()
    ]


def is_bias_aligned(labels: Tensor, attributes: Tensor) -> Tensor:
    """Test whether each sample's label is `argmax_y P(attribute | y)`.

    Args:
        labels: Class indices, shape `(N,)`.
        attributes: Attribute values, shape `(N,)`.

    Returns:
        A boolean mask, shape `(N,)`.

    Example:
        >>> is_bias_aligned(torch.tensor([0, 0, 0, 1, 1]), torch.tensor([0, 0, 1, 1, 1])).tolist()
        [True, True, False, True, True]
    """
    counts = compute_contingency_table(attributes, labels)
    return (counts / counts.sum(0).clamp(min=1)).argmax(1)[attributes] == labels
