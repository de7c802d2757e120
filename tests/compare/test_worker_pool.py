"""Worker processes: failures, interruptions and imports."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from lightning.pytorch import Callback

from feedlight.compare import compare
from tests.compare.helpers import ERM_OPTIONS, get_result_mtimes, write_comparison
from tests.support.helpers import ROOT, assert_same_weights, read_csv_rows, run_python

pytestmark = [pytest.mark.xdist_group("compare"), pytest.mark.slow]


class SigkillCallback(Callback):
    def on_train_start(self, trainer, pl_module):
        os.kill(os.getpid(), signal.SIGKILL)


class BlockingCallback(Callback):
    """Writes its process ID to `blocked` and blocks in the third epoch, unless that file exists."""

    def on_train_batch_end(self, trainer, *_):
        if trainer.current_epoch == 2 and not Path("blocked").exists():
            Path("blocked").write_text(str(os.getpid()))
            time.sleep(200)


def test_compare_reports_failed_runs_and_keeps_others():
    methods = {
        "Killed": ERM_OPTIONS
        | {"trainer.callbacks": ["tests.compare.test_worker_pool.SigkillCallback"]},
        "Rejected": {"environments": "none"},
        "Collapsed": {"data.num_classes": 10, "discovery.partitioner.rule": "above_half"}
        | {"discovery.partitioner.balance_classes": False, "discovery.reference.lr": 1e-9},
        "ERM": ERM_OPTIONS,
    }
    process = run_python(
        ROOT / "train.py", "compare", "-c", write_comparison(methods=methods), check=False
    )
    assert process.returncode == 1
    assert "runs failed in 3 of 4 rows" in process.stderr
    assert [row["failed"] for row in read_csv_rows("runs/study/results.csv")] == [
        "2",
        "2",
        "2",
        "0",
    ]
    report = Path("runs/study/results.md").read_text()
    for cause in ("process died", "at least 2 environments for VREx, got 1", "e1 is empty"):
        assert cause in report


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL], ids=["SIGINT", "SIGKILL"])
def test_compare_resumes_after_interruption(run, interruption):
    path = write_comparison(
        seeds=[1],
        methods={
            "ERM": ERM_OPTIONS,
            "Blocked": {"trainer.callbacks": ["tests.compare.test_worker_pool.BlockingCallback"]},
        },
    )
    command = [sys.executable, ROOT / "train.py", "compare", "-c", path, "--workers=1"]

    def restore_sigint_handler():  # A shell's background jobs and their children ignore SIGINT.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    # The pipe closes only when the worker has exited too.
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, preexec_fn=restore_sigint_handler
    ) as process:
        while not Path("blocked").exists() and process.poll() is None:
            time.sleep(0.1)
        process.send_signal(interruption)
        process.communicate(timeout=60)
    mtimes = get_result_mtimes(Path("runs/study"))
    rows, directory = compare(path)
    assert len(mtimes) == 2
    assert mtimes.items() < get_result_mtimes(directory).items()
    resumed = rows[1].outcomes[0]
    assert resumed.results["checkpoint"].endswith("last.ckpt")
    assert_same_weights(resumed.directory, run.fit("--seed_everything=1").run.output_directory)


def test_parent_process_does_not_import_torch():
    path = write_comparison(seeds=[1], search={"seeds": [0], "grid": {"model.lr": [0.01]}})
    script = f"import sys; from feedlight.compare import compare; compare({path!r}); "
    script += "print('torch' in sys.modules)"
    assert run_python("-c", script).stdout.splitlines()[-1] == "False"
