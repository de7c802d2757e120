"""Compare `audit --predictions` with SliceLine (Sagadeeva and Boehm 2021) on planted error slices.

pip install sliceline && python benchmarks/audit_slices.py      # on an idle machine

Requires Adult and diamonds: see audit_real_tasks.py. Each task corrupts the cross-validated
predictions of gradient boosting in one slice. A method recalls the slice if its first ten results
name all of the slice's columns. Ten results can name most columns of a table, so the summary also
gives the recall of the first three, and a control: the recall on the uncorrupted predictions.
"""

import argparse
import contextlib
import io
import itertools
import math
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from audit_real import format_fraction, format_rank
from audit_real_tasks import load_diamonds
from audit_tasks import load_adult
from common import print_header, print_row
from numpy.random import Generator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict

from feedlight.audit import audit
from feedlight.utilities.warning_filters import suppress_lightning_warnings

LOADERS = {"Adult": load_adult, "diamonds": load_diamonds}
ROW_COUNT = 20_000
BIN_COUNT = 10
MAX_RANK = 10
CORRUPTION_PROBABILITY = 0.6
# Each slice's number of columns and approximate fraction of the rows.
SLICES = {
    f"{name}, {percent} %": (column_count, percent / 100)
    for column_count, name in enumerate(["one column", "two columns"], 1)
    for percent in (1, 3, 5)
}


class SearchResult(NamedTuple):
    """The column names of each ranked finding or slice, and the time in seconds.

    `search_seconds` excludes reading the file and, for feedlight, training and the report.
    """

    columns: list[list[str]]
    seconds: float
    search_seconds: float

    def find_rank(self, names: Sequence[str]) -> float:
        """Return the first rank up to which all of `names` are listed, or infinity."""
        missing = set(names)
        for rank, columns in enumerate(self.columns[:MAX_RANK], 1):
            if not (missing := missing.difference(columns)):
                return rank
        return math.inf


def discretize_inputs(table: pd.DataFrame) -> pd.DataFrame:
    """Return the inputs as integer codes from 1, with quantile bins for numeric columns."""
    codes = {}
    for name, values in table.drop(columns=["label", "prediction"], errors="ignore").items():
        is_numeric = pd.api.types.is_numeric_dtype(values)
        bins = values.rank(pct=True).mul(BIN_COUNT).apply(math.ceil) if is_numeric else values
        codes[name] = pd.factorize(bins, sort=True)[0] + 1
    return pd.DataFrame(codes)


def load_predictions(dataset: str, seed: int) -> pd.DataFrame:
    """Return a sample of `dataset`, with class indices in `label` and `prediction`."""
    rng = np.random.default_rng(seed)
    table = LOADERS[dataset](rng).sample(ROW_COUNT, random_state=rng, ignore_index=True)
    table["label"] = pd.factorize(table.label, sort=True)[0]
    model = HistGradientBoostingClassifier(max_iter=40, random_state=seed)
    predictions = cross_val_predict(model, discretize_inputs(table), table.label, cv=3)
    return table.assign(prediction=predictions)


def select_slice(
    codes: pd.DataFrame, column_count: int, fraction: float, rng: Generator
) -> dict[str, int]:
    """Return the codes, by column, of a random slice within a factor of 1.5 of `fraction`."""
    marginals = {name: values.value_counts(normalize=True) for name, values in codes.items()}
    candidates = []
    for names in itertools.combinations(codes, column_count):
        sizes = codes.value_counts(list(names), normalize=True, sort=False)
        for key, size in sizes[sizes.between(fraction / 1.5, fraction * 1.5)].items():
            predicates = dict(zip(names, np.atleast_1d(key), strict=True))
            # Each of two predicates must at least halve the slice, or one column describes it.
            parent_size = min(marginals[name][code] for name, code in predicates.items())
            if column_count == 1 or size <= parent_size / 2:
                candidates.append(predicates)
    return candidates[rng.integers(len(candidates))]


def plant_slice(
    table: pd.DataFrame, column_count: int, fraction: float, seed: int
) -> tuple[pd.DataFrame, list[str], int]:
    """Return a copy of `table` with errors in one slice, the slice's columns and its row count."""
    rng = np.random.default_rng([seed, column_count, round(100 * fraction)])
    codes = discretize_inputs(table)
    predicates = select_slice(codes, column_count, fraction, rng)
    is_member = (codes[list(predicates)] == pd.Series(predicates)).all(axis=1)
    is_corrupted = is_member & (rng.random(len(table)) < CORRUPTION_PROBABILITY)
    class_count = table.label.max() + 1
    incorrect_classes = (table.label + rng.integers(1, class_count, len(table))) % class_count
    predictions = table.prediction.mask(is_corrupted, incorrect_classes)
    return table.assign(prediction=predictions), list(predicates), int(is_member.sum())


def run_feedlight(path: Path, seed: int) -> SearchResult:
    options = {"predictions": "prediction", "concept_model": None}
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        results = audit(path, path.with_name("out"), seed, progress=False, **options)
    seconds = time.perf_counter() - start
    columns = [entry["features"] for entry in results["findings"]]
    return SearchResult(columns, seconds, results["seconds"]["discovery"])


def run_sliceline(path: Path) -> SearchResult:
    """Run SliceLine with the paper's `alpha`, on the bins and the depth of the planted slices."""
    from sliceline.slicefinder import Slicefinder  # Not a dependency of feedlight.

    start = time.perf_counter()
    table = pd.read_csv(path)
    codes, errors = discretize_inputs(table), (table.prediction != table.label).to_numpy(float)
    search_start = time.perf_counter()
    finder = Slicefinder(alpha=0.95, k=MAX_RANK, max_l=2, min_sup=32, verbose=False)
    finder.fit(codes.to_numpy(), errors)
    end = time.perf_counter()
    columns = [list(codes.columns[pd.notna(values)]) for values in finder.top_slices_]
    return SearchResult(columns, end - start, end - search_start)


def run_methods(table: pd.DataFrame, seed: int) -> dict[str, SearchResult]:
    """Run both methods on the same file."""
    with tempfile.TemporaryDirectory() as directory:
        table.to_csv(path := Path(directory, "data.csv"), index=False)
        return {"feedlight": run_feedlight(path, seed), "SliceLine": run_sliceline(path)}


def print_summary(records: list[dict[str, Any]]) -> None:
    from sliceline.slicefinder import is_numba_available

    columns = ["Recall", "Recall, first 3", "Control recall", "Mean time (s)", "Mean search (s)"]
    print(f"\nSliceLine uses Numba: {is_numba_available()}.\n")
    print_header("Method", *columns)
    for method, runs in pd.DataFrame(records).groupby("method", sort=False):
        outcomes = runs["rank"] <= MAX_RANK, runs["rank"] <= 3, runs.control_rank <= MAX_RANK
        seconds = (f"{runs[key].mean():.2f}" for key in ("seconds", "search_seconds"))
        print_row(method, *(format_fraction(list(values)) for values in outcomes), *seconds)


@suppress_lightning_warnings()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(101, 104))
    parser.add_argument("--only", nargs="+", default=[""], help="Substrings of task names.")
    args = parser.parse_args()
    columns = ["feedlight rank", "feedlight (s)", "SliceLine rank", "SliceLine (s)"]
    print_header("Task", "Seed", "Columns", "Rows", *columns)
    records = []
    for dataset, seed in itertools.product(LOADERS, args.seeds):
        tasks = {f"{dataset}, {name}": spec for name, spec in SLICES.items()}
        if not (names := [name for name in tasks if any(text in name for text in args.only)]):
            continue
        table = load_predictions(dataset, seed)
        controls = run_methods(table, seed)  # Untimed, so it also absorbs imports and compilation.
        for name in names:
            corrupted, slice_columns, row_count = plant_slice(table, *tasks[name], seed)
            values = []
            for method, result in run_methods(corrupted, seed).items():
                rank = result.find_rank(slice_columns)
                control_rank = controls[method].find_rank(slice_columns)
                record = {"method": method, "rank": rank, "control_rank": control_rank}
                records.append(record | result._asdict())
                values += [format_rank(rank), f"{result.seconds:.2f}"]
            print_row(name, seed, ", ".join(slice_columns), row_count, *values)
    if not records:
        parser.error(f"Expected `--only` to match a task name, got {args.only}.")
    print_summary(records)


if __name__ == "__main__":
    main()
