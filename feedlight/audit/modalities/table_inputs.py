"""The rows of a table, in the form that a user's model takes."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from feedlight.datamodules import Table
from feedlight.errors import require
from feedlight.preprocessing.standalone import tabular
from feedlight.readers.labeled_table import find_column


def create_model_inputs(data: Table, rows: np.ndarray, model: object) -> pd.DataFrame | pd.Series:
    """Return rows with the dtypes that `pandas.read_csv` or the user's DataFrame would give them.

    Args:
        data: The data module.
        rows: Positions in its table of samples.
        model: The user's model. A scikit-learn estimator gets the columns that it was fitted on.
            Any other model gets all columns except the label, split, id and dropped ones, or a
            Series if that is one text column.
    """
    table = data.samples.table
    # scikit-learn's convention. The model can also be a bound method, such as `predict_proba`.
    fitted_names = getattr(getattr(model, "__self__", model), "feature_names_in_", None)
    if fitted_names is None:
        excluded = {*data.samples.roles, *(find_column(table, name) for name in data.drop)}
        names = [name for name in table if name not in excluded]
    else:
        names = list(fitted_names)
    missing = [name for name in names if find_column(table, name) is None]
    require(not missing, f"`model` expects the columns {missing}, which the data does not have.")
    schemas = {column["name"]: column for column in data.columns}
    columns = {}
    for name in names:
        values = table[find_column(table, name)].iloc[rows].reset_index(drop=True)
        schema = schemas.get(values.name, {})
        if data.input_schema["separator"]:  # A text file has no dtypes.
            is_number = schema.get("kind") == "number"
            values = _parse_numbers(data, values, schema) if is_number else _infer_dtype(values)
        elif isinstance(values.dtype, pd.StringDtype | pd.ArrowDtype):
            values = pd.Series(values.to_numpy(object, na_value=np.nan)).infer_objects()
        columns[name] = values
    is_text = fitted_names is None and [schemas.get(name, {}).get("kind") for name in names] == [
        "text"
    ]
    return columns[names[0]].fillna("").rename(names[0]) if is_text else pd.DataFrame(columns)


def swap_features(
    inputs: pd.DataFrame | pd.Series,
    donors: pd.DataFrame | pd.Series,
    column_names: Sequence[str],
    tokens: dict[str, list[str]],
) -> pd.DataFrame | pd.Series:
    """Return rows in which some columns are taken from other rows, and some tokens are deleted.

    Args:
        inputs: The result of `create_model_inputs`.
        donors: The same for other rows.
        column_names: The columns to replace.
        tokens: The tokens to delete, by column name.
    """
    table, donors = pd.DataFrame(inputs).copy(), pd.DataFrame(donors)
    for name in filter(None, (find_column(table, name) for name in column_names)):
        table[name] = donors[name]
    for column_name, words in tokens.items():
        if text_name := find_column(table, column_name):
            texts = table[text_name].astype(object)
            table[text_name] = texts.str.replace(compile_token_pattern(words), " ", regex=True)
    return table.iloc[:, 0] if isinstance(inputs, pd.Series) else table


def compile_token_pattern(tokens: Sequence[str]) -> re.Pattern[str]:
    """Return a pattern that matches the tokens in raw text, in any letter case.

    Args:
        tokens: Words, punctuation marks, or characters of a script without spaces.
    """
    # Doubling a word gives one token, and doubling any other token gives two.
    patterns = [
        rf"\b{re.escape(token)}\b"
        if tabular.TOKEN_PATTERN.fullmatch(2 * token)
        else re.escape(token)
        for token in tokens
    ]
    return re.compile("|".join(patterns), re.IGNORECASE)


def _parse_numbers(data: Table, values: pd.Series, schema: dict) -> pd.Series:
    return tabular.parse_numeric_column(values, schema, data.input_schema["decimal"])


def _infer_dtype(values: pd.Series) -> pd.Series:
    text = values.astype(object).where(values.fillna("") != "", np.nan)
    if set(text.dropna().str.lower()) <= {"true", "false"}:
        return text.str.lower().map({"true": True, "false": False})
    numbers = pd.to_numeric(text, errors="coerce")
    return numbers if numbers.count() == text.count() else text
