"""Recover a model's constructor arguments from a checkpoint, without running untrusted code."""

from collections.abc import Collection
from typing import Any

import fsspec
import torch

from feedlight.errors import require
from feedlight.storage.checkpoints import get_metadata
from feedlight.storage.class_allowlist import validate_class_paths
from feedlight.storage.instantiation import instantiate_from_config


def load_model_arguments(
    source: Any, class_name: str, overridden: Collection[str], weights_only: bool | None
) -> dict[str, Any]:
    """Return the instantiated arguments of the model that a checkpoint contains.

    Args:
        source: A path, a URL or a binary file.
        class_name: The class that will be constructed. Another class gets only the network.
        overridden: The names of the arguments that the caller provides.
        weights_only: The argument of `torch.load`.

    Raises:
        FeedlightError: If an argument names untrusted code, or was not stored.
    """
    metadata = get_metadata(_load_without_tensors(source, weights_only), source)
    stored = metadata.get("model", {})
    configured, overrides = _get_model_config(metadata)
    arguments = configured.get("init_args", {}) | stored.get("init_args", {}) | overrides
    omitted = [name for name in stored.get("omitted", ()) if name not in arguments]
    if (stored or configured).get("class_path", "").rpartition(".")[2] != class_name:
        arguments = {name: value for name, value in arguments.items() if name == "network"}
    require(
        "network" not in omitted or "network" in overridden,
        f"{source} has the weights of the network, but no config that creates it. "
        "Pass `network=` to `load_from_checkpoint`.",
    )
    arguments = {name: value for name, value in arguments.items() if name not in overridden}
    # Only nested configs are instantiated. Any other value is passed on as data.
    configs = {
        name: value
        for name, value in arguments.items()
        if isinstance(value, dict) and "class_path" in value
    }
    validate_class_paths(configs, source)
    return arguments | {name: instantiate_from_config(value) for name, value in configs.items()}


def _load_without_tensors(source: Any, weights_only: bool | None) -> Any:
    if not hasattr(source, "read"):
        with fsspec.open(str(source), "rb") as file:
            return _load_without_tensors(file, weights_only)
    offset = source.tell()
    checkpoint = torch.load(source, "meta", weights_only=weights_only is not False)
    source.seek(offset)
    return checkpoint


def _get_model_config(metadata: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the model's section of the run's config, and the arguments that `--optimizer` set."""
    config = metadata.get("config", {})
    if metadata.get("stage") == "discovery":
        return config.get("discovery", {}).get("reference", {}), {}
    overrides = {}
    if optimizer := config.get("optimizer"):
        overrides = {"optimizer": optimizer, "schedule": config.get("lr_scheduler") or "constant"}
    return config.get("model", {}), overrides
