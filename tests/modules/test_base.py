"""The contract of `Classifier`, checked for every objective."""

import pytest

from feedlight.errors import FeedlightError
from tests.support.helpers import (
    MULTI_ENVIRONMENT_OBJECTIVES,
    OBJECTIVES,
    assert_same_weights,
)


@pytest.mark.parametrize("objective", MULTI_ENVIRONMENT_OBJECTIVES)
class TestInvariantObjectives:
    @pytest.mark.slow
    def test_objective_removes_shortcut(self, run, objective):
        options = ["--data.size=3000", "--trainer.max_epochs=5"]
        options.append(f"--baseline={objective == 'VREx'}")  # One ERM run suffices.
        results = run.fit("--model", objective, *options).results
        # Without the shortcut, the maximum accuracy is 81 %.
        assert objective != "VREx" or results["erm"]["accuracy"] < 0.55
        assert results["test"]["accuracy"] > 0.72

    @pytest.mark.slow
    @pytest.mark.parametrize("environment_count", [2, 5])
    def test_objective_accepts_any_environment_count(self, run, objective, environment_count):
        options = ["--environments=given", f"--data.environments={environment_count}"]
        results = run.fit("--model", objective, *options).results
        assert len(results["partition"]["sizes"]) == environment_count
        assert results["true_labels_used"]["training"] == ["environment"]

    @pytest.mark.slow
    def test_objective_rejects_single_environment(self, run, objective):
        with pytest.raises(FeedlightError, match=f"at least 2 environments for {objective}, got 1"):
            run.fit("--model", objective, "--environments=none")


@pytest.mark.slow
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_training_is_independent_of_true_attribute_and_test_split(run, objective):
    expected = run.fit("--model", objective).run.output_directory
    attribute = ["shuffled", "hidden"][OBJECTIVES.index(objective) % 2]
    options = [f"--data.attribute={attribute}", "--data.test_seed=1"]
    actual = run.fit("--model", objective, *options).run.output_directory
    assert_same_weights(expected, actual)
    assert (expected / "partition.csv").read_text() == (actual / "partition.csv").read_text()


def test_training_raises_on_divergence(run):
    with pytest.raises(FeedlightError, match="diverged"):
        run.fit("--optimizer=SGD", "--optimizer.lr=1e20", "--environments=given")
