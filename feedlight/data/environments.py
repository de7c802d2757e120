"""Sources of environments other than discovery, and the labels that each source uses."""

import warnings
from collections.abc import Callable
from typing import Any

import torch

from feedlight.data.protocols import PartitionedData
from feedlight.errors import PartitionError
from feedlight.metrics import compute_contingency_table
from feedlight.seeding import generator, get_run_seed

# The labels, other than classes, on which environments of each provenance depend.
LABELS_BY_SOURCE = {
    "given": ["environment"],
    "true_groups": ["attribute"],
    "edited": ["unknown"],
    "unknown": ["unknown"],
}


def reset_environments(data: PartitionedData) -> None:
    """Assign all samples to a single environment.

    Args:
        data: The data module to modify.
    """
    for split in data.splits.values():
        split.partition.assign(torch.zeros_like(split.labels))
    data.provenance = {"source": "none"}


def assign_given_environments(data: PartitionedData) -> None:
    """Assign the environments that come with the dataset.

    Args:
        data: The data module to modify.
    """
    given = {}
    for name, split in data.partitioned_splits.items():
        if split.given_environments is None:
            raise PartitionError(
                f"{type(data).__name__}'s {name} split has no environments. "
                "For your own data, name the column with --data.environment."
            )
        given[name] = split.given_environments
    environment_count = max(int(environments.max()) for environments in given.values()) + 1
    for name, environments in given.items():
        data.splits[name].partition.assign(environments, environment_count)
    record_provenance(data, {"source": "given"})


def assign_random_environments(data: PartitionedData) -> None:
    """Split the samples into two random halves, as a control for discovery.

    Args:
        data: The data module to modify.
    """
    for name, split in data.partitioned_splits.items():
        order = torch.randperm(len(split), generator=generator(get_run_seed(), "random", name))
        split.partition.assign(order % 2, 2)
    record_provenance(data, {"source": "random"})


def assign_true_groups(data: PartitionedData) -> None:
    """Assign oracle environments, so that each cell is one true (attribute, class) group.

    As after FEED, e1 holds the attribute value that is most typical of each class.

    Args:
        data: The data module to modify.
    """
    attributes = {}
    for name, split in data.partitioned_splits.items():
        if split.attributes is None:
            raise PartitionError(f"{type(data).__name__}'s {name} split has no attribute.")
        attributes[name] = split.attributes
    value_count = max(int(values.max()) for values in attributes.values()) + 1
    train = data.splits["train"].partition
    shape = (value_count, train.num_classes)
    counts = compute_contingency_table(attributes["train"], train.labels, shape=shape)
    typical_values = (counts / counts.sum(1, keepdim=True).clamp(min=1)).argmax(0)
    for name, values in attributes.items():
        partition = data.splits[name].partition
        environments = (values - typical_values[partition.labels]) % value_count
        partition.assign(environments, value_count, predictions=values)
    record_provenance(data, {"source": "true_groups"})


def record_provenance(data: PartitionedData, provenance: dict[str, Any]) -> None:
    """Record the source of new environments, and warn about empty or single-class ones.

    Args:
        data: The data module whose environments were just assigned.
        provenance: The `"source"`, and any other keys for `results.json`.
    """
    data.provenance = provenance
    for name, split in data.partitioned_splits.items():
        if defects := split.partition.find_defects():
            warnings.warn(f"In the {name} split, {' and '.join(defects)}.", stacklevel=3)


def get_environment_labels(data: PartitionedData) -> list[str]:
    """List the true labels, other than classes, on which the current environments depend.

    Args:
        data: The data module to inspect.

    Returns:
        Entries for `true_labels_used` in `results.json`.
    """
    return list(LABELS_BY_SOURCE.get(data.provenance["source"], []))


ENVIRONMENT_SOURCES: dict[str, Callable[[PartitionedData], None]] = {
    "given": assign_given_environments,
    "random": assign_random_environments,
    "true_groups": assign_true_groups,
    "none": reset_environments,
}
