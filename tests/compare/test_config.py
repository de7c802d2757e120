"""The comparison file."""

from pathlib import Path

import pytest

from feedlight.compare import compare
from feedlight.compare.config import read_comparison
from feedlight.errors import FeedlightError
from tests.compare.helpers import write_comparison
from tests.support.helpers import ROOT

SHIPPED_FILES = sorted((ROOT / "configs/compare").glob("*.yaml"))
# Each list repeats the previous one ten times.
ALIAS_EXPANSION = "- &a0 [0]\n" + "".join(
    f"- &a{level + 1} [{', '.join([f'*a{level}'] * 10)}]\n" for level in range(9)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"methods": {"A": {"search": {"model.lr": [1]}}}}, "requires `search.seeds`"),
        ({"methods": ["ERM"]}, r"`methods` to be a mapping of `name: value` pairs, got \['ERM'\]"),
        ({"methods": {"A": 3}}, "`methods.A` to be a mapping of `name: value` pairs, got 3"),
        ({"methods": {}}, "`methods` to be non-empty, got {}"),
        ({"method": {}}, "Unknown key `method`. Expected one of: title, seeds"),
        ({"seeds": 3}, "`seeds` to be a list.*, got 3"),
        ({"seeds": [True]}, "`seeds.0` to be a valid integer, got True"),
        ({"seeds": [1, -1]}, "`seeds.1` to be greater than or equal to 0, got -1"),
        ({"seeds": [1, 1]}, r"distinct values across `seeds`.*got \[1, 1\]"),
        (
            {"seeds": list(range(1000)), "settings": dict.fromkeys(range(101))},
            "at most 100,000 runs, got 101,000",
        ),
        ({"search": {"seeds": [2]}}, r"distinct.*`search.seeds`, got \[1, 2\] and \[2\]"),
        ({"search": {"trials": 2}}, "Missing required key `search.seeds`"),
        ({"search": {"trial": 2}}, "`search.trial`. Expected one of: seeds, trials, grid"),
        (
            {"search": {"seeds": [0], "trials": 3}},
            "Expected 3 to .* points for method 'ERM', got 1",
        ),
        ({"search": {"seeds": [0], "grid": {"model.lr": []}}}, "model.lr` to be non-empty"),
        ({"published": {"IRM": [1]}}, "Unknown key `published.IRM`. Expected one of: ERM"),
        ({"published": {"ERM": [1, 2, 3]}}, "one value per metric in `published.ERM`"),
    ],
)
def test_compare_rejects_invalid_file_before_any_run(content, message):
    with pytest.raises(FeedlightError, match=message):
        compare(write_comparison(**content))
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("methods:\n  A: {}\n  A: {}", "line 3: duplicate key 'A'"),
        ("methods: [", "study.yaml"),
        ("base: &loop {again: *loop}", "nested deeper"),
        ("base: " + "[" * 2000 + "]" * 2000, "nested deeper"),
        (ALIAS_EXPANSION, "more than 1,000,000 values"),
        ("", "the file to be a mapping"),
    ],
    ids=["duplicate", "syntax", "cycle", "depth", "size", "empty"],
)
def test_read_comparison_rejects_invalid_yaml(text, message):
    Path("study.yaml").write_text(text)
    with pytest.raises(FeedlightError, match=message):
        read_comparison(Path("study.yaml"))


@pytest.mark.parametrize("path", SHIPPED_FILES, ids=lambda path: path.name)
def test_shipped_files_are_valid_and_have_three_seeds(path):
    assert len(read_comparison(path).seeds) >= 3


def test_sample_trials_varies_first_option_fastest():
    search = {"seeds": [0], "grid": {"b": [1, 2], "c": [3], "a": [4, 5]}}
    trials = read_comparison(Path(write_comparison(search=search))).sample_trials("ERM")
    assert [list(trial.items()) for trial in trials] == [
        [("b", b), ("c", 3), ("a", a)] for a in (4, 5) for b in (1, 2)
    ]
