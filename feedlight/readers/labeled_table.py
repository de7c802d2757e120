"""Derive the classes, attributes and splits from a table's columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from feedlight.errors import FeedlightError, require
from feedlight.preprocessing.standalone.tabular import normalize_name, normalize_text
from feedlight.readers import class_labels
from feedlight.readers.categories import encode_categories, format_values
from feedlight.readers.duplicates import is_nested
from feedlight.readers.splits import SPLIT_ALIASES, complete_splits, parse_splits
from feedlight.readers.summary_rows import find_summary_rows

LABEL_NAMES = ("label", "labels", "class", "target", "y")
MAX_GROUP_VALUES = 100


def find_column(table: pd.DataFrame, name: str) -> str | None:
    """Find a column, ignoring case and surrounding whitespace.

    Args:
        table: The table to search.
        name: The column's name.

    Returns:
        The name as the table spells it, or `None` if there is no such column.
    """
    key = normalize_name(name)
    return next((column for column in table.columns if normalize_name(column) == key), None)


def get_required_column(table: pd.DataFrame, name: str) -> str:
    """Return the result of `find_column`, or raise `FeedlightError` if it is `None`.

    Args:
        table: The table to search.
        name: The column's name.
    """
    if (column := find_column(table, name)) is None:
        raise FeedlightError(f"The table has no column called {name}. {_format_columns(table)}")
    return column


@dataclass
class LabeledTable:
    """A table's labeled rows, with their classes and splits.

    Attributes:
        table: The `N` rows that have a label, with their original index.
        classes: The class names.
        labels: Indices into `classes`, of shape `(N,)`.
        split_indices: For each split, its zero-based row indices in `table`.
        attribute_values: The names of the attribute's values.
        attributes: Indices into `attribute_values`, of shape `(N,)`, if there is an attribute.
        environments: Environment indices, of shape `(N,)`, if there is an environment column.
        roles: Descriptions of the label, split, ID and environment columns, by column name.
        notes: Messages for the user about dropped rows, merged spellings and the splits.
    """

    table: pd.DataFrame
    classes: list[str]
    labels: Tensor
    split_indices: dict[str, Tensor]
    attribute_values: list[str]
    attributes: Tensor | None
    environments: Tensor | None
    roles: dict[str, str]
    notes: list[str]

    def get_split_rows(self, split: str) -> pd.DataFrame:
        """Return a split's rows of `table`.

        Args:
            split: `"train"`, `"val"` or `"test"`.
        """
        return self.table.iloc[self.split_indices[split].numpy()]

    def get_split_ids(self, split: str) -> np.ndarray:
        """Return a split's row numbers in the source file.

        Args:
            split: `"train"`, `"val"` or `"test"`.
        """
        return self.table.index.to_numpy()[self.split_indices[split].numpy()]

    def get_split_environments(self, split: str) -> Tensor | None:
        """Return a split's environment indices, or `None` without an environment column.

        Args:
            split: `"train"`, `"val"` or `"test"`.
        """
        return None if self.environments is None else self.environments[self.split_indices[split]]


def build_labeled_table(
    table: pd.DataFrame,
    label: str | None,
    attribute: str | None,
    id: str | None,
    seed: int,
    environment: str | None = None,
    drop: Sequence[str] = (),
    compute_content_keys: Callable[[pd.DataFrame, list[str]], np.ndarray] | None = None,
    has_directory_labels: bool = False,
) -> LabeledTable:
    """Select the rows that are samples, encode their columns, and create missing splits.

    Args:
        table: One row per sample. A `split` column is used if present.
        label: The class column. Defaults to the column with one of `LABEL_NAMES`.
        attribute: The attribute column, if any.
        id: A column whose equal values must stay in one split, if any.
        seed: Seeds the generated splits.
        environment: The environment column, if any.
        drop: Columns that get no role from their name.
        compute_content_keys: See `CustomDataModule.compute_content_keys`. With `None`, duplicates
            may be in different splits.
        has_directory_labels: Whether the labels are directory names, each of which is a class.

    Returns:
        The labeled rows.
    """
    dropped = [get_required_column(table, name) for name in drop]
    header = table.head(0).drop(columns=dropped)
    label = get_required_column(table, label) if label else _infer_label_column(header)
    attribute, id, environment = (
        name and get_required_column(table, name) for name in (attribute, id, environment)
    )
    require(label not in (attribute, id), f"`attribute` and `id` must not be the label {label!r}.")
    require(label != environment, f"`environment` must not be the label {label!r}.")
    split = find_column(header, "split")
    split = None if split in (label, environment) else split
    descriptions = {label: "the label", split: "the split", id: "keeps related rows together"}
    descriptions[environment] = "the environment"
    roles = {name: role for name, role in descriptions.items() if name}
    for name in filter(None, [*roles, attribute]):
        require(not is_nested(table[name]), f"Expected one value per row in {name!r}, got lists.")

    notes: list[str] = []
    table, classes, labels = _select_samples(table, label, has_directory_labels, notes)
    roles = _find_copied_columns(table, roles) | roles
    all_train = pd.Categorical.from_codes(np.zeros(len(table), np.int8), SPLIT_ALIASES)
    splits = parse_splits(table[split]) if split else all_train
    keys = np.arange(len(table))
    if compute_content_keys:
        keys = compute_content_keys(table, list(dict.fromkeys([*roles, *dropped])))
    splits = complete_splits(splits, labels, table[id] if id else None, keys, seed, notes)
    train_counts = np.bincount(labels[splits == "train"], minlength=len(classes))
    missing = [name for name, count in zip(classes, train_counts, strict=True) if not count]
    require(not missing, f"The training split has no sample of the classes {missing}.")
    rows = {name: torch.from_numpy(np.flatnonzero(splits == name)) for name in SPLIT_ALIASES}
    values, attributes = _encode_attributes(table[attribute], notes) if attribute else ([], None)
    environments = _encode_environments(table[environment], splits, notes) if environment else None
    return LabeledTable(
        table, classes, torch.tensor(labels), rows, values, attributes, environments, roles, notes
    )


def _format_columns(table: pd.DataFrame) -> str:
    return f"Available columns: {', '.join(table.columns[:50])}."


def _infer_label_column(table: pd.DataFrame) -> str:
    matches = [column for name in LABEL_NAMES if (column := find_column(table, name))]
    if len(matches) == 1 or find_column(table, "label"):
        return matches[0]
    raise FeedlightError(f"Specify the label column with --label. {_format_columns(table)}")


def _find_copied_columns(table: pd.DataFrame, roles: dict[str, str]) -> dict[str, str]:
    """Return the roles of repeated columns, such as `label.1`, which would leak as inputs."""
    originals = {normalize_name(name): name for name in roles}
    copies = {}
    for name in table.columns:
        original = originals.get(re.sub(r"\.\d+$", "", normalize_name(name)), name)
        if original != name and normalize_text(table[name]).equals(normalize_text(table[original])):
            copies[name] = f"left out: a copy of {original}"
    return copies


def _select_samples(
    table: pd.DataFrame, label: str, has_directory_labels: bool, notes: list[str]
) -> tuple[pd.DataFrame, list[str], np.ndarray]:
    """Drop summary and unlabeled rows. Return the other rows, the classes and the class indices."""
    if not has_directory_labels and (is_summary := find_summary_rows(table, label)).any():
        numbers = ", ".join(map(str, table.index[is_summary][:10]))
        notes.append(f"Left out {is_summary.sum():,} totals or footer rows (row {numbers}).")
        table = table[~is_summary]
    spelling_notes: list[str] = []
    classes, labels = encode_categories(table[label], spelling_notes, not has_directory_labels)
    if "" in classes:
        index = classes.index("")
        is_missing = labels == index
        notes.append(f"Dropped {is_missing.sum():,} rows without a label.")
        markers = table[label][is_missing].dropna().astype("string").str.strip()
        if markers := markers[markers != ""].unique().tolist():
            cause = f"In {label}, {format_values(markers)} marks a missing label."
            notes.append(f"{cause} If it is a class, rename it.")
        del classes[index]
        table, labels = table[~is_missing], (labels - (labels > index))[~is_missing]
    notes += spelling_notes
    counts = np.bincount(labels)
    class_labels.validate_classes(label, classes, counts)
    if not has_directory_labels:
        class_labels.reject_continuous_label(label, classes, counts)
    return table, classes, labels


def _encode_group_values(
    column: pd.Series, option: str, notes: list[str]
) -> tuple[list[str], np.ndarray]:
    """Encode an attribute or environment column, in which missing values are one category."""
    names, indices = encode_categories(column, notes)
    if (count := len(names)) > MAX_GROUP_VALUES:
        raise FeedlightError(f"Expected <= {MAX_GROUP_VALUES} `{option}` values, got {count}.")
    return [name or "(missing)" for name in names], indices


def _encode_attributes(column: pd.Series, notes: list[str]) -> tuple[list[str], Tensor]:
    """Encode a column as categories. A continuous one is split at its median."""
    values = class_labels.parse_numbers_with_any_mark(column)
    if values.nunique() > class_labels.MAX_DISCRETE_VALUES and values.notna().mean() > 0.5:
        median = values.median()
        is_high = values >= median if median == values.max() else values > median
        halves = is_high.map({False: "low", True: "high"}) + f" (median {median:.4g})"
        column = halves.where(values.notna())
    names, indices = _encode_group_values(column, "attribute", notes)
    return names, torch.tensor(indices)


def _encode_environments(column: pd.Series, splits: pd.Categorical, notes: list[str]) -> Tensor:
    """Number the training environments first, so that held-out ones leave no empty index."""
    names, indices = _encode_group_values(column, "environment", notes)
    order = np.argsort(pd.Series(splits.codes).groupby(indices).min().to_numpy(), kind="stable")
    ordered_names = format_values([names[index] for index in order])
    notes.append(f"The environments in {column.name} are, in index order: {ordered_names}.")
    return torch.from_numpy(np.argsort(order)[indices])
