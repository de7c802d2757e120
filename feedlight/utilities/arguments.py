"""Record an object's constructor arguments, and describe them as a config of built-in types."""

import inspect
from functools import partial
from typing import Any, Self


class RecordsArguments:
    """A mixin that records the arguments of the outermost constructor call.

    Repeating that call is valid for any subclass, whatever it passes on to its base classes.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        vars(instance)["_arguments"] = args, kwargs
        return instance


class _UndescribableError(Exception):
    pass


def describe_arguments(instance: RecordsArguments) -> tuple[dict[str, Any], list[str]]:
    """Return an object's `init_args`, and the names of those that no config can describe.

    Args:
        instance: The object.
    """
    args, kwargs = vars(instance)["_arguments"]
    names = list(inspect.signature(type(instance).__init__).parameters)[1:]
    described, omitted = {}, []
    for name, value in (dict(zip(names, args, strict=False)) | kwargs).items():
        try:
            described[name] = _describe_value(value)
        except _UndescribableError:
            omitted.append(name)
    return described, omitted


def get_class_path(cls: Any) -> str:
    """Return the import path of a class.

    Args:
        cls: The class.
    """
    return f"{cls.__module__}.{cls.__qualname__}"


def _describe_value(value: Any) -> Any:
    if type(value) in (bool, int, float, str, type(None)):
        return value
    if type(value) in (list, tuple):
        return type(value)(map(_describe_value, value))
    if isinstance(value, RecordsArguments):
        init_args, omitted = describe_arguments(value)
        if not omitted:
            return {"class_path": get_class_path(type(value)), "init_args": init_args}
    is_partial = isinstance(value, partial) and not value.args and inspect.isclass(value.func)
    if is_partial and get_class_path(value.func).startswith("torch.optim."):
        init_args = {name: _describe_value(item) for name, item in value.keywords.items()}
        return {"class_path": get_class_path(value.func), "init_args": init_args}
    raise _UndescribableError
