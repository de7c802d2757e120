"""Reuse of `partition.csv`, including edited and reformatted copies."""

import json
from pathlib import Path

import pytest

from feedlight.data.environments import assign_given_environments
from feedlight.errors import FeedlightError
from feedlight.storage.partition_file import load_partition, save_partition
from tests.support.helpers import OBJECTIVES, SyntheticDataModule, assert_same_weights

PATH = Path("partition.csv")


@pytest.fixture
def saved_data():
    data = SyntheticDataModule(size=60)
    assign_given_environments(data)
    data.splits["train"].partition.scores[:] = 0.25
    save_partition(data, PATH)
    return data


def load_data(**options):
    data = SyntheticDataModule(size=60, **options)
    load_partition(data, PATH)
    return data


def transform_lines(transform):
    return lambda text: "\n".join(transform(text.splitlines())) + "\n"


@pytest.mark.slow
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_saved_partition_reproduces_weights_for_every_objective(run, objective):
    first = run.fit(f"--model={objective}", "--data.num_classes=3").run.output_directory
    second = run.fit(
        f"--model={objective}", "--data.num_classes=3", "--partition", first / "partition.csv"
    )
    assert "discovery" not in second.results["seconds"]
    assert second.results["true_labels_used"]["training"] == []
    assert_same_weights(first, second.run.output_directory)


def test_csv_without_metadata_reproduces_weights_for_two_classes(run):
    first = run.fit("--model=LogitAdjustment").run.output_directory
    PATH.write_text((first / "partition.csv").read_text())
    second = run.fit("--model=LogitAdjustment", "--partition", PATH)
    assert second.results["true_labels_used"]["training"] == ["unknown"]
    assert_same_weights(first, second.run.output_directory)


def test_load_partition_reports_edited_file(run):
    path = run.fit().run.output_directory / "partition.csv"
    header, first, *rest = path.read_text().splitlines()
    fields = first.split(",")
    fields[3] = str(1 - int(fields[3]))
    path.write_text("\n".join([header, ",".join(fields), *rest]))
    results = run.fit("--partition", path).results
    assert results["partition"]["source"] == "edited"
    assert results["true_labels_used"]["training"] == ["unknown"]


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda text: text.replace(",", ";").replace(".", ","), id="semicolons"),
        pytest.param(lambda text: text.replace(",", "\t"), id="tabs"),
        pytest.param(lambda text: "\ufeff" + text.replace("\n", "\r\n"), id="windows"),
        pytest.param(lambda text: text.replace("\n", "\r"), id="old Mac"),
        pytest.param(lambda text: text.replace("\n", "\n \n", 9), id="blank lines"),
        pytest.param(lambda text: '5" of title\n"Draft\n' + text, id="open quote in the title"),
        pytest.param(str.upper, id="upper case"),
        pytest.param(lambda text: "My environments\n\n" + text + ",,,,\n\n", id="title, blanks"),
        pytest.param(lambda text: text.replace(",", " , "), id="spaces"),
        pytest.param(transform_lines(lambda rows: [rows[0], *sorted(rows[1:])]), id="sorted"),
        pytest.param(
            transform_lines(lambda rows: [f"note,{row}" for row in rows]), id="extra column"
        ),
    ],
)
def test_load_partition_reads_reformatted_file(saved_data, transform):
    PATH.write_bytes(transform(PATH.read_text()).encode())
    data = load_data()
    assert data.provenance["source"] == "given"
    for name, split in data.partitioned_splits.items():
        assert split.partition.environments.equal(saved_data.splits[name].partition.environments)
    assert data.splits["train"].partition.scores.equal(saved_data.splits["train"].partition.scores)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (transform_lines(lambda rows: rows[:-1]), "no row for val sample 300"),
        (transform_lines(lambda rows: [*rows, rows[1]]), "already on line 2"),
        (transform_lines(lambda rows: [*rows, "999,train,0,0,"]), "no train sample 999"),
        (transform_lines(lambda rows: rows[1:]), "no header"),
        (
            lambda text: text.replace("\n0,train,", "\n0,test,"),
            "line 2: expected `split` .* got 'test'",
        ),
        (
            lambda text: text.replace("\n0,train,", "\nx,train,"),
            "line 2: expected `id` to be an integer",
        ),
        (lambda text: text.replace(",train,0,", ",train,1,"), "expected `label` 0, got 1"),
        (lambda text: text.replace("0.250000", "25"), r"expected `score` to be in \[0, 1\]"),
    ],
)
def test_load_partition_rejects_invalid_file(saved_data, transform, message):
    PATH.write_text(transform(PATH.read_text()))
    with pytest.raises(FeedlightError, match=message):
        load_data()


def test_load_partition_rejects_different_dataset(saved_data):
    with pytest.raises(FeedlightError, match="made for other data"):
        load_data(seed=1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"format_version": 99}, "format version 99"),
        ({"format_version": 1}, "is corrupt"),
        ([], "is corrupt"),
    ],
)
def test_load_partition_rejects_newer_or_corrupt_metadata(saved_data, content, message):
    PATH.with_suffix(".json").write_text(json.dumps(content))
    with pytest.raises(FeedlightError, match=message):
        load_data()


def test_load_partition_warns_about_single_class_environment(saved_data):
    train = saved_data.splits["train"]
    train.partition.assign(train.labels)
    save_partition(saved_data, PATH)
    with pytest.warns(UserWarning, match="e1 holds only class 0"):
        load_data()
