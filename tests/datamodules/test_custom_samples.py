"""Which rows are samples, and their classes and environments."""

import numpy as np
import pandas as pd
import pytest

from feedlight.data.environments import assign_given_environments
from feedlight.datamodules import Embeddings, Table
from feedlight.errors import FeedlightError
from feedlight.readers.labeled_table import build_labeled_table


def create_table(labels, row_count=240):
    rng = np.random.default_rng(0)
    numbers = rng.normal(5, 1, (row_count, 2)).round(2)
    table = pd.DataFrame(numbers, columns=["a", "b"]).assign(
        site=rng.choice(["north", "south"], row_count), label=np.resize(labels, row_count)
    )
    return table.astype("string")


def build_samples(table, **options):
    return build_labeled_table(table, None, None, None, 0, **options)


@pytest.mark.parametrize(
    "labels",
    [
        ["A", "a", "B", "b"],
        ["AA", "Aa", "aa"],
        ["AaBb", "aaBb", "aabb"],
        ["CO", "Co", "Fe"],
        ["Polish", "polish"],
        ["ASIA", "EU", "NA"],
        ["ASIA", "NA"],
        ["Cl", "K", "Na"],
        ["!", ",", "?"],
        ["effect", "null"],
        ["average", "good", "poor"],
        ["partial", "total"],
    ],
    ids=" ".join,
)
def test_labeled_table_keeps_distinct_classes(labels):
    samples = build_samples(create_table(labels))
    assert samples.classes == labels
    assert [labels[index] for index in samples.labels] == np.resize(labels, 240).tolist()


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["cat", "cat", "Cat", "dog", "dog", "DOG "], ["cat", "dog"]),
        (["Y", "Y", "y", "N", "N", "n"], ["N", "Y"]),
        (["F", "M"] * 119 + ["m", "F"], ["F", "M"]),
        (["<=50K", "<=50K", "<=50K.", ">50K"], ["<=50K", ">50K"]),
        (["1", "1.0", "2"], ["1", "2"]),
    ],
)
def test_labeled_table_reports_merged_spellings(labels, expected):
    samples = build_samples(create_table(labels))
    assert samples.classes == expected
    assert samples.notes[0].startswith("Merged spellings in label: ")


@pytest.mark.parametrize(
    "labels",
    [
        ["0", "1", "NA"],
        ["NO", "YES", "NA"],
        ["B", "M", "NA"],
        ["cat", "dog", "NA"],
        ["a", "b", "?"],
    ],
    ids=" ".join,
)
def test_labeled_table_names_missing_label_marker(labels):
    samples = build_samples(create_table(labels))
    assert samples.classes == labels[:2]
    assert samples.notes[0] == "Dropped 80 rows without a label."
    assert repr(labels[2]) in samples.notes[1]


def test_labeled_table_keeps_every_directory_name():
    table = create_table(["nan", "null", "rose"])
    table.loc[239, "label"] = "total"
    samples = build_samples(table, has_directory_labels=True)
    assert samples.classes == ["nan", "null", "rose", "total"]


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize(
    "footer",
    [
        {"label": "Grand Total:"},
        {"label": "Gesamt", "a": "1", "b": "2", "site": "all"},
        {"label": "合計", "a": "1"},
        {"label": "Samtals", "a": "sum", "b": "sum"},
        {"label": "", "site": "TOTAL", "a": "sum"},
        {"label": "120", "a": "sum", "b": "sum"},
        {"label": "0.5", "site": "Average", "a": "5"},
        {"label": "1", "site": "Total", "a": "sum", "b": "sum"},
        {"label": "Source: the registry"},
    ],
    ids=lambda footer: ascii(footer["label"]),
)
def test_labeled_table_leaves_out_summary_row(footer, is_first):
    table = create_table(["0", "1"])
    sums = {name: f"{table[name].astype(float).sum():,.1f}" for name in "ab"}
    row = pd.DataFrame([{k: sums[k] if v == "sum" else v for k, v in footer.items()}])
    combined = pd.concat([row, table] if is_first else [table, row], ignore_index=True)
    samples = build_samples(combined.astype("string"))
    assert (samples.classes, len(samples.table)) == (["0", "1"], 240)
    assert samples.notes[0].startswith("Left out 1 totals")


def test_labeled_table_leaves_out_subtotals_but_keeps_rare_classes():
    table = create_table(["ill", "well"])
    table.loc[[100, 200], ["label", "site"]] = [["ill Total", ""], ["well Total", ""]]
    table.loc[[50, 239], "label"] = ["total loss", "rare"]
    table.loc[238, "site"] = "Total"
    samples = build_samples(table)
    assert (samples.classes, len(samples.table)) == (["ill", "rare", "total loss", "well"], 238)


@pytest.mark.parametrize(
    "generate",
    [
        lambda rng: rng.normal(20, 3, 2000).round(1),
        lambda rng: [f"{value:.1f}".replace(".", ",") for value in rng.uniform(0, 5, 2000)],
        lambda rng: rng.normal(50, 12, 2000).astype(int),
    ],
)
def test_labeled_table_rejects_continuous_label(generate):
    with pytest.raises(FeedlightError, match="'label', got a continuous label"):
        build_samples(create_table(generate(np.random.default_rng(0)), 2000))


@pytest.mark.parametrize(
    "labels",
    [
        np.arange(200),
        np.repeat(np.arange(100), 1 + 300 // np.arange(1, 101)),
        np.random.default_rng(0).permutation(np.arange(1000, 9000))[:60],
        np.random.default_rng(0).uniform(100, 900, 40).round(2),
        np.arange(1, 11) / 2,
    ],
)
def test_labeled_table_accepts_many_numeric_classes(labels):
    assert len(build_samples(create_table(labels, 2000)).classes) == len(set(labels))


def test_labeled_table_rejects_list_label():
    with pytest.raises(FeedlightError, match="one value per row in 'label'"):
        build_samples(create_table(["ill"]).assign(label=[[0, 1], [1]] * 120))


def test_labeled_table_leaves_out_repeated_label_column():
    table = create_table(["ill", "well"])
    roles = build_samples(table.assign(**{"Label.1": table.label, "label.2": table.a})).roles
    assert roles == {"label": "the label", "Label.1": "left out: a copy of label"}


def test_table_does_not_interpret_dropped_columns():
    create_table(["ill", "well"]).rename(columns={"label": "class"}).assign(
        split=["yes", "no"] * 120, y=1
    ).to_csv("data.csv", index=False)
    roles = Table("data.csv", drop=["Split", "y"]).get_column_roles()
    assert roles["split"] == roles["y"] == "left out: dropped"


@pytest.mark.parametrize("kind", ["table", "embeddings"])
def test_environment_column_defines_given_environments(kind):
    table = create_table(["ill", "well"]).assign(split="train")
    table.loc[200:, ["site", "split"]] = ["east", "test"]
    table.to_csv("data.csv", index=False)
    columns = {name: table[name].to_numpy(str) for name in ("site", "label", "split")}
    np.savez("data.npz", x=table[["a", "b"]].to_numpy(float), **columns)
    data_class, path = (Table, "data.csv") if kind == "table" else (Embeddings, "data.npz")
    data = data_class(path, environment="Site")
    assign_given_environments(data)
    assert data.get_column_roles()["site"] == "the environment"
    for name, split in data.partitioned_splits.items():
        expected = data.samples.get_split_rows(name).site.map({"north": 0, "south": 1})
        assert split.partition.environments.tolist() == expected.tolist()
    with pytest.raises(FeedlightError, match="`environment` must not be the label"):
        data_class(path, environment="label").setup()
