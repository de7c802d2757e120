"""Options that would have no effect are rejected."""

from pathlib import Path

import pytest

from feedlight.errors import FeedlightError


@pytest.mark.parametrize(
    ("args", "ignored_option"),
    [
        (["--environments=given", "--discovery.reference.q=0.5"], "discovery"),
        (["--discovery.max_epochs", "9", "--environments=none"], "discovery"),
        (["--partition=partition.csv", "--discovery.partitioner=EIIL"], "discovery"),
        (["--partition=partition.csv", "--environments=given"], "environments"),
        (["--config", '{"environments": "random"}'], "discovery"),
        (["--optimizer=SGD", "--model.weight_decay=1"], "model.weight_decay"),
    ],
)
def test_fit_rejects_disabled_option(run, args, ignored_option):
    with pytest.raises(FeedlightError, match=f"^{ignored_option} would be ignored"):
        run.fit(*args)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "args",
    [
        ["--model=ERM", "--model.penalty_weight=3"],
        ["--discovery.partitioner=EIIL", "--discovery.partitioner.tolerance=0.1"],
        ["--data=SquareMNIST", "--data.tint=0.5"],
    ],
)
def test_fit_rejects_option_of_another_class(run, capsys, args):
    with pytest.raises(SystemExit):
        run.fit(*args)
    assert args[1].partition("=")[0].rpartition(".")[2] in capsys.readouterr().err
