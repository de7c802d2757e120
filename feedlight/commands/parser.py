"""The top-level help, and the `audit`, `predict` and `export` subcommands.

Each subcommand imports torch only after its arguments have been parsed and validated.
"""

import argparse
import sys
import warnings
from pathlib import Path
from typing import Any

from feedlight.errors import require
from feedlight.storage.atomic_write import open_atomic
from feedlight.storage.class_allowlist import COLUMN_KINDS
from feedlight.storage.outputs import write_csv
from feedlight.utilities.imports import freeze_gc_after_imports
from feedlight.utilities.terminal import join_printable_lines

COMMANDS = {
    "audit": "Rank the features that a model depends on, and remove the ones you choose.",
    "predict": "Predict class names and probabilities for new data.",
    "export": "Export a model that runs without feedlight.",
    "fit": "Discover environments, train on them, and test.",
    "validate": "Evaluate a checkpoint on the validation split.",
    "test": "Evaluate a checkpoint on the test split.",
    "compare": "Run a grid of methods, settings and seeds.",
}
MODEL_HELP = "An audit's directory, its erm.ckpt or robust.ckpt, or another checkpoint."
OUT_HELP = "The output directory, which must be new or empty."


def is_standalone_command(args: list[str]) -> bool:
    """Return whether `main`, rather than `FeedlightCLI`, handles a command line.

    Args:
        args: The subcommand and its options. Both parsers have a `predict` subcommand:
            `--ckpt_path` or `--config` selects that of `FeedlightCLI`.
    """
    if args[:1] == ["predict"]:
        return not any(arg.startswith(("--ckpt_path", "--config", "-c")) for arg in args)
    return args[:1] in (["audit"], ["export"], ["-h"], ["--help"])


def main(args: list[str]) -> None:
    """Parse and run `audit`, `predict`, `export` or `--help`.

    Args:
        args: The subcommand and its options.
    """
    options = vars(_create_parser().parse_args(args))
    for path in filter(None, map(options.get, ("model", "data"))):
        require(Path(path).expanduser().exists(), f"File or directory not found: {path}.")
    options.pop("command")(**options)


def _create_parser() -> argparse.ArgumentParser:
    description = "Find a classifier's shortcut, and train a model that does not depend on it."
    parser = argparse.ArgumentParser(prog="feedlight", description=description)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, description in COMMANDS.items():
        subparsers.add_parser(name, help=description, description=description)

    audit = subparsers.choices["audit"]
    audit.set_defaults(command=_run_audit)
    audit.add_argument(
        "data", help="Class directories, or a CSV, JSON Lines, Parquet, Excel or .npz file."
    )
    audit.add_argument("--out", required=True, metavar="DIR", help=OUT_HELP)
    for name, description in {
        "label": "The class column. Defaults to the one named label, class, target or y.",
        "attribute": "A suspected shortcut. Used only to report results.",
        "id": "Rows with the same value, such as a patient ID, stay in the same split.",
    }.items():
        audit.add_argument(f"--{name}", metavar="COLUMN", help=description)
    for name, (metavar, description) in {
        "remove": ("X", "Deliver a model without X: a finding's rank, a column, a token, or auto."),
        "predictions": ("COLUMN", "Audit the model whose classes or probabilities are in COLUMN."),
        "drop": ("COLUMN", "A column to exclude from the inputs."),
        "concepts": ("WORDS", "A word or phrase to add to those that name image findings."),
    }.items():
        audit.add_argument(
            f"--{name}", action="append", metavar=metavar, help=f"{description} Repeatable."
        )
    audit.add_argument(
        "--type",
        action="append",
        type=_parse_column_type,
        dest="types",
        metavar="COLUMN=KIND",
        help=f"Set a column's type: {', '.join(COLUMN_KINDS)}. Repeatable.",
    )
    audit.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="The decimal separator, if ambiguous."
    )
    audit.add_argument("--root", metavar="DIR", help="The base directory of a table's image paths.")
    audit.add_argument(
        "--backbone",
        metavar="NAME",
        help="The frozen model that embeds images or text. Defaults to ResNet-50 for images, "
        "and to a bag of words for text.",
    )
    audit.add_argument(
        "--image_size", type=int, metavar="PIXELS", help="The side length of resized images."
    )
    audit.add_argument(
        "--concept_model",
        default=argparse.SUPPRESS,
        type=lambda name: None if name.lower() == "none" else name,
        metavar="NAME",
        help="The vision-language model that names image findings, or none. Defaults to SigLIP.",
    )
    audit.add_argument("--seed", type=int, default=0, help="The seed of the training.")
    audit.add_argument(
        "--split_seed", type=int, default=0, help="The seed of the validation and test splits."
    )

    predict = subparsers.choices["predict"]
    predict.epilog = "With --ckpt_path instead, it writes a run's predictions for its test split."
    predict.set_defaults(command=_run_predict)
    predict.add_argument("model", help=MODEL_HELP)
    predict.add_argument("data", help="A table, an array file, an image or a directory of images.")
    predict.add_argument("--out", metavar="FILE", help="A new CSV file. Defaults to stdout.")
    predict.add_argument(
        "--skip_input_check",
        action="store_true",
        help="Predict even if a column does not resemble the training data.",
    )

    export = subparsers.choices["export"]
    export.set_defaults(command=_run_export)
    export.add_argument("model", help=MODEL_HELP)
    export.add_argument("--out", required=True, metavar="DIR", help=OUT_HELP)
    return parser


def _parse_column_type(argument: str) -> tuple[str, str]:
    column, _, kind = argument.rpartition("=")  # A column name may contain "=".
    if not column or (kind := kind.strip().lower()) not in COLUMN_KINDS:
        expected = f"COLUMN=KIND, where KIND is one of {', '.join(COLUMN_KINDS)}"
        raise argparse.ArgumentTypeError(f"expected {expected}, got {argument!r}")
    return column, kind


def _run_audit(types: list[tuple[str, str]] | None, **options: Any) -> None:
    options["types"] = types and dict(types)
    with freeze_gc_after_imports():
        from feedlight.audit import audit
        from feedlight.audit.report.console import format_summary

    print(format_summary(audit(**options), options["out"]))


def _run_predict(model: str, data: str, out: str | None, skip_input_check: bool) -> None:
    _validate_output_absent(out)
    with freeze_gc_after_imports():
        from feedlight.preprocessing.standalone.checks import InputWarning
        from feedlight.trained import TrainedModel

    trained_model = TrainedModel(model)
    with warnings.catch_warnings(action="ignore", category=InputWarning):  # Also in `notes`.
        predictions = trained_model.predict(data, check_inputs=not skip_input_check).reset_index()
    if trained_model.notes:
        print(join_printable_lines(trained_model.notes), file=sys.stderr)
    if out is None:
        write_csv(predictions, sys.stdout)
        return
    with open_atomic(Path(out)) as file:
        write_csv(predictions, file)
        _validate_output_absent(out)  # Another process may have created it in the meantime.
    print(f"Wrote {len(predictions):,} predictions to {out}")


def _validate_output_absent(out: str | None) -> None:
    require(not (out and Path(out).exists()), f"--out {out} exists, and nothing is overwritten.")


def _run_export(model: str, out: str) -> None:
    with freeze_gc_after_imports():
        from feedlight.export import export
        from feedlight.trained import TrainedModel

    export(TrainedModel(model), out)
    print(f"Exported the model to {out}. Its README.md shows how to run it.")
