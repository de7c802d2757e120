"""The data module for tables of numbers, dates, categories and text."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from feedlight.data import Split
from feedlight.datamodules.custom.base import CustomDataModule, EncodedSplit
from feedlight.errors import convert_value_errors, require
from feedlight.preprocessing.encoders import TableEncoder
from feedlight.preprocessing.identifiers import is_id_column
from feedlight.preprocessing.schema import TYPES, ColumnSchema, fit_table, infer_decimal_mark
from feedlight.preprocessing.standalone.columns import Column
from feedlight.preprocessing.standalone.encoding import encode_column, stack_columns
from feedlight.preprocessing.standalone.tabular import select_columns
from feedlight.readers.labeled_table import get_required_column


class _EncodedTable(NamedTuple):
    schema: dict[str, Any]
    exclusion_reasons: dict[str, str]
    rows: Tensor


class Table(CustomDataModule):
    """A CSV, Parquet or Excel table. All columns are inputs, except IDs and constants.

    Args:
        path: The table file.
        drop: Columns to exclude.
        decimal: The decimal mark, for a table whose numbers are ambiguous.
        types: The type of each column that is not to be inferred: number, date, category, boolean
            or text. Such a column is an input even if it looks like an ID.
        schema: A checkpoint's input schema as JSON, to use instead of inferring one. It is set
            automatically for a checkpoint with format version 1.
        **kwargs: Arguments of `CustomDataModule`.
    """

    feature_kind = "standardized"

    def __init__(
        self,
        path: str,
        drop: Sequence[str] = (),
        decimal: Literal[".", ","] | None = None,
        types: dict[str, str] | None = None,
        schema: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(path, **kwargs)
        for name, kind in (types or {}).items():
            expected = f"Expected the type of column {name!r} to be one of {', '.join(TYPES)}"
            require(kind in TYPES, f"{expected}, got {kind!r}.")
        self.drop = drop
        self.decimal = decimal
        self.types = types or {}
        self.schema = schema
        # The columns of the samples, which keep their parsed values until they are encoded.
        self._raw_columns: dict[str, Column] = {}

    def _get_raw_columns(self, table: pd.DataFrame, excluded: Sequence[str]) -> list[Column]:
        names = table.columns.difference(list(excluded), sort=False)
        for name in names.difference(list(self._raw_columns)):
            self._raw_columns[name] = Column(table[name])
        return [self._raw_columns[name] for name in names]

    def _resolve_types(self, table: pd.DataFrame) -> dict[str, str]:
        return {get_required_column(table, name): kind for name, kind in self.types.items()}

    def compute_content_keys(
        self, table: pd.DataFrame, excluded_columns: Sequence[str]
    ) -> np.ndarray:
        """Ignore the ID columns too, as they would make the copies of a row distinct."""
        self._raw_columns.clear()
        columns, types = self._get_raw_columns(table, excluded_columns), self._resolve_types(table)
        ids = [
            column.name for column in columns if column.name not in types and is_id_column(column)
        ]
        return super().compute_content_keys(table, [*excluded_columns, *ids])

    @cached_property
    def _encoded(self) -> _EncodedTable:
        table = self.samples.table
        with convert_value_errors(self.path):
            dropped = {get_required_column(table, name): "dropped" for name in self.drop}
            if self.schema is None:
                return self._fit_schema(table, dropped)
            schema = json.loads(self.schema)
            pairs = zip(select_columns(table, schema["columns"]), schema["columns"], strict=True)
            codes = [encode_column(*pair, schema["decimal"], self.notes).codes for pair in pairs]
            return _EncodedTable(schema, dropped, stack_columns(codes))

    def _fit_schema(self, table: pd.DataFrame, dropped: dict[str, str]) -> _EncodedTable:
        excluded, types = self.samples.roles | dropped, self._resolve_types(table)
        for name in types.keys() & excluded.keys():
            raise ValueError(
                f"expected input columns in `types`, but {name!r} is {excluded[name]}."
            )
        columns, rows = (
            self._get_raw_columns(table, list(excluded)),
            self.samples.split_indices["train"].numpy(),
        )
        self._raw_columns.clear()
        separator = self.table.attrs.get("separator")
        numeric = [column for column in columns if types.get(column.name, "number") == "number"]
        decimal = self.decimal or infer_decimal_mark(numeric, rows, separator, self.notes)
        schemas, codes, reasons = fit_table(columns, rows, decimal, types, self.notes)
        causes = "".join(f" {name} is {reason}." for name, reason in reasons.items())
        require(schemas, f"The table has no usable input column.{causes}")
        schema = {"kind": "table", "decimal": decimal, "separator": separator, "columns": schemas}
        return _EncodedTable(schema, dropped | reasons, stack_columns(codes))

    @property
    def columns(self) -> list[ColumnSchema]:
        """The schemas of the input columns, inferred from the training split."""
        return self.input_schema["columns"]

    @property
    def input_schema(self) -> dict[str, Any]:
        return self._encoded.schema

    @cached_property
    def encoder(self) -> TableEncoder:
        """The module that expands encoded rows to features."""
        return TableEncoder(self.columns)

    def list_column_features(self) -> Sequence[Sequence[int]]:
        return self.encoder.feature_indices

    def get_input_roles(self) -> dict[str, str]:
        reasons = self._encoded.exclusion_reasons
        roles = {name: f"left out: {reason}" for name, reason in reasons.items()}
        return roles | {schema["name"]: _format_type(schema) for schema in self.columns}

    def build(self, split: str) -> Split:
        rows = self._encoded.rows[self.samples.split_indices[split]]
        return EncodedSplit(rows, self.encoder, self.samples, split)


def _format_type(schema: ColumnSchema) -> str:
    if "element" in schema:
        return f"vector of {schema['size']} numbers"
    if unparsable := ", ".join(map(repr, schema.get("missing", [])[:5])):
        return f"{schema['kind']} ({unparsable} taken as missing)"
    return schema["kind"]
