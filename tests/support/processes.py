"""Run the command in a new process, forked from a server that has preloaded the imports."""

import json
import multiprocessing
import os
import signal
import sys
from collections import Counter
from pathlib import Path
from tempfile import mkdtemp

import feedlight
from feedlight.__main__ import main

PACKAGE = str(Path(feedlight.__file__).parent)


class CommandProcess:
    """Starts `feedlight ARGS`, after calling `prepare` in the new process."""

    def __init__(self, *args, prepare=None, working_directory=".", **variables):
        self.log = Path(mkdtemp(dir=".")).absolute() / "output"
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["feedlight.compare.preload", "feedlight.cli"])
        variables = os.environ | {name: str(value) for name, value in variables.items()}
        arguments = (list(map(str, args)), prepare, working_directory, variables, self.log)
        self.process = context.Process(target=_run_command, args=arguments)
        self.process.start()

    def wait(self):
        """Return the exit status and all output. A process that hangs fails the test."""
        self.process.join(120)
        if self.process.is_alive():
            self.process.kill()
            raise TimeoutError(self.log.read_text())
        return self.process.exitcode, self.log.read_text()


def _run_command(args, prepare, working_directory, variables, log):
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(working_directory)
    with log.open("w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    sys.argv = ["feedlight", *args]
    finish = prepare and prepare()
    main()
    if finish:
        finish()


def _trace_lines(on_line):
    def filter_line(code, line):
        if not code.co_filename.startswith(PACKAGE) or code.co_name == "<module>":
            return sys.monitoring.DISABLE
        return on_line(f"{code.co_filename.removeprefix(PACKAGE)}:{line}")

    tool, event = sys.monitoring.DEBUGGER_ID, sys.monitoring.events.LINE
    sys.monitoring.use_tool_id(tool, "tests")
    sys.monitoring.register_callback(tool, event, filter_line)
    sys.monitoring.set_events(tool, event)


def count_lines(path):
    """Count the executions of each line of feedlight. Return a function that saves them."""
    counts = Counter()
    _trace_lines(lambda location: counts.update([location]))
    return lambda: Path(path).write_text(json.dumps(dict(counts)))


def send_signal_at_line(location, hit_count, signal_number=signal.SIGKILL):
    """Send a signal to this process when it has reached `location` `hit_count` times."""
    hits = iter(range(1, sys.maxsize))

    def on_line(current_location):
        if current_location != location:
            return sys.monitoring.DISABLE
        return os.kill(os.getpid(), signal_number) if next(hits) == hit_count else None

    _trace_lines(on_line)
