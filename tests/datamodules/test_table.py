"""`Table` reads equivalent files identically, and its errors name the cause."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from feedlight.datamodules import Table
from feedlight.errors import FeedlightError
from tests.support.custom_data import make_patient_table


@pytest.fixture
def table():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(120) * 7 % 300, "D")
    return make_patient_table(120).assign(seen=days, cost=np.arange(120) % 50 * 123.5)


def load_table(table, name="data.csv", save=None, **options):
    save(table, name) if save else table.to_csv(name, index=False)
    data = Table(name, **options)
    data.setup()
    return data


def assert_same_inputs(data, other, names=("train", "val", "test")):
    assert data.samples.classes == other.samples.classes
    for name in names:
        first, second = (module.splits[name] for module in (data, other))
        torch.testing.assert_close(first[range(len(first))], second[range(len(second))])


def create_text_writer(transform):
    return lambda table, name: Path(name).write_bytes(transform(table.to_csv(index=False)).encode())


def create_csv_writer(**options):
    return lambda table, name: table.to_csv(name, index=False, **options)


WRITERS = {
    "semicolons.csv": create_csv_writer(sep=";", decimal=",", date_format="%d.%m.%Y"),
    "tabs.tsv": create_csv_writer(sep="\t", date_format="%m/%d/%Y", na_rep="N/A"),
    "months.csv": create_csv_writer(date_format="%d %b %Y", quoting=1),
    "windows.CSV": create_text_writer(lambda text: "\ufeff" + text.replace("\n", "\r\n")),
    "title.csv": create_text_writer(
        lambda text: "Patients, 2024\n\n" + text.replace("\n", ",\n,,\n")
    ),
    "case.csv": create_text_writer(
        lambda text: text.replace("label,split", " Label ,SPLIT").replace("train", "Train")
    ),
    "money.csv": lambda table, name: create_csv_writer()(
        table.assign(cost=table.cost.map("${:,.2f}".format)), name
    ),
    "table.parquet": lambda table, name: table.to_parquet(name),
    "table.xlsx": lambda table, name: table.to_excel(name, index=False, startrow=2, startcol=1),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WRITERS)
def test_table_reads_equivalent_formats_identically(table, name):
    assert_same_inputs(load_table(table, name, WRITERS[name]), load_table(table))


def test_table_reports_column_roles(table):
    table["note"] = [f"seen by doctor {n} of ward {n % 7}" for n in range(120)]
    table["uuid"] = [f"{n * 7919:x}-ab" for n in range(120)]
    table["cost"] = table.cost.astype(object).where(table.index != 5, "unknown")
    roles = load_table(table, attribute="site", drop=["TEST 1"]).get_column_roles()
    expected = {
        "patient_id": "left out: an id",
        "uuid": "left out: an id",
        "country": "left out: a constant",
        "test 0": "number",
        "test 1": "left out: dropped",
        "cost": "number ('unknown' taken as missing)",
        "seen": "date",
        "note": "text",
        "site": "category, and the attribute",
        "label": "the label",
    }
    assert roles.items() >= expected.items()


def test_table_applies_types_and_never_parses_dropped_column(table):
    table["ragged"] = [[1] * (n % 3) for n in range(120)]
    options = {"types": {"Patient_ID": "number", "cost": "category"}, "drop": ["ragged"]}
    roles = load_table(
        table, "data.parquet", WRITERS["table.parquet"], **options
    ).get_column_roles()
    assert (roles["patient_id"], roles["cost"]) == ("number", "category")
    for types, message in [({"cost": "float"}, "one of number"), ({"label": "text"}, "the label")]:
        with pytest.raises(FeedlightError, match=message):
            load_table(table, types=types)


def test_table_keeps_duplicates_with_distinct_ids_in_one_split(table):
    table = pd.concat([table[:40].drop(columns="split")] * 3, ignore_index=True)
    table = table.assign(patient_id=range(120), token=[f"{n * 7919:x}-ab" for n in range(120)])
    samples = load_table(table).samples
    assert sum(samples.get_split_rows(name).cost.nunique() for name in samples.split_indices) == 40


def test_table_fits_preprocessing_on_training_rows_only(table):
    changed, is_test = table.copy(), table.split == "test"
    changed.loc[is_test, ["test 1", "site", "country"]] = [1e9, "unseen", "SE"]
    data, other = load_table(table), load_table(changed)
    assert data.input_schema == other.input_schema
    assert_same_inputs(data, other, ["train", "val"])
    assert other.splits["test"][range(30)].inputs.isfinite().all()


@pytest.mark.parametrize("seed", range(4))
def test_holdout_split_keeps_ids_together_and_all_classes_in_training(table, seed):
    table = table.drop(columns="split").assign(patient_id=table.index // 3)
    table.loc[seed, "label"] = "rare"
    samples = load_table(table, id="patient_id", seed=seed).samples
    ids = [set(samples.get_split_rows(name).patient_id) for name in samples.split_indices]
    assert sum(map(len, ids)) == 40 and all(ids)
    assert sorted(torch.cat(list(samples.split_indices.values())).tolist()) == list(range(120))
    assert set(samples.get_split_rows("train").label) == set(samples.classes) > {"rare"}


def test_table_merges_label_spellings_and_drops_unlabeled_rows(table):
    table.loc[:4, "label"] = ["BENIGN ", "Benign.", "", None, "bo\u0308sartig"]
    samples = load_table(table).samples
    assert samples.classes == ["benign", "bösartig"]
    assert samples.notes[0] == "Dropped 2 rows without a label."
    assert load_table(table.assign(label=["+", "-"] * 60)).samples.classes == ["+", "-"]
    numeric = table.assign(label=["10", "2", "2.0"] * 40)
    assert load_table(numeric).samples.classes == ["2", "10"]


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda table: table.rename(columns={"label": "outcome"}), "--label"),
        (
            lambda table: table.assign(label=table["test 1"]),
            "Expected at most 60 classes in the 120 rows of 'label'",
        ),
        (lambda table: table.assign(label="a"), "at least 2 classes, got only 'a'"),
        (
            lambda table: table.assign(label=table.label.where(table.index != 0, "new")),
            "no sample of.*new",
        ),
        (
            lambda table: table.assign(split=table.split.where(table.index != 2, "tset")),
            "row 3, got 'tset'",
        ),
        (lambda table: table.assign(split=table.index % 2), "val or test"),
        (lambda table: table[["patient_id", "label"]], "patient_id is an id"),
        (
            lambda table: table.assign(seen=["01/02/2024", "03/02/2024"] * 60),
            "the day or the month",
        ),
        (lambda table: table[["label"]].assign(cost=["1,234", "2,500"] * 60), "decimal comma"),
        (lambda table: table[:5], "at least 20"),
        (lambda table: table[:0], "no rows"),
    ],
)
def test_table_rejects_invalid_content(table, transform, message):
    with pytest.raises(FeedlightError, match=message):
        load_table(transform(table))


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet", "data.csv", "data.doc"])
def test_table_names_corrupt_file(table, name):
    with pytest.raises(FeedlightError, match=name):
        load_table(table, name, lambda _, name: Path(name).write_bytes(b"\xff\xfe<html>"))
