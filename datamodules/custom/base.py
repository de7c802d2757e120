"""The base class of the data modules for user-supplied files."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor, nn

from feedlight.data import Split
from feedlight.data.split import ValueNames
from feedlight.datamodules.base import EnvironmentDataModule
from feedlight.errors import FeedlightError, HeaderError, convert_value_errors, require
from feedlight.readers import labeled_table
from feedlight.readers.categories import format_values
from feedlight.readers.duplicates import compute_row_keys
from feedlight.readers.labeled_table import LABEL_NAMES, LabeledTable, build_labeled_table
from feedlight.readers.tables import read_table


def read_labeled_table(
    path: Path, label: str | None, notes: list[str] | None = None
) -> pd.DataFrame:
    """Return the table in a file, using the label column to locate its header.

    Args:
        path: A file that `read_table` accepts.
        label: The class column. Defaults to any of `LABEL_NAMES`.
        notes: Receives a sentence for everything that the reader drops, renames or assumes.
    """
    try:
        return read_table(path, [[name] for name in ([label] if label else LABEL_NAMES)], notes)
    except HeaderError as error:
        raise FeedlightError(f"{error} Specify the label column with --label.") from None


class EncodedSplit(Split):
    """A split that stores compact inputs, and encodes them one batch at a time.

    Args:
        inputs: The split's compact inputs, of shape `(N, ...)`.
        encoder: Maps compact inputs to features.
        samples: The labels, attributes and IDs of all splits.
        split: The split's name.
    """

    def __init__(
        self, inputs: Tensor, encoder: nn.Module, samples: LabeledTable, split: str
    ) -> None:
        rows = samples.split_indices[split]
        attributes = None if samples.attributes is None else samples.attributes[rows]
        environments, ids = samples.get_split_environments(split), samples.get_split_ids(split)
        super().__init__(inputs, samples.labels[rows], attributes, environments, ids)
        self.encoder = encoder

    def get_inputs(self, indices: Tensor) -> Tensor:
        return self.encoder(super().get_inputs(indices))


class CustomDataModule(EnvironmentDataModule):
    """A data module for user-supplied labeled samples.

    A `split` column is used if present. Missing splits are held out, stratified by class.

    Args:
        path: The data file or directory.
        label: The class column. Defaults to the one named label, labels, class, target or y.
        attribute: A column with a suspected shortcut. It only defines the groups in the results.
        id: A column, such as a patient ID, whose equal values stay in one split. Not an input.
        environment: A column of known domains, for `--environments given`. Not an input.
        group_duplicates: Whether samples with identical inputs stay in one split. False
            reproduces the splits of checkpoints with format version 1.
        **kwargs: Arguments of `EnvironmentDataModule`.

    Attributes:
        drop: Columns that are neither inputs nor get a role from their name.
        has_directory_labels: Whether the labels are directory names, each of which is a class.
        notes: A sentence for everything that reading the data has dropped, merged or assumed.
    """

    drop: Sequence[str] = ()
    has_directory_labels = False

    def __init__(
        self,
        path: str,
        label: str | None = None,
        attribute: str | None = None,
        id: str | None = None,
        environment: str | None = None,
        group_duplicates: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.path = Path(path).expanduser()
        self.label = label
        self.attribute = attribute
        self.id = id
        self.environment = environment
        self.group_duplicates = group_duplicates
        self.notes: list[str] = []

    @cached_property
    def table(self) -> pd.DataFrame:
        """The source table, with one row per sample."""
        return read_labeled_table(self.path, self.label, self.notes)

    @cached_property
    def samples(self) -> LabeledTable:
        """The labeled rows of `table`, with their classes and splits."""
        table = self.table  # Its errors already name the path.
        with convert_value_errors(self.path):
            samples = build_labeled_table(
                table,
                self.label,
                self.attribute,
                self.id,
                self.seed,
                self.environment,
                self.drop,
                self.compute_content_keys if self.group_duplicates else None,
                self.has_directory_labels,
            )
        self.notes += samples.notes
        if not self.group_duplicates:
            self.notes.append("`group_duplicates` is false: duplicates may be in different splits.")
        return samples

    def compute_content_keys(
        self, table: pd.DataFrame, excluded_columns: Sequence[str]
    ) -> np.ndarray:
        """Identify duplicates. It runs before the splits exist, so it must not use `samples`.

        Args:
            table: The `N` rows of `self.table` that are samples, with their original index.
            excluded_columns: The label, split, ID, environment and dropped columns.

        Returns:
            Integers of shape `(N,)`, equal for rows with identical inputs.
        """
        return compute_row_keys(table.drop(columns=list(excluded_columns)))

    @property
    def input_schema(self) -> dict[str, Any]:
        """The fitted preprocessing parameters, with which `TrainedModel` converts new data."""
        raise NotImplementedError

    @property
    def value_names(self) -> ValueNames:
        return ValueNames(self.samples.classes, self.samples.attribute_values)

    def get_input_roles(self) -> dict[str, str]:
        """Return the type, or the reason for exclusion, of every candidate input column."""
        return {}

    def get_column_roles(self) -> dict[str, str]:
        """Return the use, or the reason for exclusion, of every column."""
        roles = dict.fromkeys(self.table.columns, "left out: not an input")
        roles |= self.get_input_roles() | self.samples.roles
        if column := self.attribute and labeled_table.find_column(self.table, self.attribute):
            is_unused = roles[column].startswith("left out")
            roles[column] = "the attribute" if is_unused else f"{roles[column]}, and the attribute"
        return roles

    def describe_data(self) -> dict[str, Any]:
        """Return the `classes`, `class_counts`, the roles of the `columns`, and the `notes`."""
        roles = self.get_column_roles()  # Reads the data, which adds the notes.
        return {
            "classes": self.samples.classes,
            "class_counts": self.samples.labels.bincount().tolist(),
            "columns": roles,
            "notes": list(self.notes),
        }

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "classes": self.samples.classes,
            "inputs": self.input_schema,
            "group_duplicates": self.group_duplicates,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        message = (
            "The checkpoint was created with other training data. For new data, use `predict`."
        )
        if differing := sorted({*state_dict.get("classes", ())} ^ {*self.samples.classes}):
            message += f" The classes {format_values(differing)} are in only one of the two."
        elif (stored := state_dict.get("group_duplicates", False)) != self.group_duplicates:
            message += f" If the data is unchanged, set `group_duplicates` to {stored}."
        # Different training rows would change the preprocessing, and invalidate the metrics.
        require(
            state_dict["fingerprints"]["train"] == self.partitioned_splits["train"].fingerprint
            and state_dict.get("classes") == self.samples.classes,
            message,
        )
        super().load_state_dict(state_dict)
