"""A user's model, known only through its stored predictions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from feedlight.audit.audited_models.class_names import create_class_error, find_class_indices
from feedlight.audit.statistics import compute_class_weights
from feedlight.datamodules.custom.base import CustomDataModule
from feedlight.preprocessing.standalone import tabular
from feedlight.readers.labeled_table import get_required_column


class StoredPredictions:
    """Predictions from columns of the data.

    Args:
        data: The data module.
        column_names: One column of classes; or one probability column for two classes; or one
            column of scores per class, which are matched to the classes by name or else by order.

    Raises:
        FeedlightError: If the columns hold anything else, or a sample has no prediction.
    """

    is_external = True

    def __init__(self, data: CustomDataModule, column_names: Sequence[str]) -> None:
        self.data, table = data, data.samples.table
        names = [get_required_column(table, name) for name in column_names]
        self.name = f"the predictions in {', '.join(names)}"
        values, classes = table[names[0]], data.samples.classes
        indices = find_class_indices(values, classes) if len(names) == 1 else None
        self.classes = self._select_classes(table[names]) if indices is None else indices

    def _select_classes(self, table: pd.DataFrame) -> Tensor:
        classes = self.data.samples.classes
        columns = [_parse_scores(table[name]) for name in _order_by_class(table.columns, classes)]
        scores = torch.from_numpy(np.column_stack(columns))
        if scores.shape[1] == len(classes) and not scores.isnan().any():
            return scores.argmax(1)
        if scores.shape[1] == 1 and len(classes) == 2 and ((scores >= 0) & (scores <= 1)).all():
            return self._orient_probabilities(scores[:, 0], table.columns[0])
        is_invalid = scores.isnan().any(1).numpy() | (not scores.isnan().any())
        raise create_class_error("`predictions`", table.iloc[is_invalid, 0], classes)

    def _orient_probabilities(self, probabilities: Tensor, name: str) -> Tensor:
        """The column does not say whose probability it is, but a model beats chance."""
        rows = self.data.samples.split_indices["train"]
        labels = self.data.samples.labels[rows]
        means = labels.bincount(compute_class_weights(labels) * probabilities[rows])
        label = int(means.argmax())
        class_name = self.data.samples.classes[label]
        self.data.notes.append(f"The column {name} is read as the probability of {class_name}.")
        return torch.where(probabilities > 0.5, label, 1 - label)

    def predict(self, split: str, indices: Tensor) -> Tensor:
        """Return the stored classes. See `AuditedModel`.

        Args:
            split: The name of the split.
            indices: Sample indices of shape `(N,)`.
        """
        return self.classes[self.data.samples.split_indices[split][indices]]

    def predict_swapped(self, *_: object) -> None:
        """Return `None`, because the model cannot be run on other inputs."""


def _parse_scores(values: pd.Series) -> np.ndarray:
    if pd.api.types.is_list_like(values.iloc[0]):
        return np.stack(values.tolist()).astype(float)
    parsed = (tabular.parse_numbers(values, mark) for mark in ".,")
    return max(parsed, key=lambda numbers: numbers.between(0, 1).sum()).to_numpy(float)


def _order_by_class(names: Sequence[str], classes: Sequence[str]) -> list[str]:
    """Sort names such as `probability_cat` by class, if each ends in a different class name."""
    indices = {}
    for name in names:
        suffixes = [c for c in classes if name.casefold().endswith(c.casefold())]
        if suffixes:
            indices[classes.index(max(suffixes, key=len))] = name
    return [indices[index] for index in sorted(indices)] if len(indices) == len(names) else [*names]
