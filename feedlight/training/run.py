"""A run's output directory, and the Trainer of each stage."""

import copy
import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import yaml
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.loggers import Logger, TensorBoardLogger
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.plugins.environments import ClusterEnvironment, LightningEnvironment

from feedlight import __version__
from feedlight.callbacks import checkpoints
from feedlight.callbacks.progress import StageProgressBar
from feedlight.callbacks.sigterm import SigtermHandler
from feedlight.evaluation.loggers import StageLogger
from feedlight.modules.callback_support import NetworkBuilder
from feedlight.seeding import get_run_seed
from feedlight.storage.atomic_write import write_text_atomic
from feedlight.storage.formats import RESULTS_FORMAT_VERSION
from feedlight.storage.run_directories import create_run_directory, parse_local_directory

ROOT_OPTION = "--trainer.default_root_dir"
TRAINER_DEFAULTS = {
    "default_root_dir": "runs",
    "max_epochs": 10,
    "log_every_n_steps": 10,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
}
# The Trainer options that apply to every stage. All others apply to the training stage.
SHARED_OPTIONS = (
    "accelerator",
    "benchmark",
    "detect_anomaly",
    "deterministic",
    "devices",
    "enable_model_summary",
    "fast_dev_run",
    "inference_mode",
    "num_nodes",
    "plugins",
    "precision",
    "strategy",
    "sync_batchnorm",
)

# Disables the features that a run enables by default and `Trainer(barebones=True)` forbids.
BAREBONES_OPTIONS = {
    "logger": False,
    "log_every_n_steps": 0,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
}


def copy_shared_options(options: dict[str, Any]) -> dict[str, Any]:
    """Copy the Trainer options that apply to every stage.

    Args:
        options: Arguments of `Trainer`.

    Returns:
        Deep copies of the `SHARED_OPTIONS`, because Trainers cannot share a strategy or a plugin.
        A single-process run also gets a plugin that makes it ignore a cluster's job variables.
    """
    shared = copy.deepcopy({name: options[name] for name in SHARED_OPTIONS if name in options})
    plugins = shared.get("plugins") or []
    plugins = plugins if isinstance(plugins, list) else [plugins]
    has_environment = any(isinstance(plugin, ClusterEnvironment) for plugin in plugins)
    if _is_single_process(shared) and not has_environment:
        shared["plugins"] = [*plugins, LightningEnvironment()]
    return shared


def _is_single_process(options: dict[str, Any]) -> bool:
    if options.get("num_nodes", 1) != 1 or options.get("strategy", "auto") != "auto":
        return False
    devices = options.get("devices", "auto")
    if devices == "auto":
        accelerator = options.get("accelerator", "auto")
        return accelerator == "cpu" or (accelerator == "auto" and torch.cuda.device_count() <= 1)
    return len(devices) == 1 if isinstance(devices, list) else str(devices) == "1"


class Run:
    """An output directory, and a factory of the Trainers that write to it.

    Args:
        options: Arguments of `Trainer`.
        config: The config that is stored with the results and checkpoints.
        is_global_zero: Whether this is rank 0, the only rank that writes files.
        output_directory: An existing directory to write to. By default, a new `version_N` is
            created in `default_root_dir`, and `config.yaml` is written to it.
        name: The label of the training stage's progress bar.
        is_resumable: Whether to save a checkpoint after each epoch.

    Attributes:
        seconds: The duration of each completed stage.
        user_callbacks: The callbacks in `options`.
        training_options: The other `options` that are not `None`.
    """

    def __init__(
        self,
        options: dict[str, Any],
        config: dict[str, Any],
        is_global_zero: bool = True,
        output_directory: Path | None = None,
        name: str = "training",
        is_resumable: bool = True,
    ) -> None:
        if options.get("barebones"):
            options = options | BAREBONES_OPTIONS
        if not torch.cuda.device_count():
            # Lightning sets it, which makes torch search for the GPU driver in each optimizer step.
            os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)
        self.options = options
        self.config = config
        self.name = name
        self.is_resumable = is_resumable
        self.is_global_zero = is_global_zero
        self.seconds: dict[str, float] = {}
        self.saves_checkpoints = options.get("enable_checkpointing") is not False
        self.training_options = {key: value for key, value in options.items() if value is not None}
        callbacks = self.training_options.pop("callbacks", [])
        self.user_callbacks = callbacks if isinstance(callbacks, list) else [callbacks]
        root = parse_local_directory(options.get("default_root_dir") or ".", ROOT_OPTION)
        self.output_directory = output_directory or root
        if is_global_zero and not output_directory:
            self.output_directory = create_run_directory(root)
            self.save_config(config)

    def save_config(self, config: dict[str, Any]) -> None:
        """Replace the run's config, and write it to `config.yaml`.

        Args:
            config: The new config. The file omits `ckpt_path`, so that it repeats the entire run.
        """
        self.config = config
        text = yaml.safe_dump(config | {"ckpt_path": None})
        write_text_atomic(self.output_directory / "config.yaml", text)

    def create_trainer(
        self,
        stage: str,
        callbacks: Sequence[Callback] = (),
        monitor: str = "",
        resume_file: str | None = None,
        **options: Any,
    ) -> Trainer:
        """Create the Trainer of one stage.

        Args:
            stage: The name of the stage, its progress bar and its TensorBoard directory.
            callbacks: The callbacks that are specific to the stage.
            monitor: The logged metric that the progress bar shows.
            resume_file: The name of the checkpoint file that is overwritten after each epoch.
            **options: Arguments of `Trainer`, other than the `SHARED_OPTIONS`.

        Returns:
            A Trainer that writes to the output directory.
        """
        callbacks = [
            NetworkBuilder(),  # also for a module that overrides `configure_callbacks`
            *callbacks,
            checkpoints.RunMetadataCallback(self.config, stage),
            SigtermHandler(),
        ]
        if resume_file and self.saves_checkpoints and self.is_resumable:
            callbacks.append(
                checkpoints.ResumeCheckpoint(self.output_directory / "checkpoints" / resume_file)
            )
        shows_progress = self.options.get("enable_progress_bar") is not False
        if shows_progress and not any(isinstance(callback, ProgressBar) for callback in callbacks):
            callbacks.append(StageProgressBar(self.name if stage == "training" else stage, monitor))
        if options.get("logger") in (None, True):
            options["logger"] = self.options.get("logger") is not False and TensorBoardLogger(
                self.output_directory,
                name="tensorboard",
                version=stage,
                default_hp_metric=False,
                flush_secs=5,
            )
            if user_loggers := self._get_user_loggers():
                forwarders = (StageLogger(logger, stage) for logger in user_loggers)
                options["logger"] = [options["logger"], *forwarders]
        options |= copy_shared_options(self.options) | {
            "callbacks": callbacks,
            "default_root_dir": self.output_directory,
            "enable_progress_bar": shows_progress,
            # If this is true without a checkpoint callback, Lightning adds a ModelCheckpoint.
            "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        }
        trainer = Trainer(**options)
        if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:  # not a user's plugin
            trainer.strategy.checkpoint_io = checkpoints.AtomicCheckpointIO()
        return trainer

    def _get_user_loggers(self) -> list[Logger]:
        option = self.options.get("logger")
        loggers = option if isinstance(option, Iterable) else [option]
        return [logger for logger in loggers if isinstance(logger, Logger)]

    @contextmanager
    def measure_stage(self, stage: str) -> Iterator[None]:
        """Record the duration of a `with` block.

        Args:
            stage: Its key in `seconds`.
        """
        start = time.perf_counter()
        yield
        self.seconds[stage] = time.perf_counter() - start

    def save_results(self, **sections: Any) -> dict[str, Any]:
        """Write `results.json`, which marks the run as complete.

        Args:
            **sections: Top-level entries, in addition to the versions, seed, durations and config.

        Returns:
            The contents of the file, on every rank.
        """
        results = {
            "format_version": RESULTS_FORMAT_VERSION,
            "feedlight_version": __version__,
            "seed": get_run_seed(),
            **sections,
            "seconds": self.seconds,
            "config": self.config,
        }
        if self.is_global_zero:
            text = json.dumps(results, indent=2) + "\n"
            write_text_atomic(self.output_directory / "results.json", text)
        return results
