"""Time each operation in the CLI and as a Python call, on small and large generated inputs.

    python benchmarks/timings.py                    # about 35 minutes on an idle Linux machine
    python benchmarks/timings.py --only audit --sizes small --seed 7

CLI times cover the full process. Python times exclude imports.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

import generated
from common import ROOT, ResourceUsage, measure_python, print_header, print_row

from feedlight import modules

SIZES = {"small": (2_000, 200), "large": (200_000, 2_000)}  # (row count, image count)
FIT_COMMAND = "fit --data Embeddings --data.path arrays.npz --data.attribute attribute"
FIT_COMMAND += " --trainer.max_epochs 2 --trainer.devices 1"
BACKBONE = "resnet18.a1_in1k"
FINE_TUNE_COMMAND = "fit --data ImageFiles --data.path images --model ERM --environments none"
FINE_TUNE_COMMAND += (
    f" --model.network feedlight.backbones.Pretrained --model.network.name {BACKBONE}"
)
FINE_TUNE_COMMAND += " --model.network.image_size 64 --trainer.max_epochs 1 --trainer.devices 1"
SAVED_RUN = "first/version_0"
COMPARE_CONFIG = {
    "seeds": [1, 2],
    "base": {"data": "Embeddings", "data.path": "arrays.npz", "trainer.max_epochs": 2},
    "methods": {name: {"model": name} for name in ("VREx", "GroupDRO")},
}
SCRIPT_TEMPLATE = """
import time
from feedlight.audit import audit
from feedlight.cli import FeedlightCLI
from feedlight.compare import compare
from feedlight.export import export
from feedlight.trained import TrainedModel
{}
start = time.perf_counter()
{}
print("seconds", time.perf_counter() - start)
"""
CALLBACK_SETUP = """
import lightning, torch
from examples.own_project import Model, make_data
from feedlight.callbacks import FeedPartitionCallback
dataset, _ = make_data({row_count})
"""
CALLBACK_CALL = """
feed = FeedPartitionCallback(dataset)
loader = torch.utils.data.DataLoader(dataset, feed.batch_size, sampler=feed.sampler)
lightning.Trainer(devices=1, max_epochs=30, callbacks=[feed]).fit(Model(), loader)
"""


def list_operations() -> dict[str, tuple[str, str]]:
    """Return the command line and the equivalent Python call of each operation, by name.

    `predict` and `export` read the output of the `audit` operation that precedes them.
    """
    cli_commands = {
        "fit: FEED, V-REx": f"{FIT_COMMAND} --model VREx",
        **{
            f"fit: {name}, V-REx": f"{FIT_COMMAND} --model VREx --discovery.partitioner {name}"
            for name in ("EIIL", "ErrorSet", "XRM", "GEORGE")
        },
        **{
            f"fit: a saved partition, {name}": f"{FIT_COMMAND} --model {name} "
            f"--partition {SAVED_RUN}/partition.csv"
            for name in modules.__all__
            if name not in ("Classifier", "Reference", "Twins")
        },
        "fit: resume": f"fit --ckpt_path {SAVED_RUN}/checkpoints/discovery.ckpt",
        "fit: fine-tune": FINE_TUNE_COMMAND,
        **{
            f"{name} --ckpt_path": f"{name} --ckpt_path {SAVED_RUN}/checkpoints/best.ckpt"
            for name in ("validate", "test", "predict")
        },
    }
    operations = {
        name: (command, f"FeedlightCLI({shlex.split(command)})")
        for name, command in cli_commands.items()
    }
    operations["compare: four runs"] = (
        "compare -c study.yaml --output out",
        "compare('study.yaml', 'out')",
    )
    for data in ("table.csv", "text.csv", "arrays.npz", "images"):
        model = f"TrainedModel('{data}.audit')"
        operations |= {
            f"audit {data}": (f"audit {data} --out out", f"audit('{data}', 'out')"),
            f"predict {data}": (
                f"predict {data}.audit {data} --out out/all.csv",
                f"{model}.predict('{data}')",
            ),
            f"export {data}": (f"export {data}.audit --out out", f"export({model}, 'out')"),
        }
    return operations


def measure_cold_run(directory: Path, *args: object) -> ResourceUsage:
    """Delete the outputs and the feature cache of the previous run, then measure a process."""
    for name in ("out", "runs", "cache"):
        shutil.rmtree(directory / name, ignore_errors=True)
    return measure_python(*args, cwd=directory)


def prepare_inputs(directory: Path, row_count: int, image_count: int, seed: int) -> None:
    """Write the datasets, the `compare` config, and a run with a partition and checkpoints."""
    for write_dataset in (generated.write_arrays, generated.write_table, generated.write_text):
        write_dataset(directory, row_count, seed)
    generated.write_images(directory, image_count, seed)
    (directory / "study.yaml").write_text(json.dumps(COMPARE_CONFIG))
    args = shlex.split(f"{FIT_COMMAND} --model VREx --trainer.default_root_dir first")
    measure_cold_run(directory, ROOT / "train.py", *args)


def measure_call(directory: Path, call: str, setup: str = "") -> tuple[str, int]:
    """Return the formatted duration in seconds and the peak heap size in MiB of a Python call."""
    usage = measure_cold_run(directory, "-c", SCRIPT_TEMPLATE.format(setup, call))
    seconds = float(usage.output.rpartition("seconds")[2].split()[0])
    return f"{seconds:.1f}", usage.heap_mib


def time_operations(directory: Path, size: str, pattern: str) -> None:
    """Print a table row for each operation whose name matches `pattern`."""
    for name, (command, call) in list_operations().items():
        if not re.search(pattern, name):
            continue
        subcommand, _, data = name.partition(" ")
        audit_output = directory / f"{data}.audit"
        requires_audit = subcommand in ("predict", "export") and (directory / data).exists()
        if requires_audit and not audit_output.exists():
            measure_cold_run(directory, ROOT / "train.py", "audit", data, "--out", audit_output)
        call_columns = measure_call(directory, call)
        usage = measure_cold_run(directory, ROOT / "train.py", *shlex.split(command))
        print_row(name, size, f"{usage.seconds:.1f}", usage.heap_mib, *call_columns)
        if subcommand == "audit":
            (directory / "out").rename(audit_output)
    if re.search(pattern, name := "the callback in another project"):
        setup = CALLBACK_SETUP.format(row_count=SIZES[size][0])
        print_row(name, size, "", "", *measure_call(directory, CALLBACK_CALL, setup))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="A regular expression for operation names.")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--seed", type=int, default=101, help="The seed of the generated inputs.")
    args = parser.parse_args()
    print_header("Operation", "Input", "CLI (s)", "Heap (MiB)", "Python (s)", "Heap (MiB)")
    for command, status in {"--help": 0, "fit --help": 0, "fit --config typo.yaml": 1}.items():
        if re.search(args.only, command):
            usage = measure_python(ROOT / "train.py", *command.split(), expected_status=status)
            print_row(command, "", f"{usage.seconds:.1f}", usage.heap_mib, "", "")
    # Keep using the downloaded backbone weights when XDG_CACHE_HOME changes.
    os.environ.setdefault("HF_HOME", os.path.expandvars("$HOME/.cache/huggingface"))
    for size in args.sizes:
        with tempfile.TemporaryDirectory() as directory:
            os.environ.update(XDG_CACHE_HOME=f"{directory}/cache", PYTHONPATH=str(ROOT))
            prepare_inputs(Path(directory), *SIZES[size], args.seed)
            time_operations(Path(directory), size, args.only)


if __name__ == "__main__":
    main()
