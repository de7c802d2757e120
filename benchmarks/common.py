"""Subprocess measurements and Markdown output for the benchmarks."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]


class ResourceUsage(NamedTuple):
    """The output, wall time and peak memory of a process.

    `heap_mib` excludes memory-mapped files, whose pages the kernel can evict.
    """

    output: str
    seconds: float
    resident_mib: int
    heap_mib: int


def time_python(*args: object) -> tuple[str, float]:
    """Run Python in a subprocess, and return its stdout and its wall time in seconds."""
    start = time.perf_counter()
    process = subprocess.run(
        [sys.executable, *map(str, args)], stdout=subprocess.PIPE, text=True, check=True
    )
    return process.stdout, time.perf_counter() - start


def measure_python(*args: object, expected_status: int = 0, cwd: Path = ROOT) -> ResourceUsage:
    """Run Python in a subprocess, and track the largest process of its group. Requires Linux."""
    peaks = dict.fromkeys(["VmHWM", "RssAnon"], 0)
    command = [sys.executable, *map(str, args)]
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=cwd, process_group=0)
        while process.poll() is None:
            for field, mebibytes in _read_memory_usage(process.pid):
                peaks[field] = max(peaks[field], mebibytes)
            time.sleep(0.03)
        seconds = time.perf_counter() - start
        log.seek(0)
        output = log.read()
    if process.returncode != expected_status:
        sys.exit(
            f"Expected exit status {expected_status} from `{' '.join(command)}`, "
            f"got {process.returncode}:\n{output}"
        )
    return ResourceUsage(output, seconds, *peaks.values())


def _read_memory_usage(process_group: int) -> Iterator[tuple[str, int]]:
    for pid in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208, faster than iterdir
        with suppress(OSError):
            if os.getpgid(int(pid)) == process_group:
                status = Path("/proc", pid, "status").read_text()
                for field, kibibytes in re.findall(r"(VmHWM|RssAnon):\s+(\d+)", status):
                    yield field, int(kibibytes) >> 10


def run_fit(config: Path, seed: int, *options: str) -> tuple[dict[str, Any], float]:
    """Run `train.py fit`, and return its results and the wall time of the process in seconds."""
    with tempfile.TemporaryDirectory() as directory:
        args = [f"--seed_everything={seed}", f"--trainer.default_root_dir={directory}", *options]
        _, seconds = time_python(ROOT / "train.py", "fit", "--config", config, *args)
        return json.loads(Path(directory, "version_0/results.json").read_text()), seconds


def print_header(*column_names: str) -> None:
    """Print the header of a Markdown table."""
    print_row(*column_names)
    print_row(*["---"] * len(column_names))


def print_row(*values: object) -> None:
    """Print one row of a Markdown table."""
    print(f"| {' | '.join(map(str, values))} |", flush=True)
