"""Two CPU ranks, launched by Lightning, give the same results as one process."""

import os
from unittest import mock

import pytest
import torch

from feedlight.errors import FeedlightError
from tests.support.helpers import (
    DISCOVERY_RULES,
    OBJECTIVES,
    ROOT,
    assert_same_weights,
    load_events,
    load_results,
    run_python,
)

pytestmark = [pytest.mark.xdist_group("two_ranks"), pytest.mark.slow]


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    roots = [tmp_path_factory.mktemp(name) for name in ("one", "two")]
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="1", FEEDLIGHT_TRUST="tests"):
        for devices, root in enumerate(roots, start=1):
            run_python(ROOT / "tests/support/two_ranks.py", root, devices)
    return roots


def get_run_directories(roots, name):
    assert [path.name for path in (roots[1] / name).iterdir()] == ["version_0"]
    return [root / name / "version_0" for root in roots]


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_ddp_gradient_matches_single_process(roots, objective):
    single, parallel = (
        torch.load(directory / "steps.pt") for directory in get_run_directories(roots, objective)
    )
    assert len(single) >= 20
    rank_lacked_environment = False
    for (expected, batch_environment_count), (gradient, rank_environment_count) in zip(
        single, parallel, strict=True
    ):
        torch.testing.assert_close(gradient, expected, rtol=0, atol=1e-9)
        rank_lacked_environment |= rank_environment_count < batch_environment_count
    assert rank_lacked_environment or objective == "Fish"  # Fish batches hold one environment.
    assert_same_weights(*get_run_directories(roots, objective), tolerance=1e-8)


@pytest.mark.parametrize("name", [*OBJECTIVES, "discovered"])
def test_ddp_evaluates_samples_once(roots, name):
    single, parallel = map(load_results, get_run_directories(roots, name))
    assert sum(group["size"] for group in parallel["test"]["groups"]) == 401
    assert sum(cell["size"] for cell in parallel["validation"]["cells"]) == 301
    for section in ("test", "validation", "selection", "erm"):
        assert parallel.get(section) == single.get(section)


@pytest.mark.parametrize("name", ["discovered", *DISCOVERY_RULES])
def test_ddp_partition_matches_single_process(roots, name):
    single, parallel = get_run_directories(roots, name)
    assert (parallel / "partition.csv").read_text() == (single / "partition.csv").read_text()
    assert_same_weights(single, parallel, tolerance=1e-9)


def test_ddp_shortcut_curves_match_single_process(roots):
    for tag in ("shortcut/loss_aligned", "shortcut/loss_conflicting"):
        logs = (
            load_events(directory, "training")
            for directory in get_run_directories(roots, "discovered")
        )
        single, parallel = ([point.value for point in log.Scalars(tag)] for log in logs)
        assert parallel == pytest.approx(single, abs=1e-5)


def test_ddp_predictions_keep_dataset_order(roots):
    single, parallel = (
        (directory / "predictions.csv").read_text()
        for directory in get_run_directories(roots, "predicted")
    )
    assert len(parallel.splitlines()) == 402
    assert parallel == single


def test_ddp_resumes_exactly(roots):
    assert_same_weights(
        get_run_directories(roots, "resumed")[1], get_run_directories(roots, "discovered")[1]
    )


def test_callback_finds_conflicting_rows_on_both_ranks(roots):
    (first, is_conflicting), (second, _) = (
        torch.load(roots[1] / f"external_{rank}.pt") for rank in (0, 1)
    )
    assert first.equal(second)
    assert (first == is_conflicting).float().mean() > 0.99


def test_ddp_spawn_is_rejected_before_writing_output(run, tmp_path):
    with pytest.raises(FeedlightError, match="Start method 'spawn' is not supported"):
        run.fit("--trainer.devices=2", "--trainer.strategy=ddp_spawn")
    assert not (tmp_path / "runs").exists()
