"""Exact duplicates stay in one split."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from feedlight.commands.arguments import resolve_arguments
from feedlight.datamodules import Embeddings, Table
from feedlight.errors import FeedlightError
from feedlight.readers.duplicates import compute_row_keys
from feedlight.samplers import create_holdout_mask
from feedlight.seeding import generator


def create_table(sources, feature_count=3):
    """Return a table in which rows with the same source have the same inputs."""
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(max(sources) + 1, feature_count)).round(3)[sources]
    return pd.DataFrame(inputs).add_prefix("x").assign(label=rng.integers(2, size=len(sources)))


def load_table(table, **options):
    table.to_csv("data.csv", index=False)
    return Table("data.csv", **options)


def get_row_splits(data):
    splits = pd.Series("", range(len(data.samples.table)))
    for name, rows in data.samples.split_indices.items():
        splits[rows.numpy()] = name
    return splits


def assert_expected_sizes(splits, tolerance=0.05):
    expected = {"train": 0.68, "val": 0.12, "test": 0.2}
    assert splits.value_counts(normalize=True).to_dict() == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    "sources",
    [
        np.arange(400) % 100,
        np.arange(1000) % 32,
        np.arange(400).clip(120),
        np.random.default_rng(0).zipf(1.3, 1000) % 500,
    ],
)
def test_table_keeps_duplicates_in_one_split(sources):
    table = create_table(sources)
    data = load_table(table.assign(comment=np.sqrt(table.index)), drop=["comment"])
    splits = get_row_splits(data)
    assert splits.groupby(sources).nunique().max() == 1
    assert_expected_sizes(splits)
    assert f"{len(sources) - len(set(sources))} samples are exact duplicates" in " ".join(
        data.notes
    )


def test_table_combines_duplicates_with_ids():
    sources, patients = np.arange(400), np.arange(400) // 4
    sources[4::8] -= 1
    splits = get_row_splits(load_table(create_table(sources).assign(p=patients), id="p"))
    assert splits.groupby(patients // 2).nunique().max() == 1
    assert_expected_sizes(splits)


@pytest.mark.parametrize(("distinct_count", "id"), [(2, None), (8, None), (8, "p"), (101, "p")])
def test_table_splits_few_distinct_rows(distinct_count, id):
    sources, patients = np.arange(1000) % distinct_count, np.arange(1000) // 5
    table = create_table(sources)
    data = load_table(table.assign(p=patients) if id else table, id=id)
    splits = get_row_splits(data)
    assert_expected_sizes(splits, 0.01)
    assert set(sources[splits == "train"]) == set(sources)
    assert not id or splits.groupby(patients).nunique().max() == 1
    assert "too few distinct inputs" in " ".join(data.notes)


def test_table_counts_duplicates_across_given_splits():
    given = ["train"] * 60 + ["val"] * 20 + ["test"] * 20
    data = load_table(create_table(np.arange(100) % 93).assign(split=given))
    assert get_row_splits(data).tolist() == given
    assert "7 distinct inputs (14 samples) have duplicates" in " ".join(data.notes)


def test_table_without_duplicates_uses_plain_stratified_holdout():
    data = load_table(create_table(np.arange(200)), seed=3)
    expected = create_holdout_mask(data.samples.labels, 0.2, generator(3, "test"))
    assert (get_row_splits(data) == "test").tolist() == expected.tolist()


def test_embeddings_compares_all_features():
    sources = np.arange(200) % 50
    inputs = np.zeros((200, 64))
    inputs[:, 1], inputs[:, 2], inputs[::3, 0] = sources, np.nan, -0.0
    np.savez("data.npz", x=inputs, label=np.arange(200) % 3, name=np.arange(200))
    splits = get_row_splits(Embeddings("data.npz"))
    assert splits.groupby(sources).nunique().max() == 1
    assert_expected_sizes(splits)


def test_row_keys_ignore_spelling():
    table = pd.DataFrame({"x": ["1.5", "1.50", "1.5", ""], "site": ["a", "A ", "b", "a"]})
    table["vector"] = [np.arange(2000)] * 4
    assert pd.factorize(compute_row_keys(table))[0].tolist() == [0, 0, 1, 2]


def test_checkpoint_without_group_duplicates_names_the_option():
    table = create_table(np.arange(200) % 50)
    state = load_table(table, group_duplicates=False).state_dict()
    del state["group_duplicates"]
    with pytest.raises(FeedlightError, match="set `group_duplicates` to False"):
        load_table(table).load_state_dict(state)


@pytest.mark.parametrize("init_args", [{}, {"group_duplicates": True}])
def test_stored_config_without_group_duplicates_disables_it(init_args):
    data = {"class_path": "feedlight.datamodules.Table", "init_args": init_args}
    config = {"data": data, "trainer": {}, "partition": "partition.csv"}
    torch.save({"feedlight": {"format_version": 1, "config": config}}, "stored.ckpt")
    Path("config.yaml").write_text(yaml.safe_dump(config))
    Path("results.json").touch()
    for args in (["test", "--ckpt_path=stored.ckpt"], ["fit", "--config=config.yaml"]):
        is_disabled = bool(
            re.search("group_duplicates(: |=)false", " ".join(resolve_arguments(args)))
        )
        assert is_disabled == (not init_args)
