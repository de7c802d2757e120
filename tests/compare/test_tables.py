"""The Markdown, LaTeX and CSV tables of a comparison."""

import pytest

from feedlight.compare import compare
from tests.compare.helpers import ERM_OPTIONS, get_result_mtimes, write_comparison
from tests.support.helpers import read_csv_rows

pytestmark = pytest.mark.xdist_group("compare")


def test_tables_escape_names():
    name = r"=SUM(A1) | <b>50% & $x_{1}$ \bad ../up"
    _, directory = compare(
        write_comparison(seeds=[1], methods={name: ERM_OPTIONS}, title=r"$\bad{$")
    )
    assert read_csv_rows(directory / "results.csv")[0]["method"] == "'" + name
    assert r"=SUM(A1) \| \<b\>50% \& \$x\_{1}\$ \\bad" in (directory / "results.md").read_text()
    assert r"50\% \& \$x\_\{1\}\$ \textbackslash{}bad" in (directory / "results.tex").read_text()
    assert len(get_result_mtimes(directory / "runs")) == 1


def test_csv_files_escape_metric_names_and_are_unrounded():
    metrics = {"=Accuracy": "test.accuracy", "Missing": "test.missing"}
    (row,), directory = compare(write_comparison(seeds=[1], metrics=metrics))
    accuracy = repr(row.results[0]["test"]["accuracy"])
    (summary,) = read_csv_rows(directory / "results.csv")
    assert (summary["'=Accuracy mean"], summary["Missing mean"]) == (accuracy, "")
    assert read_csv_rows(directory / "runs.csv")[0]["'=Accuracy"] == accuracy
