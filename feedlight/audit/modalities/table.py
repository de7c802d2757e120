"""Tables of numbers, categories and text."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from feedlight.audit.detectors import columns, slices, text_columns, tokens
from feedlight.audit.detectors.base import Candidate, Detector, SearchContext
from feedlight.audit.detectors.feed import detect_direction
from feedlight.audit.detectors.tree import detect_combination
from feedlight.audit.modalities import base, table_inputs
from feedlight.audit.sample_pool import FeatureMatrix, SamplePool
from feedlight.audit.statistics import compute_class_weights
from feedlight.datamodules import Table
from feedlight.errors import FeedlightError
from feedlight.preprocessing.standalone import tabular

MAX_FIELDS, MAX_CHARACTERS = 5, 240


class TableModality(base.Modality):
    """A `Table` data module. With a text column, its features are sparse.

    Args:
        data: The data module.
    """

    def __init__(self, data: Table) -> None:
        super().__init__(data)
        self.features_by_column: list[list[int]] = data.encoder.feature_indices
        self.text_columns = [i for i, column in enumerate(data.columns) if column["kind"] == "text"]
        self.column_by_feature = np.empty(data.encoder.feature_count, int)
        for index, features in enumerate(self.features_by_column):
            self.column_by_feature[features] = index

    @cached_property
    def _sparse_rows(self) -> dict[str, sparse.csr_array]:
        encode = self.data.encoder.encode_sparse
        return {name: encode(split.inputs) for name, split in self.data.splits.items()}

    @cached_property
    def _sparse_columns(self) -> dict[str, sparse.csc_array]:
        return {name: matrix.tocsc() for name, matrix in self._sparse_rows.items()}

    def read_features(self, split: str, indices: Tensor) -> FeatureMatrix:
        if self.text_columns:
            return self._sparse_rows[split][indices.numpy()]
        return super().read_features(split, indices)

    def select_hyperparameters(self, pool: SamplePool) -> base.Hyperparameters:
        sample_count = len(self.data.splits["train"])
        if len(self.text_columns) < len(self.data.columns):
            return base.select_mlp(self.data.encoder.feature_count, sample_count)
        step_count = min(max(sample_count // 100, 200), 600)
        return base.Hyperparameters(base.LINEAR_NETWORK, 0.03, 0.1, step_count)

    def create_detectors(self, pool: SamplePool) -> list[Detector]:
        indices = [
            index for index in range(len(self.data.columns)) if index not in self.text_columns
        ]
        discrete = [self._create_discrete_column(index, pool) for index in indices]
        read: dict[str, Any] = {"read_features": self.read_features}
        detectors: list[Detector] = [
            partial(columns.detect_columns, columns=discrete),
            partial(slices.detect_slices, columns=discrete),
        ]
        if not self.text_columns:
            return [*detectors, partial(detect_direction, **read)]
        texts = [self.features_by_column[index] for index in self.text_columns]
        if not discrete:  # On binned numbers, a tree's margins would always seem large.
            detectors.append(partial(detect_combination, **read))
        if len(self.data.columns) > 1:
            detectors.append(partial(text_columns.detect_text_columns, columns=texts, **read))
        return [*detectors, self.detect_tokens]

    def detect_tokens(self, context: SearchContext) -> list[Candidate]:
        """Return the token candidates of all text columns.

        Args:
            context: The audited model's errors, and a pool with the features of `read_features`.
        """
        indices = np.concatenate([self.features_by_column[index] for index in self.text_columns])
        return tokens.detect_tokens(context, self._sparse_columns, indices.tolist())

    def _create_discrete_column(self, index: int, pool: SamplePool) -> columns.DiscreteColumn:
        """Code 0 is a missing number or an unknown category."""
        column, offset = self.data.columns[index], self.data.encoder.column_offsets[index]
        values, bin_count = column.get("values"), columns.get_bin_count(pool)
        if values:
            names = {
                code: f"“{value}”" if value else "missing" for code, value in enumerate(values, 1)
            }
        else:  # The extreme bins hold a rare flag.
            names = {0: "missing", 1: "lowest", bin_count: "highest"}

        def read_codes(split: str, indices: Tensor) -> Tensor:
            cells = self.data.splits[split].inputs[indices, offset]
            cells = cells if values else (cells * bin_count).clamp(max=bin_count - 1)
            return cells.nan_to_num(-1).long() + 1

        def describe_codes(low: int, high: int) -> str:
            if values or not high:
                return f"“{column['name']}” is {names.get(low, 'a rare value')}"
            train = self.data.splits["train"]
            codes, ranks = read_codes("train", torch.arange(len(train))), train.inputs[:, offset]
            members = ((codes >= low) & (codes <= high)).nonzero()[:, 0]
            extremes = members[ranks[members].argsort()[[0, -1]]]
            cells = self.data.samples.get_split_rows("train")[column["name"]]
            bounds = " to ".join(dict.fromkeys(map(str, cells.iloc[extremes.numpy()])))
            return f"“{column['name']}” is {bounds}"

        code_count = 1 + (len(values) if values else bin_count)
        features = tuple(self.features_by_column[index])
        return columns.DiscreteColumn(
            read_codes, code_count, features, names, not values, describe_codes
        )

    def create_named_candidate(self, name: str, pool: SamplePool) -> Candidate | None:
        prefix, _, rest = name.partition(":")
        kind, name = (prefix, rest) if prefix in ("column", "token") and rest else ("", name)
        normalized = tabular.normalize_name(name)
        names = [tabular.normalize_name(column["name"]) for column in self.data.columns]
        if kind != "token" and normalized in names:
            # A column of vectors has one schema per element.
            indices = [index for index, other in enumerate(names) if other == normalized]
            if len(indices) == 1 and indices[0] not in self.text_columns:
                column = self._create_discrete_column(indices[0], pool)
                return columns.create_column_candidate(pool, column)
            features = [feature for index in indices for feature in self.features_by_column[index]]
            return text_columns.create_text_column_candidate(pool, self.read_features, features)
        if kind != "column" and (features := self._find_token_features(normalized)):
            is_present = torch.from_numpy(pool.features[:, features].sum(1) != 0)
            frequencies = pool.labels.bincount(compute_class_weights(pool.labels) * is_present)
            label = int(frequencies.argmax())
            return tokens.create_token_candidate(self._sparse_columns, features, label)
        train = self.data.samples.get_split_rows("train")
        texts = (train[self.data.columns[index]["name"]] for index in self.text_columns)
        if normalized in map(tabular.normalize_name, train.columns) or any(
            tabular.normalize_text(text).str.contains(normalized, regex=False).any()
            for text in texts
        ):
            return None  # A column that is not an input, or a token outside the vocabulary.
        raise FeedlightError(
            "Expected `remove` to be a finding's rank, 'auto', a column or a token of the "
            f"training split, got {name!r}. The input columns are {base.join_names(names)}."
        )

    def _find_token_features(self, text: str) -> list[int]:
        words = set(tabular.TOKEN_PATTERN.findall(text))
        return [
            feature
            for index in self.text_columns
            for feature, word in zip(
                self.features_by_column[index], self.data.columns[index]["values"], strict=True
            )
            if word in words
        ]

    def localize(self, candidate: Candidate, is_copy: Tensor, variances: Tensor) -> tuple[int, ...]:
        """A token is masked by itself, and any other column as a whole."""
        if candidate.kind == "text_column":
            return candidate.feature_indices
        own = np.array(candidate.feature_indices, int)
        copies = is_copy.nonzero()[:, 0].numpy()
        own_columns, features = self.column_by_feature[own].tolist(), own.tolist()
        for index in dict.fromkeys([*own_columns, *self.column_by_feature[copies].tolist()]):
            group = self.features_by_column[index]
            if index in self.text_columns:
                features += copies[self.column_by_feature[copies] == index].tolist()
            elif index in own_columns or "values" not in self.data.columns[index]:
                features += group
            elif (variances * is_copy)[group].sum() > variances[group].sum() / 2:
                features += group  # One of several categories does not make the column a copy.
        return tuple(dict.fromkeys(features))

    def is_listed(self, candidate: Candidate) -> bool:
        return candidate.kind not in ("combination", "direction")

    def describe(
        self,
        candidate: Candidate,
        feature_indices: Sequence[int],
        pool: SamplePool,
        outputs: Tensor,
    ) -> base.Description:
        column_names, words = self._resolve_features(feature_indices)
        phrases = []
        if column_names:
            noun = "columns" if len(column_names) > 1 else "column"
            phrases.append(f"the {noun} {base.join_names(column_names)}")
        for column_name, column_words in words.items():
            noun = "tokens" if len(column_words) > 1 else "token"
            location = f" in “{column_name}”" if len(self.data.columns) > 1 else ""
            phrases.append(f"the {noun} {base.join_names(column_words)}{location}")
        phrase = " and ".join(phrases) or "a combination of many columns"
        schemas = (
            self.data.columns[i] for i in np.unique(self.column_by_feature[[*feature_indices]])
        )
        if candidate.kind != "text_column" and (
            elements := [str(schema["element"]) for schema in schemas if "element" in schema]
        ):
            phrase += f", at the index {base.join_names(elements)}"
        if candidate.kind == "value":
            phrase = f"the {candidate.detail} values of {phrase}"
        elif candidate.kind == "slice":
            phrase = f"the rows where {candidate.detail}"
        names = column_names + [word for column_words in words.values() for word in column_words]
        return base.Description([*dict.fromkeys(names)][: base.MAX_FEATURE_NAMES], phrase)

    def _resolve_features(self, features: Sequence[int]) -> tuple[list[str], dict[str, list[str]]]:
        """Return the names of the complete columns, and the single tokens by column name."""
        indices, column_names, words = np.array(features, int), [], {}
        owners = self.column_by_feature[indices]
        for index in dict.fromkeys(owners.tolist()):
            column, column_features = self.data.columns[index], self.features_by_column[index]
            offsets = indices[owners == index] - column_features[0]
            if len(offsets) == len(column_features):
                column_names.append(column["name"])
            else:
                words[column["name"]] = [column["values"][offset] for offset in offsets]
        return list(dict.fromkeys(column_names)), words

    def read_model_inputs(self, split: str, indices: Tensor, model: Any) -> list[Any]:
        rows = self.data.samples.split_indices[split][indices].numpy()
        return [table_inputs.create_model_inputs(self.data, rows, model)]

    def swap_model_inputs(self, inputs: Any, donors: Any, feature_indices: Sequence[int]) -> Any:
        return table_inputs.swap_features(inputs, donors, *self._resolve_features(feature_indices))

    def describe_sample(self, row: int, feature_indices: Sequence[int]) -> dict[str, Any]:
        column_names, words = self._resolve_features(feature_indices)
        names = dict.fromkeys([*column_names, *words, *(c["name"] for c in self.data.columns)])
        fields = {}
        for name in list(names)[:MAX_FIELDS]:
            value = self.data.samples.table[name].iloc[row]
            text = "" if pd.api.types.is_scalar(value) and pd.isna(value) else str(value)
            fields[name] = _shorten_text(text, words.get(name, []))
        return super().describe_sample(row, feature_indices) | {"fields": fields}


def _shorten_text(text: str, words: Sequence[str]) -> str:
    """Keep the part around the first of `words`."""
    match = table_inputs.compile_token_pattern(words).search(text) if words else None
    start = max(
        0, min((match.start() if match else 0) - MAX_CHARACTERS // 2, len(text) - MAX_CHARACTERS)
    )
    end = start + MAX_CHARACTERS
    return ("… " if start else "") + text[start:end] + (" …" if end < len(text) else "")
