"""The stages of a comparison: validate all options, search, run, and report."""

import functools
import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from filelock import FileLock, Timeout
from tqdm import tqdm

from feedlight.compare import run_store
from feedlight.compare.config import Comparison, Options, read_comparison
from feedlight.compare.results import ResultRow, get_metric
from feedlight.compare.run_store import Outcome, build_directory_name, read_outcome
from feedlight.compare.worker_pool import WorkerPool
from feedlight.configs import find_config
from feedlight.errors import FeedlightError, require, validate_range
from feedlight.storage.atomic_write import write_text_atomic
from feedlight.utilities.progress import create_progress_bar

RESERVED_OPTIONS = ("seed_everything", "trainer.default_root_dir")
# Options that can disable other options.
SWITCH_OPTIONS = ("environments", "partition", "optimizer")


def compare(
    config: str | Path,
    output: str | Path | None = None,
    seeds: list[int] | None = None,
    workers: int | None = None,
) -> tuple[list[ResultRow], Path]:
    """Execute the unfinished runs of a comparison file, and write its tables and plots.

    Call it under `if __name__ == "__main__":`, because it starts processes.

    Args:
        config: The comparison file.
        output: The directory for runs and reports. Defaults to runs/NAME for NAME.yaml.
        seeds: Overrides the file's seeds.
        workers: The number of concurrent runs. Defaults to the number of GPUs, else of cores.

    Returns:
        One row per setting and method, and the output directory.

    Raises:
        FeedlightError: If an option is invalid or the output directory is locked. A failed run
            does not raise: its error is in the row's `outcomes`.
    """
    validate_range("workers", workers, gt=0)
    path = find_config(str(config))
    comparison = read_comparison(path, seeds)
    output_directory = Path(output or Path("runs", path.stem)).expanduser()
    with closing(WorkerPool(workers)) as pool:
        runner = _Runner(comparison, output_directory, pool)
        trials = runner.resolve_trials(path.parent)
        from feedlight.compare.report import plots, tables  # Slow to import.

        with _lock_directory(output_directory):
            runner.run_trials(trials)
            tables.write_tables(comparison, runner.rows, output_directory)
            plots.write_plots(comparison, runner.rows, output_directory)
    return runner.rows, output_directory


def _lock_directory(directory: Path) -> AbstractContextManager[Any]:
    """Exclude other comparisons, which would treat running jobs as interrupted ones."""
    try:
        return FileLock(directory / ".lock", blocking=False).acquire()
    except Timeout:
        message = f"Another comparison is writing to {directory}. Wait for it, or change --output."
        raise FeedlightError(message) from None
    except OSError as error:
        raise FeedlightError(f"Cannot write to {directory}: {error.strerror}.") from error


@dataclass
class _Trial:
    """One grid point of a row, with its complete config and its directory names."""

    row: ResultRow
    options: Options
    config: dict[str, Any]
    name: str
    discovery_name: str | None = None


class _Runner:
    """Executes the runs of a comparison and collects their outcomes in `rows`."""

    def __init__(self, comparison: Comparison, output_directory: Path, pool: WorkerPool) -> None:
        self.comparison = comparison
        self.output_directory = output_directory
        self.pool = pool
        self.rows = [
            ResultRow(setting, method, comparison.get_published(setting, method))
            for setting, method in itertools.product(comparison.settings, comparison.methods)
        ]
        self.compute_digest = functools.cache(run_store.compute_content_digest)

    def resolve_trials(self, config_directory: Path) -> list[_Trial]:
        """Return all trials. An invalid option raises here, before any run starts."""
        comparison, points, jobs = self.comparison, [], []
        for row in self.rows:
            method_options = comparison.methods[row.method].model_extra or {}
            for options in comparison.sample_trials(row.method):
                layers = comparison.base, comparison.settings[row.setting], method_options, options
                # An option that a method disables is allowed in the shared layers only.
                switches = [key for layer in layers for key in layer if key in SWITCH_OPTIONS]
                args = [arg for layer in layers for arg in _build_args(layer, config_directory)]
                points.append((row, options))
                jobs.append((["fit", *args], [*switches, *method_options, *options]))
        results = self._run_jobs("checking", "resolve_config", jobs)
        trials = {index: self._create_trial(result, *points[index]) for index, result in results}
        return [trials[index] for index in range(len(jobs))]

    def _create_trial(self, result: Any, row: ResultRow, options: Options) -> _Trial:
        source = f"Method {row.method!r}" + (f" in setting {row.setting!r}" if row.setting else "")
        if isinstance(result, FeedlightError):
            raise FeedlightError(f"{source}: {result}")
        config, discovery_options = result
        if self.comparison.search and config["selection"] == "last":
            raise FeedlightError(
                f"{source}: `search` needs a validation score, got selection=last."
            )
        paths = config["data"]["init_args"].get("path"), config["partition"]
        digests = [self.compute_digest(path) for path in paths if isinstance(path, str)]
        name = build_directory_name([row.setting, row.method], config, digests)
        if discovery_options is None:
            return _Trial(row, options, config, name)
        partitioner = config["discovery"]["partitioner"]["class_path"].rpartition(".")[2]
        discovery_name = build_directory_name([partitioner], discovery_options, digests)
        return _Trial(row, options, config, name, discovery_name)

    def run_trials(self, trials: list[_Trial]) -> None:
        """Select each row's trial by validation score, then run it on the reported seeds."""
        if self.comparison.search:
            trials = self._select_trials(trials)
        for trial, outcomes in self._run_stage("runs", trials, self.comparison.seeds):
            trial.row.selected_options, trial.row.outcomes = trial.options, outcomes

    def _select_trials(self, trials: list[_Trial]) -> list[_Trial]:
        """Return the best trial of each row. Trials with a failed run are excluded."""
        best: dict[tuple[str, str], tuple[float, _Trial]] = {}
        for trial, outcomes in self._run_stage("search", trials, self.comparison.search_seeds):
            scores: list[Any] = [get_metric(run.results, "selection.score") for run in outcomes]
            score = None if None in scores else fmean(scores)
            trial.row.trials.append((trial.options, score, outcomes))
            key = trial.row.setting, trial.row.method
            if score is not None and (key not in best or score > best[key][0]):
                best[key] = score, trial
        return [trial for _, trial in best.values()]

    def _run_stage(self, stage: str, trials: list[_Trial], seeds: list[int]) -> Iterator[Any]:
        """Run discovery and training, then yield each trial with its outcome on each seed."""
        # Runs on the same data are adjacent, so that a worker builds the data once.
        runs = list(itertools.product(trials, seeds))
        runs.sort(key=lambda run: (json.dumps(run[0].config["data"]), run[1]))
        jobs = {}
        for trial, seed in runs:
            if trial.discovery_name:
                directory = self._get_directory("discovery", trial.discovery_name, seed)
                jobs[directory] = trial.config, [f"--seed_everything={seed}"]
        self._run_unfinished("discovery", jobs)
        jobs = {}
        for trial, seed in runs:
            flags = [f"--seed_everything={seed}"]
            if stage == "search":
                flags.append("--trainer.limit_test_batches=0")
            if discovery := self._read_discovery(trial, seed):
                if discovery.results is None:
                    continue
                flags.append(f"--partition={discovery.directory / 'partition.csv'}")
            jobs[self._get_directory(stage, trial.name, seed)] = trial.config, flags
        self._run_unfinished(stage, jobs)
        for trial in trials:
            yield trial, [self._read_merged_outcome(stage, trial, seed) for seed in seeds]

    def _get_directory(self, stage: str, name: str, seed: int) -> Path:
        return self.output_directory / stage / name / f"seed_{seed}"

    def _read_discovery(self, trial: _Trial, seed: int) -> Outcome | None:
        if trial.discovery_name is None:
            return None
        return read_outcome(self._get_directory("discovery", trial.discovery_name, seed), seed)

    def _read_merged_outcome(self, stage: str, trial: _Trial, seed: int) -> Outcome:
        """Return the outcome of training merged with that of discovery, or the failed discovery."""
        outcome = read_outcome(self._get_directory(stage, trial.name, seed), seed)
        if discovery := self._read_discovery(trial, seed):
            if discovery.results is None:
                return discovery
            outcome.discovery_directory = discovery.directory
            outcome.warnings = discovery.warnings + outcome.warnings
            if outcome.results:
                outcome.results["seconds"] |= discovery.results["seconds"]
        return outcome

    def _run_unfinished(self, stage: str, jobs: dict[Path, Any]) -> None:
        """Execute the jobs whose seed directory has no results, and store their errors."""
        directories = [path for path in jobs if read_outcome(path, seed=0).results is None]
        calls = [(*jobs[path], path, stage == "discovery") for path in directories]
        for index, error in self._run_jobs(stage, "execute_run", calls):
            if error:
                write_text_atomic(directories[index] / run_store.ERROR_FILE, f"{error}\n")
                tqdm.write(f"Failed: {directories[index]}: {str(error).splitlines()[0]}")

    def _run_jobs(self, label: str, function: str, jobs: Sequence[Sequence[Any]]) -> Any:
        """Wrap `WorkerPool.run_jobs` in a progress bar."""
        results, counter = self.pool.run_jobs(function, jobs), "{bar:20}| {n}/{total}"
        return create_progress_bar(
            label, counter, iterable=results, total=len(jobs), disable=not jobs
        )


def _build_args(options: Options, config_directory: Path) -> list[str]:
    """Convert `options` to command-line arguments. `config` is first, so the rest override it."""
    args = []
    for key, value in sorted(options.items(), key=lambda item: item[0] != "config"):
        require(key not in RESERVED_OPTIONS, f"`{key}` is set by `compare`. Remove it.")
        if key == "config":
            path = config_directory / str(value)
            args += ["--config", str(path if path.is_file() else find_config(str(value)))]
        elif key in ("discovery", "trainer") and isinstance(value, dict):
            args += _build_args({f"{key}.{name}": value[name] for name in value}, config_directory)
        else:
            text = value if isinstance(value, str) else json.dumps(value, default=str)
            args.append(f"--{key}={text}")
    return args
