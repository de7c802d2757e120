"""Worker processes, one per GPU or core, forked from a server that has imported the libraries."""

import importlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from feedlight.errors import FeedlightError


class WorkerPool:
    """Process pool in which a worker that dies fails only its current job and is replaced.

    Args:
        worker_count: The number of processes. Defaults to the number of GPUs, else of cores.
    """

    def __init__(self, worker_count: int | None = None) -> None:
        has_forkserver = "forkserver" in multiprocessing.get_all_start_methods()
        self.context = multiprocessing.get_context("forkserver" if has_forkserver else "spawn")
        self.context.set_forkserver_preload(["feedlight.compare.preload"])
        with ProcessPoolExecutor(1, self.context) as executor:
            gpu_count = executor.submit(_call_worker_function, "count_gpus").result()
        visible_ids = os.environ.get("CUDA_VISIBLE_DEVICES")
        self.gpu_ids = visible_ids.split(",")[:gpu_count] if visible_ids else range(gpu_count)
        has_affinity = hasattr(os, "sched_getaffinity")
        core_count = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
        self.worker_count = worker_count or gpu_count or core_count
        self.thread_count = max(1, core_count // self.worker_count)
        # One executor per worker, because a dead process breaks its entire executor.
        self.executors: dict[int, ProcessPoolExecutor] = {}
        self.running: dict[Future[Any], tuple[int, int]] = {}
        self.pids: dict[int, int] = {}

    def close(self) -> None:
        """Kill the busy workers and shut down the idle ones."""
        busy_pids = {self.pids[worker_index] for worker_index, _ in self.running.values()}
        for process in multiprocessing.active_children():
            if process.pid in busy_pids:
                process.kill()  # Checkpoints are atomic, so the next comparison can resume.
        for executor in self.executors.values():
            executor.shutdown()

    def run_jobs(self, function: str, jobs: Sequence[Sequence[Any]]) -> Iterator[tuple[int, Any]]:
        """Call a function once per job.

        Args:
            function: The name of a function in `feedlight.compare.worker`.
            jobs: The positional arguments of each call.

        Yields:
            Each job's index with its result or `FeedlightError`, in order of completion.
        """
        pending_jobs = list(enumerate(jobs))[::-1]
        idle_workers = list(range(min(self.worker_count, len(jobs))))[::-1]
        while pending_jobs or self.running:
            while pending_jobs and idle_workers:
                worker_index, (job_index, args) = idle_workers.pop(), pending_jobs.pop()
                executor = self._get_executor(worker_index)
                future = executor.submit(_call_worker_function, function, *args)
                self.running[future] = worker_index, job_index
            for future in wait(self.running, return_when=FIRST_COMPLETED).done:
                worker_index, job_index = self.running.pop(future)
                idle_workers.append(worker_index)
                try:
                    result = future.result()
                except FeedlightError as error:
                    result = error
                except BrokenProcessPool:
                    self.executors.pop(worker_index).shutdown()
                    result = FeedlightError("The process died. If out of memory, lower --workers.")
                yield job_index, result

    def _get_executor(self, index: int) -> ProcessPoolExecutor:
        if index not in self.executors:
            environ = dict(os.environ)  # The fork server's variables date from its start.
            if self.gpu_ids:
                environ["CUDA_VISIBLE_DEVICES"] = str(self.gpu_ids[index % len(self.gpu_ids)])
            init_args = environ, self.thread_count
            executor = ProcessPoolExecutor(1, self.context, _initialize_worker, init_args)
            self.executors[index], self.pids[index] = executor, executor.submit(os.getpid).result()
        return self.executors[index]


def _initialize_worker(environ: dict[str, str], thread_count: int) -> None:
    os.environ.clear()
    os.environ.update(environ)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent process handles interrupts.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    importlib.import_module("torch").set_num_threads(thread_count)
    importlib.import_module("threadpoolctl").threadpool_limits(thread_count)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call_worker_function(name: str, *args: Any) -> Any:
    """Look up the function by name, so that the parent process does not import torch."""
    return getattr(importlib.import_module("feedlight.compare.worker"), name)(*args)
