"""The summaries at the start and at the end of a run."""

from feedlight.cli.formatting import print_data_summary
from feedlight.datamodules import Table
from tests.support.custom_data import make_patient_table

BELOW_CHANCE_WARNING = "Warning: the worst validation cell is below chance"


def test_summary_warns_if_worst_cell_is_below_chance(run, capsys):
    run.fit("--data.size=3000")
    assert BELOW_CHANCE_WARNING not in capsys.readouterr().out
    run.fit("--model.lr=1e-9")
    assert BELOW_CHANCE_WARNING in capsys.readouterr().out


def test_data_summary_lists_classes_roles_and_notes(capsys):
    labels = ["ill\x1b[2J"] * 30 + ["well"] * 69 + [""]
    make_patient_table(100).assign(label=labels).to_csv("data.csv", index=False)
    print_data_summary(Table("data.csv", environment="site"))
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "Classes: ill [2J (30), well (69)"
    assert {"The environment: site", "Dropped 1 rows without a label."} <= set(lines)
