"""Resolution of command-line arguments: bundled configs, run directories and stored configs."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from feedlight.configs import find_config
from feedlight.errors import require
from feedlight.storage.class_allowlist import validate_class_paths
from feedlight.storage.run_directories import find_latest_checkpoint

CONFIG_FLAGS = ("-c", "--config")
CUSTOM_DATA_MODULES = [
    f"feedlight.datamodules.{name}" for name in ("Table", "Embeddings", "ImageFiles")
]


def resolve_arguments(args: list[str]) -> list[str]:
    """Resolve paths, and insert the config that is stored in `--ckpt_path`.

    Args:
        args: The subcommand and its options.

    Returns:
        The arguments for the parser. The stored config comes first, so the others override it.
    """
    args, paths = resolve_paths(args)
    if _has_ungrouped_partition(paths):  # It matches only the splits that it was made for.
        args = [*args, "--data.group_duplicates=false"]
    if paths.ckpt_path is None:
        return args
    include_trainer = args[0] == "fit" and paths.config is None
    config = _load_checkpoint_config(paths.ckpt_path, include_trainer)
    return [args[0], "--config", yaml.safe_dump(config), *args[1:]]


def resolve_paths(args: list[str]) -> tuple[list[str], argparse.Namespace]:
    """Resolve and validate the config and checkpoint paths, without importing torch.

    Args:
        args: The subcommand and its options.

    Returns:
        The resolved arguments, and a namespace with the optional `config`, `ckpt_path` and
        `partition`.

    Raises:
        FeedlightError: If a config file or checkpoint does not exist.
    """
    args = _resolve_config_paths(args)
    pre_parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--ckpt_path", "--partition"):
        pre_parser.add_argument(flag, type=lambda value: None if value == "null" else value)
    pre_parser.add_argument(*CONFIG_FLAGS)
    paths, _ = pre_parser.parse_known_args(args)
    if paths.ckpt_path is None:
        return args, paths
    path = Path(paths.ckpt_path)
    if path.is_dir() and args[0] == "fit":
        # With a config, the same command both starts a job and resumes it.
        latest = find_latest_checkpoint(path)
        require(latest or paths.config, f"Found no checkpoint in {path}. Start with --config.")
        paths.ckpt_path = latest and str(latest)
        return [*args, f"--ckpt_path={latest or 'null'}"], paths
    require(path.is_file(), f"Checkpoint file not found: {path}.")
    return args, paths


def _resolve_config_paths(args: list[str]) -> list[str]:
    resolved: list[str] = []
    for arg in args:
        if arg.startswith("--config="):
            resolved.append("--config")
            arg = arg.removeprefix("--config=")
        if resolved and resolved[-1] in CONFIG_FLAGS and arg.endswith(".yaml"):
            arg = str(find_config(arg))
        resolved.append(arg)
    return resolved


def _load_checkpoint_config(ckpt_path: str, include_trainer: bool) -> dict[str, Any]:
    from feedlight.storage.checkpoints import load_metadata  # imports torch

    config = load_metadata(ckpt_path).get("config", {})
    config.pop("ckpt_path", None)
    if config and not include_trainer:
        # Devices, directories and callbacks are specific to the machine that wrote the checkpoint.
        config["trainer"] = {"precision": config["trainer"].get("precision")}
        config.get("discovery", {}).pop("callbacks", None)
    validate_class_paths(config, ckpt_path)
    if _predates_group_duplicates(config):
        config["data"]["init_args"]["group_duplicates"] = False
    return config


def _has_ungrouped_partition(paths: argparse.Namespace) -> bool:
    """Return whether the partition is from a run whose config predates `group_duplicates`."""
    partition = paths.partition or _read_config(paths.config).get("partition")
    if not isinstance(partition, str):
        return False
    directory = Path(partition).parent
    is_run_directory = (directory / "results.json").is_file()
    return is_run_directory and _predates_group_duplicates(_read_config(directory / "config.yaml"))


def _predates_group_duplicates(config: dict[str, Any]) -> bool:
    """Match a stored config on user-supplied data whose splits ignored duplicates."""
    match config:
        case {"data": {"class_path": str(class_path), "init_args": dict(init_args)}}:
            return class_path in CUSTOM_DATA_MODULES and "group_duplicates" not in init_args
    return False


def _read_config(path: str | Path | None) -> dict[str, Any]:
    """Return `{}` for anything but a valid config file, since the parser reports those errors."""
    with suppress(OSError, ValueError, yaml.YAMLError):
        if path and isinstance(config := yaml.safe_load(Path(path).read_bytes()), dict):
            return config
    return {}
