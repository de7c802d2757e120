"""The options and the console output of `audit` and `predict`."""

from importlib import import_module

import pandas as pd
import pytest

from feedlight.commands.parser import main


def test_audit_passes_column_types(monkeypatch):
    def exit_with_options(**options):
        raise SystemExit(options)

    monkeypatch.setattr(import_module("feedlight.audit"), "audit", exit_with_options)
    with pytest.raises(SystemExit) as raised:
        main(["audit", ".", "--out=out", "--type", "a=b=Number", "--type", "zip code=category"])
    assert raised.value.code["types"] == {"a=b": "number", "zip code": "category"}


@pytest.mark.parametrize("argument", ["age", "=number", "age=integer"])
def test_audit_rejects_invalid_column_type(argument, capsys):
    with pytest.raises(SystemExit):
        main(["audit", ".", "--out=out", "--type", argument])
    assert "expected COLUMN=KIND" in capsys.readouterr().err


def test_predict_prints_notes_to_stderr(monkeypatch, capsys):
    class StubModel:
        def __init__(self, path):
            self.notes = ["Renamed \x1b[2J."]

        def predict(self, data, check_inputs):
            return pd.DataFrame({"check_inputs": [check_inputs]})

    monkeypatch.setattr("feedlight.trained.TrainedModel", StubModel)
    main(["predict", ".", ".", "--skip_input_check"])
    output = capsys.readouterr()
    assert output.out.split() == ["index,check_inputs", "0,False"]
    assert output.err == "Renamed  [2J.\n"
