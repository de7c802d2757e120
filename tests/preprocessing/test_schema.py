"""The inferred type of a column, and the values that it is parsed to."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from feedlight.preprocessing.standalone import tabular
from tests.preprocessing.helpers import fit_inputs

pytestmark = pytest.mark.filterwarnings("error")
NUMBERS = np.arange(60) * 7 % 40 + 1
TIMES = pd.Timestamp("2024-06-13 12:00", tz="UTC") + pd.to_timedelta(NUMBERS * 7, "h")


def parse_values(values, **options):
    inputs = fit_inputs(x=values, **options)
    schema = inputs["columns"][0]
    parsed = tabular.parse_numeric_column(pd.Series(values), schema, inputs["decimal"])
    return schema["kind"], parsed.to_numpy()


@pytest.mark.parametrize(
    ("template", "factor"),
    [
        *(
            (text, 1)
            for text in ["₹{}", "{} zł", "R$ {}", "CHF {}", "{} kg", "{}°C", "<{}", "≥ {}"]
        ),
        ("{},0 mg/dL", 1),
        ("00:{:02}:00", 60),
        ("12:{:02} AM", 60),
        ("{} days 00:00:00", 86400),
        ("PT{}M", 60),
        ("{}h 0min", 3600),
    ],
)
def test_schema_parses_quantities_and_durations(template, factor):
    kind, values = parse_values([template.format(number) for number in NUMBERS])
    assert kind == "number" and values.tolist() == (factor * NUMBERS).tolist()


@pytest.mark.parametrize(
    "convert",
    [lambda n: pd.Timedelta(seconds=n), lambda n: datetime.time(0, 0, n), Decimal],
)
def test_schema_parses_typed_values(convert):
    assert parse_values(list(map(convert, NUMBERS.tolist())))[1].tolist() == NUMBERS.tolist()


@pytest.mark.parametrize(
    ("zone", "template"),
    [
        ("Europe/Berlin", "%Y-%m-%d %H:%M:%S %Z"),
        ("America/New_York", "%m/%d/%Y %I:%M %p %Z"),
        ("America/New_York", "%a %b %d %H:%M:%S %Z %Y"),
        ("Asia/Tokyo", "%Y-%m-%d %H:%M Asia/Tokyo"),
        ("Europe/Paris", "%Y-%m-%dT%H:%M:%S%z[Europe/Paris]"),
    ],
)
def test_schema_converts_zone_names_to_utc(zone, template):
    kind, days = parse_values(TIMES.tz_convert(zone).strftime(template))
    assert kind == "date"
    np.testing.assert_allclose(
        days * 86400, [time.timestamp() for time in TIMES], atol=0.01, rtol=0
    )


@pytest.mark.parametrize(
    "levels",
    [
        ["36 months", "60 months"],
        ["1", "2", ">3"],
        ["08:00", "12:00"],
        [f"{row}{seat}" for row in range(5) for seat in "abcd"],
        [f"A{number}" for number in range(20)],
    ],
)
def test_schema_keeps_levels_and_codes_as_categories(levels):
    assert fit_inputs(x=levels * 5)["columns"][0]["kind"] == "category"


@pytest.mark.parametrize(
    ("separator", "values", "expected"),
    [
        (";", ["68.748", "848", "49.020"], [68748, 848, 49020]),
        (",", ["68,748", "848", "49,020"], [68748, 848, 49020]),
        (",", ["1.234.567", "68.748", "848"], [1234567, 68748, 848]),
        (",", ["1.333", "2", "2.667"], [1.333, 2, 2.667]),
        (";", ["3\u00a0442,23", "1\u202f200,5", "675,48"], [3442.23, 1200.5, 675.48]),
        (";", ["1,035", "2,720"], [1.035, 2.72]),
        (",", ["15%", "20%", "0.1"], [15, 20, 10]),
    ],
)
def test_schema_resolves_marks_from_evidence(separator, values, expected):
    assert parse_values(values * 9, separator=separator)[1].tolist() == expected * 9


def test_schema_rejects_undecidable_mark():
    with pytest.raises(ValueError, match="--decimal"):
        fit_inputs(";", x=["68.748", "848"] * 9)


def test_schema_excludes_ids_but_not_features():
    features = {"air quality index": NUMBERS, "NO": NUMBERS}
    features["income"] = np.cumsum(NUMBERS * 31)
    ids = {"counter": np.arange(60), "step": np.arange(60) * 10, "patient_no": NUMBERS}
    ids |= {"userId": NUMBERS, "invoice number": features["income"]}
    assert fit_inputs(**features, **ids)["excluded"] == dict.fromkeys(ids, "an id")


def test_schema_applies_types():
    columns = {"id": np.arange(60), "zip": NUMBERS, "day": 20240100 + NUMBERS % 28 + 1}
    columns |= {"flag": ["yes", "0", "T"] * 20, "key": [f"k{n}" for n in range(60)], "one": 1}
    types = dict(
        zip(columns, ["number", "category", "date", "boolean", "text", "number"], strict=True)
    )
    schemas = fit_inputs(types=types, **columns)["columns"]
    kinds = ["number", "category", "date", "category", "text", "number"]
    assert [schema["kind"] for schema in schemas] == kinds and len(schemas[3]["values"]) == 2
    for kind in ("number", "date", "boolean"):
        with pytest.raises(ValueError, match=f"expected a {kind}.*'k0' in row 0 of column 'key'"):
            fit_inputs(types={"key": kind}, key=columns["key"])


def test_schema_merges_only_complete_boolean_pairs():
    schemas = fit_inputs(a=["True", "no", "yes", "False"] * 6, b=["f", "n", "t"] * 8)["columns"]
    assert [len(schema["values"]) for schema in schemas] == [2, 3]


def test_schema_expands_lists():
    inputs = fit_inputs(x=[[0.5, 4], None, [1.5, 2]], tags=[["a", "b"], ["a"], []])
    assert [schema.get("knots") for schema in inputs["columns"]] == [[0.5, 1.5], [2, 4], None]
    rows = tabular.prepare(pd.DataFrame({"x": ["[1, 4]"], "tags": [["a"]]}), inputs)
    assert rows.tolist() == [[0.5, 1, 0, -1]]
    for values in ([[1], [1, 2]], [{"a": 1}, {"a": 2}]):
        with pytest.raises(ValueError, match=r"column 'x'.*Drop the column"):
            fit_inputs(x=values)
