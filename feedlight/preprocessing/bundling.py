"""Package the preprocessing of a model for use outside feedlight."""

import ast
import importlib
import inspect
import secrets
from types import ModuleType
from typing import Any

from feedlight.preprocessing import standalone
from feedlight.preprocessing.standalone.columns import hash_text


def hash_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Return an input schema in which salted hashes replace all strings from table cells.

    Args:
        schema: The input schema. It is not modified.
    """
    if schema["kind"] != "table":
        return schema
    salt, columns = secrets.token_hex(16), [dict(column) for column in schema["columns"]]
    for column in columns:
        for key in column.keys() & {"values", "missing"}:
            column[key] = [hash_text(text, salt) for text in column[key]]
        if aliases := column.get("aliases"):
            column["aliases"] = {hash_text(text, salt): index for text, index in aliases.items()}
        if "unit" in column:
            column["unit"] = hash_text(column["unit"], salt)
    return schema | {"salt": salt, "columns": columns}


def bundle_source(module: ModuleType) -> str:
    """Return the source of a standalone module, with the sibling modules that it imports inlined.

    Args:
        module: A module of `feedlight.preprocessing.standalone`.
    """
    sources: dict[str, str] = {}
    _collect_sources(module, sources)
    return "\n\n".join([f'"""{module.__doc__}"""\n', *sources.values()])


def _collect_sources(module: ModuleType, sources: dict[str, str]) -> None:
    """Add a module's source to `sources`, after that of its dependencies."""
    source = inspect.getsource(module)
    lines = source.splitlines(keepends=True)
    for node in reversed(ast.parse(source).body):
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith(standalone.__name__):
            del lines[node.lineno - 1 : node.end_lineno]
            if node.module not in sources:
                _collect_sources(importlib.import_module(str(node.module)), sources)
    sources[module.__name__] = "".join(lines)
