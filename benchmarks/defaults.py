"""Compare `fit` without a config with the audit's robust model, on generated tables."""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean

from common import print_header, print_row
from generated import write_table

from feedlight import modules
from feedlight.audit import audit
from feedlight.datamodules import Table
from feedlight.training import fit

OBJECTIVES = ("LogitAdjustment", "VREx")


def measure_accuracies(row_count: int, seed: int) -> list[float]:
    """Return the worst-group test accuracy of the audit and of each objective, on equal splits."""
    with tempfile.TemporaryDirectory() as directory:
        path = write_table(Path(directory), row_count, seed)
        report = audit(path, Path(directory, "audit"), seed, False, attribute="site")
        sections = [report["robust"]]
        for name in OBJECTIVES:
            data, model = Table(str(path), attribute="site", seed=0), getattr(modules, name)()
            options = {"default_root_dir": directory, "enable_progress_bar": False}
            sections.append(fit(model, data, seed=seed, **options)["test"])
    return [100 * section["worst_group_accuracy"] for section in sections]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(111, 116))
    parser.add_argument("--rows", nargs="+", type=int, default=[2000, 5000])
    args = parser.parse_args()

    print_header("Rows", "`audit`", *(f"`{name}`" for name in OBJECTIVES))
    for row_count in args.rows:
        columns = zip(*(measure_accuracies(row_count, seed) for seed in args.seeds), strict=True)
        print_row(f"{row_count:,}", *(f"{fmean(values):.1f}" for values in columns))


if __name__ == "__main__":
    main()
