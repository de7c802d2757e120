"""`prepare` reads equivalent spellings identically, and rejects input unlike the training data."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch

from feedlight.preprocessing.bundling import hash_schema
from feedlight.preprocessing.standalone.checks import InputWarning
from tests.preprocessing.helpers import fit_inputs, prepare_columns

pytestmark = pytest.mark.filterwarnings("error")
BOOLEANS = [
    ["True", "False"],
    [True, False],
    [1, 0],
    ["1.0", "0.0"],
    ["Yes", "no"],
    ["y", "n"],
    ["T", "F"],
]
EQUIVALENT_VALUES = [
    *((training, new) for training in BOOLEANS[::2] for new in BOOLEANS),
    ([0.07, 0.15, 0.4], ["7%", "15 %", "40%"]),
    ([7, 15, 40], ["7%", "15%", "40%"]),
    (["7%", "15%", "40%"], [0.07, 0.15, 0.4]),
    (["7%", "15%", "40%"], ["7", "15", "40"]),
    (["01", "02", "X", "Y"], [1, 2]),
    (["01", "02", "X", "Y"], [1.0, 2.0]),
    (["1", "2.5", "X", "Y"], ["001", "2,50"]),
    (["None", "low"], [None, "low"]),
    ([f"{n} kg" for n in range(20, 40)], [20, 21]),
    ([f"{n} kg" for n in range(20, 40)], ["20KG", "21 kgs"]),
    (["1.035", "2.5"], ["1,035", "2,5"]),
]


@pytest.mark.parametrize(("training", "new"), EQUIVALENT_VALUES)
def test_prepare_reads_equivalent_spellings_identically(training, new):
    inputs = fit_inputs(x=training * 10)
    expected = prepare_columns(inputs, x=training[: len(new)])
    for schema in (inputs, hash_schema(inputs)):
        torch.testing.assert_close(prepare_columns(schema, x=new), expected)


@pytest.mark.parametrize(
    ("training", "separator", "text", "expected"),
    [
        ([0.5, 3.5], ";", "1,035", 1.035),
        ([0.5, 3.5], None, "1,035", 1.035),
        ([0.5, 2000], ";", "1,035", 1.035),
        ([800, 2000], ";", "1.035", 1035),
    ],
)
def test_prepare_states_assumed_decimal_mark(training, separator, text, expected):
    inputs = fit_inputs(x=training * 10)
    with pytest.warns(InputWarning, match="is read with the decimal mark ','"):
        rows = prepare_columns(inputs, separator, x=[text])
    assert rows.equal(prepare_columns(inputs, x=[expected]))


def test_prepare_states_assumed_date_order():
    inputs = fit_inputs(x=["23/01/2024", "05/12/2024"] * 10)
    with pytest.warns(InputWarning, match="column 'x'.*day first"):
        rows = prepare_columns(inputs, x=["03/04/2024"])
    assert rows.equal(prepare_columns(inputs, x=["2024-04-03"]))
    assert rows[0].equal(prepare_columns(inputs, x=["04/03/2024", "04/13/2024"])[0])


@pytest.fixture(scope="module")
def population():
    rng, size = np.random.default_rng(0), 1200
    words = rng.zipf(1.3, (size, 6)).astype(str)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 90, size),
            "score": rng.normal(size=size),
            "income": np.where(rng.random(size) < 0.3, np.nan, rng.lognormal(8, 3, size)),
            "site": rng.choice(["north", "south"], size),
            "city": [f"c{number}" for number in rng.integers(700, size=size)],
            "note": [" ".join(f"w{word}" for word in row) for row in words],
        }
    )


@pytest.fixture(scope="module")
def inputs(population):
    return fit_inputs(**population[:800])


@pytest.mark.parametrize("key", ["age", "score", "income", "site", "city"])
def test_prepare_accepts_sorted_held_out_rows(population, inputs, key):
    for ascending in (True, False):
        table = population[800:].sort_values(
            key, ascending=ascending, key=lambda column: column.abs() if key == "score" else column
        )
        for size in (1, 5, 100):
            with warnings.catch_warnings(action="ignore", category=InputWarning):
                prepare_columns(inputs, **table[-size:])


def test_prepare_accepts_few_anomalies(population, inputs):
    prepare_columns(inputs, **population[:1].assign(site="east", age=None))
    prepare_columns(inputs, **population[:2].reindex(range(20)))  # Empty rows.
    table = population[:50].astype({"age": object})
    table.loc[3, ["age", "score"]] = ["old", 1e6]
    with pytest.warns(InputWarning, match="'old' in row 3 of column 'age'"):
        assert prepare_columns(inputs, **table)[3, 0].isnan()


@pytest.mark.parametrize(
    ("name", "transform", "size", "message"),
    [
        ("site", lambda column: column.str[0], 20, "unseen, such as '[ns]' in row 800"),
        ("site", lambda _: "", 20, "20 of 20 values are missing"),
        ("age", lambda _: np.nan, 20, "missing"),
        ("age", lambda _: "old", 1, "expected a number, got 'old'"),
        ("age", lambda column: column.astype(str) + " kg", 20, "unparsable"),
        ("age", lambda column: column * 1000, 1, "orders of magnitude"),
        ("age", lambda column: column / 100, 20, "orders of magnitude"),
        ("score", lambda column: column * 100, 50, "orders of magnitude"),
        ("score", lambda column: column / 1000, 100, "orders of magnitude"),
        ("note", lambda column: column.str.replace("w", "v"), 200, "unseen"),
    ],
)
def test_prepare_rejects_column_unlike_training(population, inputs, name, transform, size, message):
    table = population[800 : 800 + size].copy()
    table[name] = transform(table[name])
    with pytest.raises(ValueError, match=f"Column '{name}'.*{message}"):
        prepare_columns(inputs, **table)
    assert len(prepare_columns(inputs, check_inputs=False, **table)) == size
