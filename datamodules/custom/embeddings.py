"""The data module for embeddings and other numeric arrays."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from feedlight.data import Split
from feedlight.datamodules.custom.base import CustomDataModule, EncodedSplit
from feedlight.preprocessing.encoders import Standardize
from feedlight.readers.arrays import FeatureArray, read_arrays
from feedlight.readers.duplicates import hash_rows
from feedlight.readers.labeled_table import LabeledTable
from feedlight.utilities.checksums import compute_checksum

PREFILTER_FEATURE_COUNT = 8


class ArraySplit(EncodedSplit):
    """A split whose `inputs` are row indices into an array that all splits share.

    Args:
        array: The features of all splits, which may be memory-mapped.
        encoder: Standardizes the features.
        samples: The labels, attributes and IDs of all splits.
        split: The split's name.
    """

    def __init__(
        self, array: FeatureArray, encoder: Standardize, samples: LabeledTable, split: str
    ) -> None:
        super().__init__(torch.from_numpy(samples.get_split_ids(split)), encoder, samples, split)
        self.array = array

    def get_inputs(self, indices: Tensor) -> Tensor:
        return self.encoder(self.array[self.inputs[indices]])

    @cached_property
    def fingerprint(self) -> int:
        """A checksum of the labels and the unstandardized features."""
        checksum = compute_checksum(self.labels)
        for chunk in self.array.iterate_chunks(self.inputs):
            checksum = compute_checksum(chunk, value=checksum)
        return checksum


class Embeddings(CustomDataModule):
    """An `.npz` file with one array of shape `(N, D)`. Its other arrays serve as columns."""

    feature_kind = "standardized"

    @cached_property
    def _arrays(self) -> tuple[FeatureArray, pd.DataFrame]:
        return read_arrays(self.path)

    @cached_property
    def table(self) -> pd.DataFrame:
        return self._arrays[1]

    def compute_content_keys(
        self, table: pd.DataFrame, excluded_columns: Sequence[str]
    ) -> np.ndarray:
        """Hash a few features of every row, and all features only of the rows that are tied."""
        array, rows = self._arrays[0], torch.tensor(table.index.to_numpy())
        step = max(1, array.feature_count // PREFILTER_FEATURE_COUNT)
        keys = hash_rows(chunk[:, ::step] for chunk in array.iterate_chunks(rows))
        if step > 1 and len(tied := np.flatnonzero(pd.Index(keys).duplicated(keep=False))):
            keys[tied] = hash_rows(array.iterate_chunks(rows[torch.from_numpy(tied)]))
        return keys

    @cached_property
    def encoder(self) -> Standardize:
        """The standardization, fitted on the training split."""
        rows = torch.from_numpy(self.samples.get_split_ids("train"))
        return Standardize.fit(lambda: self._arrays[0].iterate_chunks(rows))

    @property
    def input_schema(self) -> dict[str, Any]:
        statistics = {name: values.tolist() for name, values in self.encoder.state_dict().items()}
        return {"kind": "embeddings", **statistics}

    def build(self, split: str) -> Split:
        return ArraySplit(self._arrays[0], self.encoder, self.samples, split)
