"""Decide which spellings in a label, attribute or environment column are the same category."""

import numpy as np
import pandas as pd

from feedlight.preprocessing.standalone import tabular

BOOLEAN_WORDS = {"y", "n", "yes", "no", "t", "f", "true", "false"}
# A spelling is a typing error if it is this rare, relative to the most frequent one.
MAX_TYPO_FRACTION = 0.02
MAX_LISTED_VALUES = 10


def encode_categories(
    column: pd.Series, notes: list[str], allows_missing: bool = True
) -> tuple[list[str], np.ndarray]:
    """Encode a column as categories, merging only spellings that are variants of each other.

    Args:
        column: The `N` values.
        notes: Receives a description of each merge and of each ambiguous spelling.
        allows_missing: Whether text such as `NA` can mark a missing value.

    Returns:
        The sorted categories, each in its most frequent spelling, and each row's index into them,
        of shape `(N,)`. The category of missing values is `""`.
    """
    codes, raw_spellings = tabular.factorize_text(column)
    spellings = raw_spellings.str.strip().str.normalize("NFC")
    counts = pd.Series(np.bincount(codes))
    keys = tabular.normalize_text(spellings)
    is_marker = (keys == "") & (spellings != "")
    for marker in spellings[is_marker].unique():
        is_match = spellings == marker
        others = counts[keys != ""].groupby(spellings[keys != ""]).sum()
        if not allows_missing or _is_category(marker, counts[is_match].sum(), others):
            keys = keys.mask(is_match, marker.casefold())
            if allows_missing:
                notes.append(
                    f"{marker!r} in {column.name} is a category, because it resembles the other "
                    "values. Leave a cell empty to mark it as missing."
                )
    keys = _remove_period(keys)
    numbers = tabular.parse_numbers(keys, ".")
    spellings = spellings.mask(numbers.notna() | (keys == ""), keys)
    values = pd.DataFrame({"number": numbers, "key": keys, "name": spellings, "count": counts})
    values["variant"] = _remove_period(spellings)
    if not (distinct := _find_case_distinctions(values)):
        values["variant"] = ""
    else:
        notes.append(f"In {column.name}, case distinguishes categories: {format_values(distinct)}.")
    values["category"] = values.groupby(["number", "key", "variant"], dropna=False).ngroup()
    totals = values.groupby(["category", "name"])["count"].sum().sort_values(kind="stable")
    names = [name for _, name in sorted(dict(totals.index.tolist()).items())]
    merged = values.assign(name=raw_spellings)[(keys != "") & values.category.duplicated(False)]
    if merges := [
        f"{format_values(group.name.tolist())} as {names[category]!r}"
        for category, group in list(merged.groupby("category"))
    ]:
        notes.append(f"Merged spellings in {column.name}: {_join_truncated(merges, '; ')}.")
    return names, values.category.to_numpy(np.int64)[codes]


def format_values(values: list[str]) -> str:
    """Return the first `MAX_LISTED_VALUES` values in quotes, and the number of others.

    Args:
        values: The values to list.
    """
    return _join_truncated(list(map(repr, values)), ", ")


def _join_truncated(items: list[str], separator: str) -> str:
    omitted_count = len(items) - MAX_LISTED_VALUES
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return separator.join(items[:MAX_LISTED_VALUES]) + suffix


def _remove_period(text: pd.Series) -> pd.Series:
    """Remove a trailing period, with which some files end every line."""
    return text.str.replace(r"([^.])\.$", r"\1", regex=True)


def _is_category(marker: str, count: int, others: pd.Series) -> bool:
    """Return whether a missing-value marker is written like the other values, as `NA` and `EU`.

    `others` maps the other spellings to their counts.
    """
    names = others.index.tolist()
    if not names or {name.casefold() for name in names} <= BOOLEAN_WORDS:
        return False
    if marker == "?":
        return all(len(name) == 1 and not name.isalnum() for name in names)
    if marker.casefold() == "null":
        return len(names) == 1 and names[0].isalpha()
    if marker.casefold() != "na":
        return False
    has_same_case = {"NA": str.isupper, "na": str.islower}.get(marker, str.istitle)
    if sum(map(has_same_case, names)) <= len(names) / 2:
        return False
    codes = [name for name in names if name.casefold() not in (*BOOLEAN_WORDS, "ok")]
    lengths = {len(code) for code in codes if code.isalpha()}
    is_frequent = count >= others.min() / 2
    # No program writes `Na` for a missing value.
    return marker == "Na" or 2 in lengths or (is_frequent and bool(lengths & {3, 4}))


def _find_case_distinctions(values: pd.DataFrame) -> list[str]:
    """Return spellings which show that the column is case-sensitive, such as `a` and `A`."""
    keys = set(values.key[values.key != ""].unique()[: len(BOOLEAN_WORDS) + 1].tolist())
    if len(keys) > 1 and keys <= BOOLEAN_WORDS:
        return []
    counts = values[values.key.duplicated(False)].groupby(["key", "variant"])["count"].sum()
    distinct = []
    for key, group in counts.groupby("key"):
        names = group[group > MAX_TYPO_FRACTION * group.max()].index.get_level_values(1).tolist()
        irregular = [n for n in names if n not in (n.lower(), n.upper(), n.title(), n.capitalize())]
        is_word = sum(map(str.isalpha, key)) >= 3 or key in ("no", "ok")
        # Chinese words are short, but their variants, such as full-width forms, are not in case.
        differs_in_case = len({name.casefold() for name in names}) < len(names)
        if differs_in_case and (len(keys) == 1 or len(irregular) > 1 or not is_word):
            distinct += names
    return distinct
