"""Files from earlier releases must remain readable. Never regenerate a directory in stored/."""

import pytest

from tests.support.helpers import ROOT, load_results

pytestmark = pytest.mark.parametrize(
    "stored_run", sorted((ROOT / "tests/stored").iterdir()), ids=lambda path: path.name
)


def assert_same_accuracy(results, stored_run, section="test"):
    # One prediction may differ on another processor.
    expected = load_results(stored_run)[section]["accuracy"]
    assert results[section]["accuracy"] == pytest.approx(expected, abs=0.004)


def test_stored_best_checkpoint_reproduces_accuracy(run, stored_run):
    for command, section in {"test": "test", "validate": "validation"}.items():
        results = run(command, "--ckpt_path", stored_run / "checkpoints/best.ckpt").results
        assert_same_accuracy(results, stored_run, section)


@pytest.mark.parametrize("name", ["discovery.ckpt", "last.ckpt"])
def test_stored_checkpoint_resumes(run, stored_run, name):
    results = run("fit", "--ckpt_path", stored_run / "checkpoints" / name).results
    assert results["partition"].items() >= load_results(stored_run)["partition"].items()
    assert_same_accuracy(results, stored_run)


def test_stored_config_and_partition_reproduce_accuracy(run, stored_run):
    args = ["-c", stored_run / "config.yaml", "--partition", stored_run / "partition.csv"]
    results = run("fit", *args).results
    assert results["partition"]["source"] == "discovered"
    assert_same_accuracy(results, stored_run)
