"""A table's schema of format version 1 encodes its inputs as it did in that version."""

import pandas as pd

from feedlight.datamodules import Table
from feedlight.storage.migrations import migrate_checkpoint


def test_migrate_checkpoint_pins_version_1_schema():
    column = {"name": "x", "kind": "number", "knots": [0, 1], "bins": 1, "gaps": True}
    inputs = {"kind": "table", "decimal": ".", "columns": [column | {"missing": ["<0.5"]}]}
    config = {"class_path": "feedlight.datamodules.Table", "init_args": {"path": "data.csv"}}
    metadata = {"format_version": 1, "config": {"data": config}}
    migrate_checkpoint({"feedlight": metadata, "Table": {"classes": [], "inputs": inputs}})
    table = {"x": ["<0.5", "0.25%"] * 20, "was_excluded": range(40), "label": ["a", "b"] * 20}
    pd.DataFrame(table).to_csv("data.csv", index=False)
    data = Table(**config["init_args"])
    data.setup()
    assert data.splits["train"].inputs.nan_to_num(-1).unique().tolist() == [-1, 0.25]
