"""Fit a schema on all rows of a small table, without a data module."""

import numpy as np
import pandas as pd

from feedlight.preprocessing.schema import fit_table, infer_decimal_mark
from feedlight.preprocessing.standalone import tabular
from feedlight.preprocessing.standalone.columns import Column


def fit_inputs(separator=",", types=None, **columns):
    """Return the input schema, with the reasons for exclusion under `"excluded"`."""
    table = pd.DataFrame(columns)
    columns, rows = [Column(column) for _, column in table.items()], np.arange(len(table))
    decimal = infer_decimal_mark(columns, rows, separator, [])
    schemas, _, excluded = fit_table(columns, rows, decimal, types or {}, [])
    inputs = {"kind": "table", "decimal": decimal, "separator": separator, "columns": schemas}
    return inputs | {"excluded": excluded}


def prepare_columns(inputs, separator=None, check_inputs=True, **columns):
    table = pd.DataFrame(columns)
    table.attrs["separator"] = separator
    return tabular.prepare(table, inputs, check_inputs)
