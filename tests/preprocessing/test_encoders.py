"""The encoding of table columns as features."""

import pandas as pd

from feedlight.preprocessing.encoders import TableEncoder
from feedlight.preprocessing.standalone import tabular


def test_table_encoder_matches_hand_computed_features():
    columns = [
        {
            "name": "a",
            "kind": "number",
            "knots": [0, 10, 30],
            "bins": 2,
            "gaps": True,
            "missing": [],
        },
        {"name": "b", "kind": "category", "values": ["x", "y"]},
        {"name": "c", "kind": "text", "values": ["good", "!", "猫"], "length": 3},
    ]
    table = pd.DataFrame(
        {"A": ["5", "20", ""], "b": [" Y", "new", "x"], "c": ["Good good!", "黑猫", ""]}
    )
    rows = tabular.prepare(table, {"decimal": ".", "columns": columns})
    assert TableEncoder(columns)(rows).tolist() == [
        [0.0, -0.5, 0, 0, 1, 1, 1, 0],
        [0.5, 0.0, 0, 0, 0, 0, 0, 1],
        [0.5, -0.5, 1, 1, 0, 0, 0, 0],
    ]
