"""Public classes and functions document their parameters and return values, and examples run."""

import doctest
import importlib
import inspect
import pkgutil

import docstring_parser
import pytest

import feedlight

# Importing it freezes the garbage collector.
NOT_IMPORTABLE = "feedlight.compare.preload"


def list_modules(package):
    for module in pkgutil.iter_modules(package.__path__[:1], f"{package.__name__}."):
        if module.name != NOT_IMPORTABLE:
            yield module.name
            if module.ispkg:
                yield from list_modules(importlib.import_module(module.name))


def iterate_public_objects(module):
    """Yield (object, function with its parameters). Overrides inherit their documentation."""
    for name, value in vars(module).items():
        if name.startswith("_") or getattr(value, "__module__", None) != module.__name__:
            continue
        if not inspect.isclass(value):
            if callable(value):
                yield value, value
            continue
        constructor = vars(value).get("__init__")
        is_handwritten = getattr(constructor, "__code__", None) and (
            constructor.__code__.co_filename == module.__file__
        )
        yield value, constructor if is_handwritten else None
        for method_name, member in vars(value).items():
            method = getattr(member, "__func__", member)
            is_override = any(hasattr(base, method_name) for base in value.__mro__[1:])
            if inspect.isfunction(method) and not method_name.startswith("_") and not is_override:
                yield method, method


def find_omissions(documented, function):
    if not documented.__doc__:
        return ["docstring"]
    if function is None:
        return []
    docstring = docstring_parser.parse(documented.__doc__, docstring_parser.DocstringStyle.GOOGLE)
    signature = inspect.signature(function)
    described = {parameter.arg_name.lstrip("*") for parameter in docstring.params}
    omissions = sorted(signature.parameters.keys() - described - {"self", "cls", "kwargs", "_"})
    returns_value = str(signature.return_annotation) not in (
        "None",
        "collections.abc.Iterator[None]",
    )
    has_return_text = docstring.returns or docstring.short_description.startswith("Return ")
    if returns_value and documented is function and not has_return_text:
        omissions.append("return value")
    return omissions


@pytest.mark.slow
@pytest.mark.parametrize("module_name", list(list_modules(feedlight)))
def test_public_objects_document_parameters_and_return_value(module_name):
    omissions = {
        documented.__qualname__: missing
        for documented, function in iterate_public_objects(importlib.import_module(module_name))
        if (missing := find_omissions(documented, function))
    }
    assert not omissions


@pytest.mark.parametrize(
    "module_name", ["feedlight.losses.functional", "feedlight.metrics", "feedlight.samplers"]
)
def test_losses_metrics_and_samplers_have_examples(module_name):
    objects = iterate_public_objects(importlib.import_module(module_name))
    top_level = [documented for documented, _ in objects if "." not in documented.__qualname__]
    assert len(top_level) > 3
    assert [value.__name__ for value in top_level if ">>>" not in value.__doc__] == []


@pytest.mark.slow
def test_docstring_examples_run():
    results = [doctest.testmod(importlib.import_module(name)) for name in list_modules(feedlight)]
    assert sum(result.attempted for result in results) > 50
    assert sum(result.failed for result in results) == 0
