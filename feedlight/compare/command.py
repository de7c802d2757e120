"""The `compare` subcommand."""

import argparse
import sys
from collections.abc import Sequence

from feedlight.compare.runner import compare
from feedlight.storage.outputs import format_file_list

DESCRIPTION = "Run methods x settings x seeds from one file, and write tables and plots."


def main(args: Sequence[str]) -> None:
    """Run a comparison and print its table. Exit with status 1 if a run failed.

    Args:
        args: The command-line arguments after `compare`.
    """
    parser = argparse.ArgumentParser(prog="feedlight compare", description=DESCRIPTION)
    parser.add_argument("-c", "--config", required=True, help="The comparison file.")
    parser.add_argument("--output", help="The output directory. Default: runs/NAME for NAME.yaml.")
    parser.add_argument("--seeds", type=int, nargs="+", help="Overrides the file's seeds.")
    parser.add_argument("--workers", type=int, help="Concurrent runs. Default: GPUs, else cores.")
    try:
        rows, output_directory = compare(**vars(parser.parse_args(args)))
    except KeyboardInterrupt:
        print("\nInterrupted. Rerun the same command to resume.", file=sys.stderr)
        sys.exit(130)
    print("\n" + (output_directory / "results.md").read_text(encoding="utf-8"))
    print(format_file_list(output_directory))
    if failed_count := sum(not row.is_complete for row in rows):
        sys.exit(f"error: runs failed in {failed_count} of {len(rows)} rows. Rerun to retry them.")
