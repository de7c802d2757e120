"""Compare the time to read and encode a CSV file with that of `pandas.read_csv` alone."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_header, print_row

from feedlight.datamodules import Table
from feedlight.readers.tables import read_table

SHAPES = [(5_000, 2_048), (1_000_000, 10)]
READERS: list[Callable[[Path], object]] = [
    pd.read_csv,
    lambda path: read_table(path, [["label"]]),
    lambda path: Table(str(path)).setup(),
]


def write_table(path: Path, row_count: int, column_count: int) -> None:
    """Write a CSV file of normally distributed numbers and a binary label."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(row_count, column_count)).round(6)).add_prefix("x")
    table.assign(label=rng.integers(2, size=row_count)).to_csv(path, index=False)


def time_reader(read: Callable[[Path], object], path: Path) -> float:
    """Return the CPU time of one call in seconds, summed over all threads."""
    start = time.process_time()
    read(path)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print_header("Rows", "Columns", "read_csv (s)", "read_table (s)", "Table.setup (s)", "Ratio")
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as directory:
            write_table(path := Path(directory, "table.csv"), *shape)
            times = [min(time_reader(read, path) for _ in range(args.repeats)) for read in READERS]
        counts, seconds = (f"{count:,}" for count in shape), (f"{value:.2f}" for value in times)
        print_row(*counts, *seconds, f"{times[-1] / times[0]:.1f}")


if __name__ == "__main__":
    main()
