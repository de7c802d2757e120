"""Accuracy on one split: overall, by true group, and by (environment, class) cell."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from feedlight.data import Batch, Split
from feedlight.data.split import ValueNames
from feedlight.errors import FeedlightError
from feedlight.metrics import GroupAccuracy
from feedlight.partition import format_environment
from feedlight.utilities.distributed import all_reduce_sum

MAX_NAME_LENGTH = 40

GroupRecords = list[dict[str, Any]]


def _get_min_accuracy(records: GroupRecords) -> float:
    return min(record["accuracy"] for record in records)


@dataclass
class Evaluation:
    """The metrics of one pass over a split.

    Each record has a `"label"`, a `"size"` and an `"accuracy"`. Empty groups have no record.

    Attributes:
        accuracy: The accuracy over all samples.
        groups: One record per (`"attribute"`, label) group, or per class without an attribute.
        cells: One record per (`"environment"`, label) cell, if the split has environments.
    """

    accuracy: float
    groups: GroupRecords
    cells: GroupRecords

    def to_dict(self) -> dict[str, Any]:
        """Return the metrics in the format of `results.json`."""
        summary: dict[str, Any] = {"accuracy": self.accuracy}
        summary.update(worst_group_accuracy=_get_min_accuracy(self.groups), groups=self.groups)
        if self.cells:
            summary.update(worst_cell_accuracy=_get_min_accuracy(self.cells), cells=self.cells)
        return summary

    def compute_weighted_accuracy(self, split: Split) -> float:
        """Return the mean of the group accuracies, weighted by the group sizes of another split.

        Args:
            split: The split that provides the weights. It must have attributes.
        """
        sizes = [
            int(((split.labels == group["label"]) & (split.attributes == group["attribute"])).sum())
            for group in self.groups
        ]
        return fmean([group["accuracy"] for group in self.groups], sizes)

    def get_scalars(self, prefix: str) -> dict[str, float]:
        """Return the summary metrics by logger tag, such as `"val/worst_group_accuracy"`.

        Args:
            prefix: The first component of each tag, usually the name of the split.
        """
        items = self.to_dict().items()
        return {f"{prefix}/{name}": value for name, value in items if isinstance(value, float)}

    def get_group_scalars(self, prefix: str, names: ValueNames | None = None) -> dict[str, float]:
        """Return the group and cell accuracies by logger tag, such as `"val_groups/y0_a1"`.

        Args:
            prefix: The start of each tag, usually the name of the split.
            names: Names to append to each tag, as in `"val_groups/y0_a1_landbird_water"`.
        """
        scalars, (classes, attributes) = {}, names or ValueNames()
        for group in self.groups:
            tag, suffix = f"y{group['label']}", _format_name(classes, group["label"])
            if "attribute" in group:
                tag += f"_a{group['attribute']}"
                suffix += _format_name(attributes, group["attribute"])
            scalars[f"{prefix}_groups/{tag}{suffix}"] = group["accuracy"]
        for cell in self.cells:
            tag = f"{format_environment(cell['environment'])}_y{cell['label']}"
            scalars[f"{prefix}_cells/{tag}{_format_name(classes, cell['label'])}"] = cell[
                "accuracy"
            ]
        return scalars


def _format_name(names: Sequence[str], index: int) -> str:
    """Keep only the characters that every logger accepts in a tag."""
    return (
        "_" + re.sub(r"[^\w.-]+", "_", names[index])[:MAX_NAME_LENGTH] if index < len(names) else ""
    )


class _AccuracyByColumn:
    """Accuracy per (`column` value, label) pair, or per label if `column` is `None`."""

    def __init__(self, split: Split, name: str, column: Tensor | None, device: torch.device):
        self.name = None if column is None else name
        self.num_classes = split.partition.num_classes
        group_ids = split.labels if column is None else column * self.num_classes + split.labels
        self.group_ids = group_ids.to(device)
        self.metric = GroupAccuracy(int(group_ids.max()) + 1).to(device)

    def compute_records(self) -> GroupRecords:
        # torchmetrics squeezes the group dimension if there is only one group.
        result = {name: value.reshape(-1) for name, value in self.metric.compute().items()}
        records = []
        for group in result["group_sizes"].nonzero()[:, 0].tolist():
            value, label = divmod(group, self.num_classes)
            size, accuracy = result["group_sizes"][group], result["group_accuracies"][group]
            key = {self.name: value} if self.name else {}
            records.append({**key, "label": label, "size": int(size), "accuracy": float(accuracy)})
        return records


class SplitEvaluator:
    """An accumulator of the predictions of one pass over a split.

    Only `compute` synchronizes ranks, so their numbers of batches can differ.

    Args:
        split: The split to evaluate.
        device: The device of the logits.
        with_cells: Whether to also compute the accuracy of each (environment, class) cell.
    """

    def __init__(self, split: Split, device: torch.device, with_cells: bool) -> None:
        self.nan_count = torch.zeros((), dtype=torch.long, device=device)
        self.groups = _AccuracyByColumn(split, "attribute", split.attributes, device)
        self.cells = None
        if with_cells:
            environments = split.partition.environments
            self.cells = _AccuracyByColumn(split, "environment", environments, device)

    def update(self, logits: Tensor, batch: Batch) -> None:
        """Accumulate a batch.

        Args:
            logits: The model's output, shape `(N, C)`.
            batch: The batch that produced `logits`.
        """
        self.nan_count += logits.isnan().any(1).sum()  # `argmax` would silently return a class.
        predictions = logits.argmax(1)
        for table in filter(None, (self.groups, self.cells)):
            table.metric.update(predictions, batch.target, table.group_ids[batch.sample_index])

    def compute(self, name: str) -> Evaluation:
        """Return the metrics, reduced over all ranks.

        Args:
            name: The name of the split, for the error message.

        Raises:
            FeedlightError: If any logit was NaN.
        """
        if nan_count := int(all_reduce_sum(self.nan_count)):
            raise FeedlightError(
                f"The logits are NaN for {nan_count:,} samples of the {name} split. Check for "
                "NaN in the inputs. If training has diverged, reduce `lr` or `penalty_weight`."
            )
        accuracy = float(self.groups.metric.compute()["accuracy"])
        cells = self.cells.compute_records() if self.cells else []
        return Evaluation(accuracy, self.groups.compute_records(), cells)
