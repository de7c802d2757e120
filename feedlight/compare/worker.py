"""Functions that run in worker processes: resolve a config, discover environments, or train."""

import gc
import io
import json
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, ClassVar

import torch

from feedlight.cli import FeedlightCLI
from feedlight.compare.run_store import ERROR_FILE, WARNINGS_FILE, add_warning
from feedlight.data.environments import reset_environments
from feedlight.datamodules import EnvironmentDataModule
from feedlight.errors import FeedlightError, get_error_message, require
from feedlight.storage.run_directories import find_latest_checkpoint
from feedlight.training.run import SHARED_OPTIONS
from feedlight.utilities.warning_filters import suppress_lightning_warnings


def count_gpus() -> int:
    """Return the number of visible CUDA devices."""
    return torch.cuda.device_count()


def resolve_config(args: Sequence[str], explicit_options: Collection[str]) -> tuple[Any, Any]:
    """Validate a `fit` command line without training.

    Args:
        args: The command-line arguments.
        explicit_options: The options that are an error if they would have no effect.

    Returns:
        The complete config, and the options that determine discovery (`None` without discovery).
    """
    with _capture_output():
        config = _ValidationCLI(args, explicit_options).dump_config()
    trainer = config["trainer"]
    require(
        trainer["devices"] in ("auto", 1) and trainer["strategy"] == "auto",
        f"Expected one device per run, got `trainer.devices`={trainer['devices']} and "
        f"`trainer.strategy`={trainer['strategy']}. Remove these options.",
    )
    trainer["devices"] = 1
    if config["environments"] != "discover" or config["partition"] is not None:
        return config, None
    data = {**config["data"], "init_args": {**config["data"]["init_args"], "batch_size": None}}
    return config, [data, config["discovery"], [trainer[name] for name in SHARED_OPTIONS]]


def execute_run(config: Any, flags: Sequence[str], directory: Path, discovery_only: bool) -> None:
    """Execute one run. An interrupted attempt is resumed, and a failed one is restarted.

    Args:
        config: The complete `fit` config.
        flags: Command-line arguments that override `config`.
        directory: The seed directory.
        discovery_only: Whether to stop after discovery.
    """
    checkpoint = None if (directory / ERROR_FILE).exists() else find_latest_checkpoint(directory)
    if checkpoint is None:
        (directory / WARNINGS_FILE).unlink(missing_ok=True)
    (directory / ERROR_FILE).unlink(missing_ok=True)
    paths = [f"--trainer.default_root_dir={directory}", f"--ckpt_path={checkpoint or 'null'}"]
    cli_class = _DiscoveryCLI if discovery_only else _TrainingCLI
    with _capture_output(lambda message, *_: add_warning(directory, message)):
        cli_class(["fit", "--config", json.dumps(config), *flags, *paths])


@contextmanager
def _capture_output(show_warning: Callable[..., None] = lambda *_: None) -> Iterator[None]:
    """Keep output away from the progress bar, and convert any failure to `FeedlightError`."""
    stderr = io.StringIO()
    with redirect_stdout(io.StringIO()), redirect_stderr(stderr), suppress_lightning_warnings():
        warnings.showwarning = show_warning  # Restored by `suppress_lightning_warnings`.
        try:
            yield
        except SystemExit:  # The parser prints its error and exits.
            message = stderr.getvalue().partition("error: ")[2].strip()
            raise FeedlightError(message or "The worker process was terminated.") from None
        except Exception as error:
            trace = f"{type(error).__name__}: {error}\n\n{traceback.format_exc()}"
            raise FeedlightError(get_error_message(error) or trace) from None


class _ValidationCLI(FeedlightCLI):
    """CLI that parses the options and instantiates the classes, but does not train."""

    def __init__(self, args: Sequence[str], explicit_options: Collection[str]) -> None:
        self._comparison_options = explicit_options
        super().__init__(args)

    def get_explicit_options(self) -> Collection[str]:
        return self._comparison_options

    def after_instantiate_classes(self) -> None:
        """Skip creating the run directory."""

    def fit(self, ckpt_path: str | None = None, **_: Any) -> None:
        require(ckpt_path is None, f"Expected no `ckpt_path` in a comparison, got {ckpt_path}.")


class _TrainingCLI(FeedlightCLI):
    """CLI that reuses the previous run's data module if its options and seed are the same."""

    datamodule_cache: ClassVar[dict[str, EnvironmentDataModule]] = {}

    def after_instantiate_classes(self) -> None:
        key = json.dumps([self.dump_config()["data"], self.datamodule.seed])
        if key in self.datamodule_cache:
            self.datamodule: EnvironmentDataModule = self.datamodule_cache[key]
            reset_environments(self.datamodule)
        self.datamodule_cache.clear()
        self.datamodule_cache[key] = self.datamodule
        gc.collect()  # Trainers have reference cycles, which would keep earlier data in memory.
        super().after_instantiate_classes()


class _DiscoveryCLI(_TrainingCLI):
    """CLI that stops after discovery."""

    def fit(self, ckpt_path: str | None = None, **_: Any) -> None:
        self.experiment.discover(self.create_discovery(), ckpt_path)
