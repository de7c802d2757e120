"""Validation of options that another option disables."""

import inspect
import pkgutil
from collections.abc import Collection

from jsonargparse import Namespace

from feedlight.errors import require
from feedlight.modules import Classifier


def validate_option_conflicts(
    options: Namespace, defaults: Namespace, explicit_options: Collection[str]
) -> None:
    """Reject options that would have no effect.

    An option from a config file may be disabled by a flag. It is then reset to its default, so
    that the run's saved config passes this check too.

    Args:
        options: The parsed options of `fit`. Modified in place.
        defaults: Their default values.
        explicit_options: The names of the options that were passed as flags.

    Raises:
        FeedlightError: If any other disabled option differs from its default.
    """
    explicit_names = {name.replace(".init_args", "") for name in explicit_options}

    def is_explicit(prefix: str) -> bool:
        return any(f"{name}.".startswith(f"{prefix}.") for name in explicit_names)

    disabled = {}  # option -> (the option that disables it, its default)
    if options.partition is not None:
        disabled = {key: ("partition", defaults[key]) for key in ("discovery", "environments")}
    elif options.environments != "discover":
        disabled = {"discovery": ("environments", defaults.discovery)}
    model_optimizer = options.get("model.init_args.optimizer")
    if options.optimizer or isinstance(model_optimizer, Namespace):
        parameters = inspect.signature(pkgutil.resolve_name(options.model.class_path)).parameters
        cause = "optimizer" if options.optimizer else "model.init_args.optimizer"
        for name in ("lr", "weight_decay", *(["schedule", "optimizer"] * bool(options.optimizer))):
            default = parameters.get(name, inspect.signature(Classifier).parameters[name]).default
            disabled[f"model.init_args.{name}"] = (cause, default)
    for key, (cause, default) in disabled.items():
        if options.get(key, default) != default:
            value = getattr(options[cause], "class_path", options[cause])
            name, cause = key.replace(".init_args", ""), cause.replace(".init_args", "")
            require(
                is_explicit(cause) and not is_explicit(name),
                f"{name} would be ignored, because {cause} is {value}. Remove one of them.",
            )
            options[key] = default
