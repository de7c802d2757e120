"""Two nodes on the loopback interface, with separate working directories."""

import json
import os
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path
from string import Template

import pytest
from lightning.pytorch import Callback

from tests.support.helpers import (
    BASE_CONFIG,
    ROOT,
    assert_same_weights,
    extract_code_blocks,
    load_results,
)
from tests.support.processes import CommandProcess

# This group's forkserver is already running.
pytestmark = [pytest.mark.xdist_group("compare"), pytest.mark.slow]

TWO_NODES = ["--trainer.num_nodes=2", "--trainer.devices=1", "--trainer.strategy=ddp"]


class SignalCallback(Callback):
    """Sends a signal to one rank in the second epoch, if $SIGNAL is set."""

    def on_train_batch_end(self, trainer, *_):
        rank, signal_number = map(int, os.environ.get("SIGNAL", "-1 0").split())
        if trainer.current_epoch == 1 and trainer.global_rank == rank:
            os.kill(os.getpid(), signal_number)


def find_launch_script(launcher):
    blocks = extract_code_blocks("docs/devices.md", "sh")
    return next(block for block in blocks if f"{launcher} " in block)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def run_slurm_job(*options, use_base_config=True, **variables):
    """Run two tasks with the variables that `srun` sets. Return their statuses and outputs."""
    job = {"SLURM_NTASKS": 2, "SLURM_NTASKS_PER_NODE": 1, "SLURM_NNODES": 2, "SLURM_LOCALID": 0}
    job |= {"SLURM_JOB_ID": 1, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": find_free_port()}
    base_options = ["-c", json.dumps(BASE_CONFIG), *TWO_NODES] if use_base_config else []
    start_task = partial(CommandProcess, "fit", *base_options, *options, **job | variables)
    tasks = []
    for rank in (0, 1):
        Path(f"node_{rank}").mkdir(exist_ok=True)
        tasks.append(
            start_task(working_directory=f"node_{rank}", SLURM_PROCID=rank, SLURM_NODEID=rank)
        )
    return [task.wait() for task in tasks]


def test_torchrun_matches_single_process_and_writes_on_first_node_only(run):
    options = ["--trainer.precision=64-true", "--trainer.accelerator=cpu", "--trainer.max_epochs=2"]
    options += ["--model.augmentation=null", "--baseline=false"]
    line = find_launch_script("torchrun").replace("train.py", str(ROOT / "train.py"))
    variables, nodes = os.environ | {"PET_MASTER_PORT": str(find_free_port())}, []
    for rank in "01":
        Path(directory := f"node_{rank}").mkdir()
        args = Template(line).substitute(RANK_OF_NODE=rank, FIRST_NODE="127.0.0.1").split()
        command = [sys.executable, "-m", "torch.distributed.run", *args[1:], *options]
        nodes.append(subprocess.Popen(command, cwd=directory, env=variables))
    assert [node.wait(200) for node in nodes] == [0, 0]
    single = run("fit", "--config=configs/quickstart.yaml", *options).run.output_directory
    parallel = Path("node_0/runs/version_0")
    assert (parallel / "partition.csv").read_text() == (single / "partition.csv").read_text()
    assert load_results(parallel)["test"] == load_results(single)["test"]
    assert not list(Path("node_1").iterdir())


def test_slurm_script_starts_and_resumes(tmp_path):
    script = Template(find_launch_script("srun"))
    line = script.safe_substitute(RUNS=tmp_path).replace("\\\n", "").partition("srun ")[2]
    for is_resumed in (False, True):
        options = [*line.split()[3:], "--trainer.max_epochs=1", "--baseline=false"]
        tasks = run_slurm_job(
            *options, "--trainer.devices=1", "--trainer.accelerator=cpu", use_base_config=False
        )
        assert [status for status, _ in tasks] == [0, 0]
        assert ("Resumed from" in tasks[0][1]) == is_resumed


def test_rank_failure_stops_all_ranks_and_job_resumes(tmp_path):
    assert [status for status, _ in run_slurm_job()] == [0, 0]
    for rank, signal_number in [(1, signal.SIGKILL), (0, signal.SIGTERM)]:
        (run_root := tmp_path / f"job_{rank}").mkdir()
        options = [f"--trainer.default_root_dir={run_root}", f"--ckpt_path={run_root}"]
        options.append("--trainer.callbacks=[tests.integration.test_nodes.SignalCallback]")
        assert all(
            status for status, _ in run_slurm_job(*options, SIGNAL=f"{rank} {signal_number}")
        )
        assert not list(run_root.rglob("results.json"))
        assert [status for status, _ in run_slurm_job(*options)] == [0, 0]
        assert_same_weights(run_root / "version_1", "node_0/runs/version_0")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--data.test_size=1", "The test split has 1 samples"),
        ("--data.batch_size=1", "A batch has 1 samples"),
    ],
)
def test_all_ranks_reject_fewer_samples_than_ranks(option, message):
    for status, output in run_slurm_job(option):
        assert status == 1
        assert f"error: {message}, expected at least 2 (one per device)" in output
