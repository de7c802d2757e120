"""Instantiation of objects from the `class_path` and `init_args` of a config."""

import pkgutil
from functools import partial
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler


def instantiate_from_config(config: Any) -> Any:
    """Instantiate a class and, recursively, its arguments.

    Args:
        config: A dict with `class_path` and optional `init_args`. If it comes from a checkpoint,
            check it with `validate_class_paths` first.

    Returns:
        The instance, or `config` itself if it is not such a dict. An optimizer or a scheduler lacks
        its first argument, so a function of that argument is returned.
    """
    if not isinstance(config, dict) or "class_path" not in config:
        return config
    init_args = config.get("init_args", {})
    arguments = {name: instantiate_from_config(value) for name, value in init_args.items()}
    factory = pkgutil.resolve_name(config["class_path"])
    is_partial = isinstance(factory, type) and issubclass(factory, Optimizer | LRScheduler)
    return partial(factory, **arguments) if is_partial else factory(**arguments)
