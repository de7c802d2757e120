"""The preprocessing code that an export contains."""

import ast

import pytest

from feedlight.export import PREPROCESSING_MODULES
from feedlight.preprocessing.bundling import bundle_source


@pytest.mark.parametrize("kind", PREPROCESSING_MODULES)
def test_bundle_source_is_self_contained_and_defines_each_name_once(kind):
    tree = ast.parse(bundle_source(PREPROCESSING_MODULES[kind]))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert not [node for node in imports if "feedlight" in ast.unparse(node)]
    names = [node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    names += [ast.unparse(node.targets[0]) for node in tree.body if isinstance(node, ast.Assign)]
    assert "prepare" in names and len(names) == len(set(names))
