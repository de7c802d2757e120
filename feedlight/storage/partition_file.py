"""Read and write `partition.csv`, and the `partition.json` that identifies its dataset."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from feedlight.data import Split
from feedlight.data.environments import record_provenance
from feedlight.data.protocols import PartitionedData
from feedlight.errors import PartitionError, require, validate_format_version
from feedlight.partition import UNKNOWN
from feedlight.preprocessing.standalone.tabular import normalize_name
from feedlight.readers.csv_columns import CSVColumnReader
from feedlight.readers.csv_files import find_header
from feedlight.storage.atomic_write import open_atomic, write_text_atomic
from feedlight.utilities.checksums import compute_checksum

FORMAT_VERSION = 1
COLUMNS = ("id", "split", "label", "environment", "score")
CHUNK_SIZE = 2**16
MISMATCH_HINT = "Use the data options and the seed of the run that wrote it (see its config.yaml)."


def save_partition(data: PartitionedData, path: str | Path) -> None:
    """Save a data module's environments and their provenance.

    Args:
        data: The data module.
        path: The CSV file to write. A `.json` file with the same stem is written next to it.
    """
    write_partition(Path(path), data.partitioned_splits, data.provenance)


def load_partition(data: PartitionedData, path: str | Path) -> None:
    """Load a data module's environments and their provenance.

    Args:
        data: The data module. Its splits are modified in place.
        path: The CSV file to read.
    """
    provenance = read_partition(Path(path), data.partitioned_splits)
    record_provenance(data, {**provenance, "file": str(path)})


def write_partition(path: Path, splits: Mapping[str, Split], provenance: dict[str, Any]) -> None:
    """Write the environments of `splits` atomically.

    Args:
        path: The CSV file to write. A `.json` file with the same stem is written next to it.
        splits: The splits, by name.
        provenance: How the environments were created.
    """
    environments = [split.partition.environments for split in splits.values()]
    metadata = {
        "format_version": FORMAT_VERSION,
        "origin": provenance,
        "fingerprints": {name: split.fingerprint for name, split in splits.items()},
        "environments_checksum": compute_checksum(*environments),
        "predictions": {name: splits[name].partition.predictions.tolist() for name in splits},
    }
    # Write the metadata first: without it, the CSV file would be taken for an edited one.
    write_text_atomic(path.with_suffix(".json"), json.dumps(metadata))
    with open_atomic(path) as file:
        file.write(",".join(COLUMNS) + "\n")
        for name, split in splits.items():
            columns = split.ids, split.labels, split.partition.environments, split.partition.scores
            for start in range(0, len(split), CHUNK_SIZE):
                chunks = (np.asarray(column[start : start + CHUNK_SIZE]) for column in columns)
                rows = zip(*(chunk.tolist() for chunk in chunks), strict=True)
                lines = (f"{id},{name},{y},{env},{score:.6f}\n" for id, y, env, score in rows)
                file.write("".join(lines).replace(",nan\n", ",\n"))


def read_partition(path: Path, splits: Mapping[str, Split]) -> dict[str, Any]:
    """Assign the environments in a CSV file to `splits`.

    Args:
        path: The CSV file. Its rows may be in any order, and its `.json` file is optional.
        splits: The splits, by name. Modified in place.

    Returns:
        The provenance of the environments.

    Raises:
        FeedlightError: The file is invalid, or belongs to a different dataset.
    """
    metadata = _read_metadata(path, splits)
    columns = _read_columns(path, splits)
    all_environments = torch.cat([environments for environments, _ in columns.values()])
    environment_count = int(all_environments.max()) + 1
    provenance = {"source": "edited" if metadata else "unknown"}
    predictions = {name: torch.full((len(split),), UNKNOWN) for name, split in splits.items()}
    if metadata and metadata["environments_checksum"] == compute_checksum(all_environments):
        provenance = metadata["origin"]
        predictions = {name: torch.tensor(metadata["predictions"][name]) for name in splits}
    elif splits["train"].partition.num_classes == environment_count == 2:
        # With two classes, FEED's environment determines the reference model's prediction.
        for name, (environments, scores) in columns.items():
            implied = splits[name].labels ^ environments
            predictions[name] = torch.where(scores.isnan(), UNKNOWN, implied)
    for name, (environments, scores) in columns.items():
        splits[name].partition.assign(environments, environment_count, scores, predictions[name])
    return provenance


def _read_metadata(path: Path, splits: Mapping[str, Split]) -> dict[str, Any] | None:
    metadata_path = path.with_suffix(".json")
    require(path != metadata_path, f"Expected the partition's .csv file, got {path}.")
    if not metadata_path.is_file():
        return None
    corrupt_error = PartitionError(f"{metadata_path} is corrupt.")
    try:
        metadata = json.loads(metadata_path.read_bytes())
        version = metadata["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise corrupt_error from error
    validate_format_version(version, FORMAT_VERSION, metadata_path)
    if not metadata.keys() >= {"origin", "fingerprints", "environments_checksum", "predictions"}:
        raise corrupt_error
    if metadata["fingerprints"] != {name: split.fingerprint for name, split in splits.items()}:
        raise PartitionError(f"{path} was made for other data. {MISMATCH_HINT}")
    return metadata


def _read_columns(path: Path, splits: Mapping[str, Split]) -> dict[str, tuple[Tensor, Tensor]]:
    """Return each split's environments and scores, in the order of its samples."""
    reader = CSVColumnReader(find_header(path, [COLUMNS[:-1]]), COLUMNS)
    names = reader.get_text("split").astype("category").map(normalize_name)
    ids = reader.parse_integers("id")
    prefix = f"expected `split` to be {' or '.join(splits)}"
    reader.reject_rows(~names.isin(splits), lambda row: f"{prefix}, got {names[row]!r}.")
    rows = {name: _match_rows(reader, ids[names == name], name, splits[name]) for name in splits}
    labels, environments = reader.parse_integers("label"), reader.parse_integers("environment")
    scores = reader.parse_fractions("score")

    def select_rows(split: Split, rows: pd.Index) -> tuple[Tensor, Tensor]:
        expected = pd.Series(split.labels.numpy(), rows)
        reader.reject_rows(
            labels[rows] != expected,
            lambda row: f"expected `label` {expected[row]}, got {labels[row]}. {MISMATCH_HINT}",
        )
        reader.reject_rows(
            environments[rows] >= len(split),
            lambda row: f"expected `environment` to count up from 0, got {environments[row]}.",
        )
        return torch.tensor(environments[rows].values), torch.tensor(scores[rows].values)

    return {name: select_rows(split, rows[name]) for name, split in splits.items()}


def _match_rows(reader: CSVColumnReader, ids: pd.Series, name: str, split: Split) -> pd.Index:
    """Return the row of each sample of `split`, given the `ids` in the file's rows for it."""

    def format_duplicate(row: int) -> str:
        first_line = reader.file.find_line_number((ids == ids[row]).idxmax())
        return f"{name} sample {ids[row]} is already on line {first_line}."

    reader.reject_rows(ids.duplicated(), format_duplicate)
    expected_ids = np.asarray(split.ids)
    indices = pd.Index(ids).get_indexer(expected_ids)
    if (indices < 0).any():
        cause = f"{reader.file.path} has no row for {name} sample {expected_ids[indices.argmin()]}"
        raise PartitionError(f"{cause}: it is truncated, or belongs to a different dataset.")
    prefix = f"the dataset has no {name} sample"
    reader.reject_rows(~ids.isin(expected_ids), lambda row: f"{prefix} {ids[row]}. {MISMATCH_HINT}")
    return ids.index[indices]
