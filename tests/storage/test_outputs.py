"""CSV output that is safe to open in a spreadsheet."""

import io

import pandas as pd

from feedlight.storage.outputs import write_csv


def test_write_csv_escapes_formulas_in_header_and_cells():
    write_csv(pd.DataFrame({"=name": ["@cell"], "count": [-1]}), file := io.StringIO())
    assert file.getvalue().splitlines() == ["'=name,count", "'@cell,-1"]
