"""Compare the bag of words with frozen text encoders, by ERM's validation accuracy and CPU time.

python benchmarks/text_backbones.py fever.csv.gz snli.csv.gz toxicity.csv
"""

import argparse
import contextlib
import io
import json
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from common import print_header, print_row

from feedlight.audit import audit
from feedlight.backbones.text import TextBackbone
from feedlight.datamodules.custom import text_embeddings

# An audit requires a test split. This benchmark does not read its results.
SPLIT_SIZES = {"train": 2000, "val": 950, "test": 50}


def sample_table(path: Path, seed: int) -> pd.DataFrame:
    """Return a random sample with new splits, without any row of the file's test split."""
    table = pd.read_csv(path, dtype=str, na_filter=False)
    if "split" in table:
        table = table[table["split"] != "test"]
    splits = np.repeat(list(SPLIT_SIZES), list(SPLIT_SIZES.values()))
    return table.sample(len(splits), random_state=seed).assign(split=splits)


def measure_audit(table: pd.DataFrame, backbone: str | None, seed: int) -> list[str]:
    """Return ERM's validation accuracy, the CPU time with an empty cache, and three findings."""
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.object(text_embeddings, "get_cache_directory", lambda: Path(directory)),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        out, start = Path(directory, "audit"), time.process_time()
        results = audit(table, out, seed, False, backbone=backbone, concept_model=None)
        seconds = time.process_time() - start
        erm_results = json.loads((out / "runs/ERM/version_0/results.json").read_text())
    accuracy = erm_results["validation"]["accuracy"]
    standard_error = (accuracy * (1 - accuracy) / SPLIT_SIZES["val"]) ** 0.5
    features = "; ".join(", ".join(finding["features"]) for finding in results["findings"][:3])
    return [f"{100 * accuracy:.1f} ± {100 * standard_error:.1f}", f"{seconds:.1f}", features]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path, help="CSV files of text and a label.")
    parser.add_argument(
        "--backbones", nargs="+", default=["sentence-transformers/all-MiniLM-L6-v2"]
    )
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for backbone in args.backbones:
        TextBackbone(backbone)  # Keeps the download and the imports out of the measurements.
    print_header("Data", "Features", "Validation accuracy (%)", "CPU time (s)", "First findings")
    for path in args.tables:
        table = sample_table(path, args.seed)
        for backbone in (None, *args.backbones):
            measurements = measure_audit(table, backbone, args.seed)
            print_row(path.name, backbone or "bag of words", *measurements)


if __name__ == "__main__":
    main()
