"""Structural rules beyond the layers, which import-linter checks."""

import ast
import re

import pytest

from tests.support.helpers import ROOT

SOURCE_FILES = [
    path
    for package in ("feedlight", "callbacks", "datamodules")
    for path in (ROOT / package).rglob("*.py")
]


def list_imported_modules(path):
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    modules = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return modules | {
        "." * node.level + (node.module or "") for node in nodes if isinstance(node, ast.ImportFrom)
    }


@pytest.mark.parametrize("name", ["images.py"])
def test_standalone_preprocessing_does_not_import_feedlight(name):
    modules = list_imported_modules(ROOT / "feedlight/preprocessing/standalone" / name)
    assert "torch" in modules
    assert not [module for module in modules if module.startswith(("feedlight", "."))]


def test_private_attributes_of_other_objects_are_used_only_in_lightning_compat():
    # Public API that starts with an underscore: namedtuple methods and `os._exit`.
    pattern = re.compile(r"(?<!self)(?<!cls)(?<!super\(\))\._(?!_|replace\b|asdict\b|exit\b)[a-z]")
    matches = {path.name for path in SOURCE_FILES if pattern.search(path.read_text("utf-8"))}
    assert matches == {"lightning_compat.py"}
