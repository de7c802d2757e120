"""Corrections to the callback arguments that jsonargparse serializes."""

import inspect
import pkgutil
from typing import Any

# jsonargparse writes this before `str(value)` if the value's annotation also allows a class.
UNSERIALIZABLE_PREFIX = "Unable to serialize instance "


def repair_callback_arguments(config: dict[str, Any]) -> None:
    """Modify a dumped config in place, so that a run can resume with the same callbacks.

    Args:
        config: The options of one subcommand, as built-in types.
    """
    for section in ("trainer", "discovery"):
        callbacks = config[section]["callbacks"] or []
        for callback in callbacks if isinstance(callbacks, list) else [callbacks]:
            _repair_arguments(callback["class_path"], callback.get("init_args", {}))


def _repair_arguments(class_path: str, init_args: dict[str, Any]) -> None:
    """Restore strings, and omit default functions, which a checkpoint's config may not name."""
    parameters = inspect.signature(pkgutil.resolve_name(class_path)).parameters
    for name, value in list(init_args.items()):
        if not isinstance(value, str):
            continue
        init_args[name] = value.removeprefix(UNSERIALIZABLE_PREFIX)
        default = getattr(parameters.get(name), "default", None)
        if inspect.isfunction(default) and value == f"{default.__module__}.{default.__qualname__}":
            del init_args[name]
