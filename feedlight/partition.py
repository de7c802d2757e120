"""The mutable environment labels of a dataset."""

from typing import Any

import torch
from torch import Tensor

from feedlight.errors import PartitionError, require, validate_range
from feedlight.metrics import compute_contingency_table
from feedlight.utilities.checksums import compute_checksum

UNKNOWN = -1
MAX_INDEX = 999_999


def format_environment(environment: int) -> str:
    """Return the display name of an environment. As in the paper, index 0 is `"e1"`.

    Args:
        environment: The environment index.
    """
    return f"e{environment + 1}"


def to_index_tensor(values: Any, name: str, length: int | None = None) -> Tensor:
    """Validate per-sample indices, such as labels, and convert them to a tensor.

    Args:
        values: A non-empty tensor, array or sequence of integers in `[0, MAX_INDEX]`.
        name: The name of the parameter, for error messages.
        length: The expected number of values, if known.

    Returns:
        An `int64` CPU tensor of shape `(N,)`.

    Raises:
        FeedlightError: If the shape or a value is invalid.
    """
    values = torch.as_tensor(values).detach().cpu()
    require(values.ndim == 1, f"Expected `{name}` of shape (N,), got {tuple(values.shape)}.")
    indices, count = values.long(), len(values)
    require(count > 0, f"Expected at least one value in `{name}`, got an empty dataset.")
    require(length in (None, count), f"Expected {length} `{name}` (one per sample), got {count}.")
    invalid = values[(indices != values) | (indices < 0)][:3].tolist()
    require(not invalid, f"Expected `{name}` to be non-negative integers, got {invalid}.")
    message = f"Expected `{name}` <= {MAX_INDEX:,}, got {int(indices.max()):,}."
    require(indices.max() <= MAX_INDEX, f"{message} Number them 0, 1, 2, ...")
    return indices


class Partition:
    """The assignment of a dataset's samples to environments.

    Initially, all samples are in environment 0. Updates are in place, so samplers and loader
    workers that reference the partition see them.

    Args:
        labels: Class indices, shape `(N,)`.
        num_classes: The number of classes. Defaults to the maximum label plus one.

    Attributes:
        num_environments: The number of environments, including empty ones.
        environments: The environment index of each sample, shape `(N,)`.
        scores: The reference model's probability of each sample's label, or NaN, shape `(N,)`.
        predictions: The reference model's predicted classes, or `UNKNOWN`, shape `(N,)`.

    Example:
        >>> partition = Partition(labels=torch.tensor([0, 0, 1, 1]))
        >>> partition.assign(torch.tensor([0, 1, 0, 0]))
        >>> partition.get_indices(0)
        tensor([0, 2, 3])
        >>> partition.count_cells().tolist()
        [[1, 2], [1, 0]]
        >>> partition.find_defects()
        ['e2 holds only class 0']
    """

    def __init__(self, labels: Tensor, num_classes: int | None = None) -> None:
        self.labels = to_index_tensor(labels, "labels")
        self.num_classes = num_classes or int(self.labels.max()) + 1
        self.num_environments = 1
        self.environments = torch.zeros_like(self.labels)
        self.scores = torch.full(self.labels.shape, torch.nan, dtype=torch.float32)
        self.predictions = torch.full_like(self.labels, UNKNOWN)

    def __len__(self) -> int:
        return len(self.labels)

    def assign(
        self,
        environments: Tensor,
        num_environments: int | None = None,
        scores: Tensor | None = None,
        predictions: Tensor | None = None,
    ) -> None:
        """Replace the environments, scores and predictions of all samples.

        Args:
            environments: Environment indices, shape `(N,)`.
            num_environments: The number of environments. Defaults to the maximum index plus one.
            scores: The reference model's probability of each label, shape `(N,)`. Defaults to NaN.
            predictions: Its predicted classes, shape `(N,)`. Defaults to `UNKNOWN`.

        Raises:
            FeedlightError: If `environments` has the wrong shape or an index out of range.
        """
        environments = to_index_tensor(environments, "environments", len(self))
        max_index = int(environments.max())
        validate_range("environments", max_index, lt=num_environments or None)
        self.num_environments = num_environments or max_index + 1
        self.environments.copy_(environments)
        self.scores[:] = torch.nan if scores is None else scores
        self.predictions[:] = UNKNOWN if predictions is None else predictions

    def get_indices(self, environment: int) -> Tensor:
        """Return the indices of the samples in an environment, in ascending order.

        Args:
            environment: The environment index.
        """
        return (self.environments == environment).nonzero()[:, 0]

    def cells(self) -> Tensor:
        """Return each sample's cell index, `environment * num_classes + label`, shape `(N,)`."""
        return self.environments * self.num_classes + self.labels

    def get_inferred_attributes(self) -> Tensor:
        """Return the reference model's predictions, or the environments if there was no reference.

        Raises:
            FeedlightError: If the partition has the reference's scores but not its predictions.
        """
        if (self.predictions != UNKNOWN).all():
            return self.predictions
        require(
            self.scores.isnan().all(),
            "This objective requires the reference's predictions, but the partition has only its "
            "scores. Keep partition.json in the same directory as an unedited partition.csv.",
        )
        return self.environments

    def count_cells(self) -> Tensor:
        """Return the sample count of each cell, shape `(num_environments, num_classes)`."""
        shape = (self.num_environments, self.num_classes)
        return compute_contingency_table(self.environments, self.labels, shape=shape)

    def find_defects(self) -> list[str]:
        """Return a description of each environment that is empty or has a single class."""
        defects = []
        for environment, counts in enumerate(self.count_cells()):
            classes = counts.nonzero()[:, 0].tolist()
            if len(classes) < 2:
                defect = f"holds only class {classes[0]}" if classes else "is empty"
                defects.append(f"{format_environment(environment)} {defect}")
        return defects

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the state, with a checksum in place of the labels."""
        return {
            "labels_checksum": compute_checksum(self.labels),
            "num_environments": self.num_environments,
            "environments": self.environments.to(torch.int32),
            "scores": self.scores.clone(),
            "predictions": self.predictions.to(torch.int32),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the state in place.

        Args:
            state: The result of `state_dict`.

        Raises:
            PartitionError: If `state` belongs to a dataset with different labels.
        """
        if state["labels_checksum"] != compute_checksum(self.labels):
            raise PartitionError("The stored partition belongs to a dataset with different labels.")
        self.assign(
            state["environments"], state["num_environments"], state["scores"], state["predictions"]
        )
