"""Helpers for the tests of `compare`."""

from pathlib import Path

import yaml

from tests.support.helpers import BASE_CONFIG

ERM_OPTIONS = {"model": "ERM", "environments": "none", "selection": "accuracy"}


def write_comparison(**content):
    content = {"seeds": [1, 2], "base": BASE_CONFIG, "methods": {"ERM": ERM_OPTIONS}} | content
    Path("study.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    return "study.yaml"


def get_result_mtimes(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("results.json")}
