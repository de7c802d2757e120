"""An allowlist that prevents the config in an untrusted checkpoint from running arbitrary code."""

import inspect
import os
import pkgutil
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from feedlight.errors import require

TRUST_VARIABLE = "FEEDLIGHT_TRUST"
ALLOWED_PACKAGES = (
    *(f"feedlight.{name}" for name in ("modules", "datamodules", "callbacks")),
    *(f"feedlight.{name}" for name in ("networks", "backbones", "augmentation")),
    *(f"lightning.pytorch.{name}" for name in ("callbacks", "loggers")),
    "torch.nn",
    "torch.optim",
    "torchvision.transforms",
)
# The parser keeps the values of these options as strings. It may interpret any other string as
# an import path, the path of a config file, or a nested config.
STRING_OPTIONS = {
    *("path", "root", "cache", "partition", "default_root_dir", "dirpath", "save_dir", "filename"),
    *("label", "attribute", "id", "environment", "drop", "target", "decimal", "monitor"),
    *("version", "name", "backbone", "reference_backbone", "schema"),
}
COLUMN_KINDS = ("number", "date", "category", "boolean", "text")
WORD_PATTERN = re.compile(r"[\w+-]*|[\d:.,]+")


def validate_class_paths(config: Any, source: str | Path, option: object = None) -> None:
    """Check recursively that a config refers only to allowed or trusted classes.

    A class is allowed if it is defined in `ALLOWED_PACKAGES`, and trusted if its package is in the
    comma-separated environment variable `FEEDLIGHT_TRUST`.

    Args:
        config: The config, or one of its values.
        source: The file that it was loaded from, for error messages.
        option: The key of `config` in its parent, if it is a nested value.

    Raises:
        FeedlightError: If parsing the config could import any other code.
    """
    if option == "types" and _is_column_type_mapping(config):
        return
    if isinstance(config, dict):
        is_trusted = _is_trusted(str(config.get("class_path")))
        for name, value in config.items():
            require(str(name).isidentifier(), f"{source} has an invalid option name: {name!r}.")
            if is_trusted and name == "init_args":  # A trusted class may take any string.
                value = {key: item for key, item in value.items() if not isinstance(item, str)}
            validate_class_paths(value, source, name)
    elif isinstance(config, list | tuple):
        for value in config:
            validate_class_paths(value, source, option)
    elif isinstance(config, str) and option not in STRING_OPTIONS:
        is_word = option != "class_path" and WORD_PATTERN.fullmatch(config)
        is_literal = is_word and not Path(config).is_file()
        require(
            is_literal or _is_trusted(config) or _is_allowed(config),
            f"{source} refers to untrusted code: `{option}` is {config!r}. If you trust it, set "
            f"{TRUST_VARIABLE} to the name of its top-level package or module.",
        )


def _is_column_type_mapping(config: Any) -> bool:
    """Match `Table`'s `types`, whose keys are arbitrary column names, but never a class config."""
    is_mapping = isinstance(config, dict) and "class_path" not in config
    return is_mapping and all(kind in COLUMN_KINDS for kind in config.values())


def _is_trusted(class_path: str) -> bool:
    return _is_in_packages(class_path, filter(None, os.environ.get(TRUST_VARIABLE, "").split(",")))


def _is_allowed(class_path: str) -> bool:
    if not _is_in_packages(class_path, ALLOWED_PACKAGES) or "._" in class_path:
        return False  # Checked before resolving the name, because an import runs code.
    try:
        value = pkgutil.resolve_name(class_path)
    except (ImportError, AttributeError, ValueError):
        return False
    # An allowed module also exposes the names that it has imported from other packages.
    return inspect.isclass(value) and _is_in_packages(value.__module__, ALLOWED_PACKAGES)


def _is_in_packages(name: str, packages: Iterable[str]) -> bool:
    is_import_path = all(map(str.isidentifier, name.split(".")))
    return is_import_path and any(f"{name}.".startswith(f"{package}.") for package in packages)
