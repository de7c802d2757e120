"""The `feedlight` command in a subprocess."""

import pytest
import yaml

from tests.support.helpers import (
    BASE_CONFIG,
    ROOT,
    run_python,
)


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ("--help", "audit"),
        ("audit nothing --out out", "File or directory not found: nothing"),
        ("fit --config nothing.yaml", "Config file not found"),
        ("test --ckpt_path nothing", "Checkpoint file not found"),
    ],
)
def test_help_and_missing_paths_do_not_import_torch(args, expected):
    process = run_python("-X", "importtime", ROOT / "train.py", *args.split(), check=False)
    assert expected in process.stdout + process.stderr
    assert "torch" not in process.stderr


@pytest.mark.slow
def test_main_reports_invalid_value_without_traceback():
    args = ["fit", "--config", yaml.safe_dump(BASE_CONFIG), "--model.lr=-1"]
    process = run_python(ROOT / "train.py", *args, check=False)
    assert (process.returncode, process.stderr) == (1, "error: Expected `lr` > 0, got -1.0.\n")
