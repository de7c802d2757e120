"""A run that is killed at any line resumes to the result of an uninterrupted run.

KILLS sets the number of kill points per test, and KILL_SEED selects them.
"""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from random import Random

import pytest
import yaml

from feedlight.compare import compare
from feedlight.storage.run_directories import list_run_directories
from tests.support.helpers import BASE_CONFIG, ROOT, assert_same_run, assert_same_weights
from tests.support.processes import CommandProcess, count_lines, send_signal_at_line

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("KILLS", 0))
SEED = int(os.environ.get("KILL_SEED", 0))
# Half of the kill points are in the code that writes files, which runs rarely.
WRITERS = ("/storage/atomic_write", "/callbacks/checkpoints", "/backbones/feature_cache")


def sample_kill_points(counts, point_count):
    """Return (line, execution count) pairs at which to send a signal."""
    rng = Random(SEED)
    pools = [[location for location in counts if location.startswith(WRITERS)], list(counts)]
    locations = (rng.choice(pools[index % 2]) for index in range(point_count))
    return [(location, rng.randint(1, counts[location])) for location in locations]


@pytest.mark.xdist_group("compare")  # This group's forkserver is already running.
@pytest.mark.parametrize("data", ["rows", "images"])
def test_killed_run_resumes_with_same_command(request, data):
    def build_arguments(name):
        Path(name).mkdir(exist_ok=True)
        args = ["fit", "-c", json.dumps(BASE_CONFIG), "--model=GroupDRO", "--baseline=true"]
        if data == "images":
            request.getfixturevalue("waterbirds")
            args = ["fit", "--data=Waterbirds", "--model=LogitAdjustment", "--data.batch_size=40"]
            args += [f"--data.backbone={request.getfixturevalue('backbone')}"]
            args += [f"--data.cache={name}", "-c", json.dumps({"trainer": BASE_CONFIG["trainer"]})]
        return [*args, f"--trainer.default_root_dir={name}", f"--ckpt_path={name}"]

    assert (
        CommandProcess(
            *build_arguments("uninterrupted"), prepare=partial(count_lines, "counts")
        ).wait()[0]
        == 0
    )
    counts = json.loads(Path("counts").read_text())
    for index, point in enumerate(sample_kill_points(counts, KILLS or 3)):
        signal_number = signal.SIGTERM if index % 3 == 2 else signal.SIGKILL
        args = build_arguments(f"killed_{index}")
        status, output = CommandProcess(
            *args, prepare=partial(send_signal_at_line, *point, signal_number)
        ).wait()
        assert status in (-signal_number, 128 + signal_number), (point, output)
        status, output = CommandProcess(*args).wait()
        assert status == 0, (point, output)
        resumed = list_run_directories(Path(f"killed_{index}"))[-1]
        assert_same_run(resumed, Path("uninterrupted/version_0"), may_have_trained=True)


@pytest.mark.skipif(not KILLS, reason="slow, and tests/compare tries two points")
def test_killed_comparison_resumes_with_same_command():
    methods = {"V-REx": {}, "DRO": {"model": "GroupDRO"}}
    Path("study.yaml").write_text(
        yaml.safe_dump({"seeds": [1, 2], "base": BASE_CONFIG, "methods": methods})
    )
    expected, expected_directory = compare("study.yaml", "uninterrupted", workers=2)
    file_count, rng = len(list(expected_directory.rglob("*"))), Random(SEED)
    for index in range(KILLS):
        directory, point = Path(f"killed_{index}"), rng.randrange(1, file_count - 5)
        args = [
            ROOT / "train.py",
            "compare",
            "-c",
            "study.yaml",
            "--output",
            directory,
            "--workers=2",
        ]
        with subprocess.Popen([sys.executable, *args], start_new_session=True) as process:
            while len(list(directory.rglob("*"))) < point and process.poll() is None:
                time.sleep(0.005)
            # All processes, as a scheduler kills them, or only the parent, as `kill` does.
            (os.killpg if index % 2 else os.kill)(process.pid, signal.SIGKILL)
        assert process.returncode == -signal.SIGKILL
        rows, _ = compare("study.yaml", directory, workers=2)
        assert (directory / "results.csv").read_text() == (
            expected_directory / "results.csv"
        ).read_text()
        for row, expected_row in zip(rows, expected, strict=True):
            for outcome, expected_outcome in zip(row.outcomes, expected_row.outcomes, strict=True):
                assert_same_weights(outcome.directory, expected_outcome.directory)
