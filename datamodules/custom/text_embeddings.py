"""The data module for tables of text that a frozen pretrained encoder embeds."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from feedlight.backbones.text import TextBackbone, resolve_text_backbone
from feedlight.data import Split
from feedlight.datamodules.custom.base import EncodedSplit
from feedlight.datamodules.custom.table import Table
from feedlight.datamodules.sources.directories import get_cache_directory
from feedlight.errors import require
from feedlight.preprocessing.encoders import Standardize
from feedlight.preprocessing.schema import ColumnSchema
from feedlight.preprocessing.standalone.columns import Column
from feedlight.readers.labeled_table import LabeledTable
from feedlight.storage.tensor_cache import load_or_compute_tensor

CACHE_VERSION = 1  # Increment when the pooling changes.
CHUNK_SIZE = 4096


class TextSplit(EncodedSplit):
    """A split that yields embeddings, while its `inputs` remain the token IDs of `Table`.

    The fingerprint therefore does not depend on the rounding errors of a device.

    Args:
        inputs: The split's token IDs, of shape `(N, T)`.
        embeddings: The embeddings of all splits, with one row per sample.
        encoder: Standardizes the embeddings.
        samples: The labels, attributes and IDs of all splits.
        split: The split's name.
    """

    def __init__(
        self,
        inputs: Tensor,
        embeddings: Tensor,
        encoder: Standardize,
        samples: LabeledTable,
        split: str,
    ) -> None:
        super().__init__(inputs, encoder, samples, split)
        self.embeddings = embeddings
        self.rows = samples.split_indices[split]

    def get_inputs(self, indices: Tensor) -> Tensor:
        return self.encoder(self.embeddings[self.rows[indices]])


class TextEmbeddings(Table):
    """A table of text columns, whose features are their concatenated, standardized embeddings.

    Requires the extra `pretrained`.

    Args:
        path: The table file.
        backbone: The Hugging Face name or the directory of a text encoder.
        cache: The directory for embeddings. Defaults to the per-user cache.
        **kwargs: Arguments of `Table`.
    """

    def __init__(self, path: str, backbone: str, cache: str | None = None, **kwargs: Any) -> None:
        super().__init__(path, **kwargs)
        self.backbone = resolve_text_backbone(backbone)
        self.cache = Path(cache).expanduser() if cache else get_cache_directory()

    @cached_property
    def columns(self) -> list[ColumnSchema]:
        """The schemas of the input columns, all of which are text."""
        columns = super().input_schema["columns"]
        kinds = {column["name"]: column["kind"] for column in columns if column["kind"] != "text"}
        listed = ", ".join(f"{name!r} ({kind})" for name, kind in kinds.items())
        require(
            not kinds,
            f"With `backbone`, expected only text columns as inputs in {self.path}, got {listed}. "
            "Exclude each with --drop COLUMN, set --type COLUMN=text, or omit --backbone.",
        )
        return columns

    @cached_property
    def _embedded(self) -> tuple[Tensor, int]:
        """The embeddings of all samples, and the checksum of the backbone."""
        columns = [Column(self.samples.table[schema["name"]]) for schema in self.columns]
        backbone, blocks = TextBackbone(self.backbone), []
        for column in columns:
            key = (CACHE_VERSION, backbone.checksum, column.strings.to_pylist())
            embed = partial(backbone.embed_column, column, show_progress=True)
            blocks.append(load_or_compute_tensor(self.cache / "text_embeddings", key, embed))
        return torch.cat(blocks, 1), backbone.checksum

    @cached_property
    def _standardize(self) -> Standardize:
        chunks = self.samples.split_indices["train"].split(CHUNK_SIZE)
        return Standardize.fit(lambda: (self._embedded[0][rows] for rows in chunks))

    @property
    def input_schema(self) -> dict[str, Any]:
        return super().input_schema | {
            "backbone": self.backbone,
            "backbone_checksum": self._embedded[1],
            "centre": self._standardize.centre.tolist(),
            "factor": self._standardize.factor.tolist(),
        }

    def list_column_features(self) -> Sequence[Sequence[int]]:
        return ()  # The embeddings of all columns have the same size.

    def build(self, split: str) -> Split:
        token_ids = super().build(split).inputs
        return TextSplit(token_ids, self._embedded[0], self._standardize, self.samples, split)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        inputs = state_dict["inputs"]
        require(
            inputs["backbone_checksum"] == self._embedded[1],
            f"Expected the weights that {inputs['backbone']} had in training, but those of "
            f"`backbone` {self.backbone} differ.",
        )
        super().load_state_dict(state_dict)
