"""Find the rows of a table that summarize other rows, such as a spreadsheet's totals row."""

import re

import numpy as np
import pandas as pd

from feedlight.preprocessing.standalone import tabular

SUMMARY_WORDS = (
    r"(?:sub|grand)?-?tota+l[aeist]{0,2}|sum(?:me|ma|a)?|somm[ae]|soma|gesamt\w*|insgesamt|"
    r"(?:zwischen|end)summe|ergebnis|razem|celkem|összesen|yhteensä|i alt|toplam|jumlah|итого?|"
    r"всего|σύνολο|合計|合计|总计|總計|総計|小計|小计|합계|총계|المجموع|कुल|"
    r"mean|average|avg|median|overall|mittelwert|durchschnitt|moyenne|promedio"
)
CONTAINS_SUMMARY_WORD = re.compile(rf"\b(?:{SUMMARY_WORDS})\b")
IS_SUMMARY_WORD = re.compile(
    rf"\W*(?:(?:grand?|sub|genel) )?(?:{SUMMARY_WORDS})(?: g[eé](?:n[eé])?rale?)?\W*(?:\(.*\))?"
)
MAX_FOOTER_ROWS = 5
MAX_INSPECTED_COLUMNS = 20


def find_summary_rows(table: pd.DataFrame, label: str) -> np.ndarray:
    """Find totals, subtotals, averages and footers. A frequent class named `total` is none.

    Args:
        table: `N` rows.
        label: The class column.

    Returns:
        A boolean mask of shape `(N,)`.
    """
    codes, names = tabular.factorize_text(table[label])
    counts = np.bincount(codes)
    others = table.drop(columns=label).iloc[:, :MAX_INSPECTED_COLUMNS]
    is_summary = _find_subtotals(others, codes, names, counts)
    edge_rows = sorted({0, *range(max(0, len(table) - MAX_FOOTER_ROWS), len(table))})
    sum_candidates = []
    for row in edge_rows if len(table) > len(edge_rows) else []:
        name = tabular.normalize_name(names[codes[row]])
        cells = [tabular.normalize_name(cell) for cell in others.iloc[row] if isinstance(cell, str)]
        has_word = any(map(IS_SUMMARY_WORD.fullmatch, [name, *cells]))
        is_unique = bool(name) and counts[codes[row]] == 1
        is_footer = others.shape[1] > 0 and _find_empty_cells(others.iloc[[row]]).all()
        if (has_word and (is_unique or not name)) or (is_unique and is_footer):
            is_summary[row] = True
        elif has_word or is_unique:
            sum_candidates.append(row)
    if sum_candidates:
        is_summary[sum_candidates] |= _match_column_sums(others, sum_candidates, ~is_summary)
    return is_summary


def _find_subtotals(
    others: pd.DataFrame, codes: np.ndarray, names: pd.Series, counts: np.ndarray
) -> np.ndarray:
    """Match rare labels such as `North Total` whose rows all lack a value that samples have."""
    is_subtotal = np.zeros(len(codes), bool)
    rare_names = names[counts <= len(codes) / 10]
    for code, name in rare_names[rare_names.str.contains(r"\pL")].items():
        if CONTAINS_SUMMARY_WORD.search(name.casefold()):
            is_match = codes == code
            is_empty = _find_empty_cells(others[is_match]).all(0)
            empty_fractions = _find_empty_cells(others.loc[~is_match, is_empty]).mean(0)
            is_subtotal |= is_match & (empty_fractions < 0.1).any()
    return is_subtotal


def _find_empty_cells(table: pd.DataFrame) -> np.ndarray:
    is_empty = table.isna()
    for name, column in table.select_dtypes("string").items():
        is_empty[name] = column.fillna("").str.strip() == ""
    return is_empty.to_numpy(bool)


def _match_column_sums(table: pd.DataFrame, rows: list[int], is_sample: np.ndarray) -> np.ndarray:
    """Return whether at least half of the numbers in each of `rows` are their column's sum."""
    number_counts, match_counts = np.zeros((2, len(rows)), int)
    for _, column in table.select_dtypes(["number", "string"]).items():
        readings = [tabular.parse_numbers(column, mark).to_numpy() for mark in ".,"]
        is_number = np.zeros(len(rows), bool)
        is_match = is_number.copy()
        for values in readings:
            values = np.where(is_sample & np.isfinite(values), values, np.nan)
            is_number |= ~np.isnan(values[rows])
            # A sparse column's only two values can be equal by chance.
            if np.count_nonzero(np.nan_to_num(values)) > 2 * MAX_FOOTER_ROWS:
                remainders = np.nansum(values) - values[rows]
                is_match |= np.isclose(values[rows], remainders, rtol=2e-3) & (values[rows] != 0)
        number_counts += is_number
        match_counts += is_match
    return (match_counts > 0) & (2 * match_counts >= number_counts)
