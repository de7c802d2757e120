"""Tables of text that a frozen pretrained encoder embeds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from feedlight.audit.detectors import text_columns
from feedlight.audit.detectors.base import Candidate, Detector, SearchContext
from feedlight.audit.detectors.feed import detect_direction
from feedlight.audit.modalities import base
from feedlight.audit.modalities.table import TableModality
from feedlight.audit.sample_pool import SamplePool, multiply
from feedlight.datamodules import TextEmbeddings

DIRECTION_TOKEN_COUNT = 4


@dataclass(frozen=True, eq=False)
class _TokenCandidate(Candidate):
    """A token has no `feature_indices` in an embedding. `token_indices` index the bag of words."""

    token_indices: tuple[int, ...] = ()


class TextEmbeddingsModality(base.Modality):
    """A `TextEmbeddings` data module. Tokens are detected in the same table's bag of words.

    Args:
        data: The data module.
    """

    def __init__(self, data: TextEmbeddings) -> None:
        super().__init__(data)
        self.bag_of_words = TableModality(data)
        self.embedding_size = data.input_shape[0] // len(data.columns)
        self.features_by_column = torch.arange(data.input_shape[0]).view(len(data.columns), -1)

    def _create_token_pool(self, pool: SamplePool) -> SamplePool:
        """Return the same samples, with their bag of words as features."""
        rows = [self.bag_of_words.read_features(*item) for item in pool.indices.items()]
        return replace(pool, features=sparse.vstack(rows, "csr"), center=None, rms_norm=1.0)

    def _get_token_features(self, feature_indices: Sequence[int]) -> list[int]:
        """Return the bag-of-words features of the columns that have any of `feature_indices`."""
        columns = dict.fromkeys(index // self.embedding_size for index in feature_indices)
        return [index for c in columns for index in self.bag_of_words.features_by_column[c]]

    def select_hyperparameters(self, pool: SamplePool) -> base.Hyperparameters:
        return base.select_mlp(pool.features.shape[1], len(self.data.splits["train"]))

    def create_detectors(self, pool: SamplePool) -> list[Detector]:
        read: dict[str, Any] = {"read_features": self.read_features}
        detectors: list[Detector] = [self._detect_tokens, partial(detect_direction, **read)]
        if len(columns := self.features_by_column.tolist()) > 1:
            detectors.append(partial(text_columns.detect_text_columns, columns=columns, **read))
        return detectors

    def _detect_tokens(self, context: SearchContext) -> list[Candidate]:
        context = replace(context, pool=self._create_token_pool(context.pool))
        return list(map(_convert_token_candidate, self.bag_of_words.detect_tokens(context)))

    def create_named_candidate(self, name: str, pool: SamplePool) -> Candidate | None:
        candidate = self.bag_of_words.create_named_candidate(name, self._create_token_pool(pool))
        if candidate is None or candidate.kind == "token":
            return candidate and _convert_token_candidate(candidate)
        column = self.bag_of_words.column_by_feature[candidate.feature_indices[0]]
        features = self.features_by_column[column].tolist()
        return text_columns.create_text_column_candidate(pool, self.read_features, features)

    def localize(self, candidate: Candidate, is_copy: Tensor, variances: Tensor) -> tuple[int, ...]:
        """Only an entire column can be masked."""
        return candidate.feature_indices

    def is_listed(self, candidate: Candidate) -> bool:
        return self.bag_of_words.is_listed(candidate)

    def describe(
        self,
        candidate: Candidate,
        feature_indices: Sequence[int],
        pool: SamplePool,
        outputs: Tensor,
    ) -> base.Description:
        describe = partial(self.bag_of_words.describe, candidate, pool=pool, outputs=outputs)
        if isinstance(candidate, _TokenCandidate):
            return describe(candidate.token_indices)
        if feature_indices:
            return describe(self._get_token_features(feature_indices))
        names, phrase = describe(self._find_correlated_tokens(pool, outputs[:, 0].long()))
        return base.Description(names, f"an embedding direction that correlates with {phrase}")

    def _find_correlated_tokens(self, pool: SamplePool, suggestions: Tensor) -> list[int]:
        """Return the tokens that best predict `suggestions` within a class."""
        presence, classes = self._create_token_pool(pool).features, F.one_hot(pool.labels).float()
        values = F.one_hot(suggestions).float()
        class_means = classes.T @ values / classes.sum(0).clamp(min=1)[:, None]
        covariances = multiply(presence.T, values - class_means[pool.labels])
        frequencies = torch.from_numpy(presence.mean(0))
        scores = covariances.norm(dim=1) / (frequencies * (1 - frequencies) + 1e-4).sqrt()
        return scores.argsort(descending=True, stable=True)[:DIRECTION_TOKEN_COUNT].tolist()

    def read_model_inputs(self, split: str, indices: Tensor, model: Any) -> list[Any]:
        return self.bag_of_words.read_model_inputs(split, indices, model)

    def swap_model_inputs(self, inputs: Any, donors: Any, feature_indices: Sequence[int]) -> Any:
        features = self._get_token_features(feature_indices)
        return self.bag_of_words.swap_model_inputs(inputs, donors, features)

    def describe_sample(self, row: int, feature_indices: Sequence[int]) -> dict[str, Any]:
        return self.bag_of_words.describe_sample(row, self._get_token_features(feature_indices))


def _convert_token_candidate(candidate: Candidate) -> Candidate:
    return _TokenCandidate(
        candidate.kind,
        candidate.rule,
        suggested_class=candidate.suggested_class,
        token_indices=candidate.feature_indices,
    )
