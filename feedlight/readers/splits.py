"""Parse a `split` column, and hold out the splits that it lacks."""

import numpy as np
import pandas as pd
import torch

from feedlight.errors import FeedlightError, require
from feedlight.preprocessing.standalone.tabular import normalize_text
from feedlight.readers.duplicates import merge_groups
from feedlight.samplers import create_holdout_mask
from feedlight.seeding import generator

SPLIT_ALIASES = {
    "train": ("train", "training", "0"),
    "val": ("val", "valid", "validation", "dev", "1"),
    "test": ("test", "testing", "2"),
}
SPLIT_BY_ALIAS = {alias: split for split, aliases in SPLIT_ALIASES.items() for alias in aliases}
HOLDOUT_FRACTIONS = {"test": 0.2, "val": 0.15}
# A component of at least this fraction and number of the groups would dominate a holdout split.
LARGE_COMPONENT_FRACTION = 0.05
LARGE_COMPONENT_SIZE = 10


def parse_splits(column: pd.Series) -> pd.Categorical:
    """Return each row's split, as a key of `SPLIT_ALIASES`.

    Args:
        column: A table's `split` column.
    """
    aliases = normalize_text(column).str.removesuffix(".")
    splits = aliases.map(SPLIT_BY_ALIAS)
    for row, value in column[splits.isna()].head(1).items():
        cause = f"Expected `split` train, val or test in row {row}, got {value!r}."
        raise FeedlightError(f"{cause} If the column has another meaning, drop or rename it.")
    if set(aliases.unique()) == {"0", "1"}:
        raise FeedlightError("`split` has only 0 and 1, so 1 may be val or test. Use the names.")
    require((splits == "train").any(), "The train split has no labeled sample.")
    return pd.Categorical(splits, SPLIT_ALIASES)


def complete_splits(
    given: pd.Categorical,
    labels: np.ndarray,
    ids: pd.Series | None,
    keys: np.ndarray,
    seed: int,
    notes: list[str],
) -> pd.Categorical:
    """Hold out each missing split from the training rows, stratified by class.

    Rows with the same ID stay in one split. So do rows with the same key, unless there are too
    few distinct keys.

    Args:
        given: The given split of each of the `N` rows.
        labels: Class indices, of shape `(N,)`.
        ids: The ID column, if any.
        keys: Integers of shape `(N,)`, equal for rows with identical inputs.
        seed: Seeds the holdouts.
        notes: Receives a description of the holdouts, and of any overlap between splits.

    Returns:
        Each row's split.
    """
    groups = np.arange(len(given)) if ids is None else _encode_groups(ids)
    splits, rows = given.copy(), np.flatnonzero(given == "train")
    if names := [name for name in HOLDOUT_FRACTIONS if not (given == name).any()]:
        components = _find_components(groups[rows], keys[rows])
        for units in (components, groups[rows]):
            splits[rows] = _create_holdouts(names, labels[rows], groups[rows], units, seed)
            if not (empty := [name for name in names if not (splits == name).any()]):
                break
        else:
            group_count = len(np.unique(groups[rows]))
            raise FeedlightError(f"Too few samples or IDs ({group_count}) for a {empty[0]} split.")
    grouping = "" if ids is None else f" and grouped by {ids.name}"
    notes += [
        f"The {name} split is a seeded holdout, stratified by class{grouping}." for name in names
    ]
    if ids is not None and len(shared := np.unique(groups[_find_overlap(groups, splits)])):
        notes.append(f"{len(shared):,} values of {ids.name} occur in more than one given split.")
    notes += _describe_duplicates(keys, given, splits)
    return splits


def _encode_groups(column: pd.Series) -> np.ndarray:
    """Return each row's group index. A row without an ID forms its own group."""
    keys = normalize_text(column)
    return np.where(keys == "", len(keys) + np.arange(len(keys)), pd.factorize(keys)[0])


def _find_components(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Merge the groups that share a key, except into large components that cover most groups.

    Such components mean that the inputs have few possible values. Equal rows are then independent
    samples, and holding out a value would remove a part of the distribution from training.
    """
    components = merge_groups(groups, keys)
    sizes = _count_groups(groups, components)
    is_large = _is_large(sizes)
    if sizes[is_large].sum() <= sizes.sum() / 2:
        return components
    return np.where(is_large[components], len(sizes) + groups, components)


def _count_groups(groups: np.ndarray, components: np.ndarray) -> np.ndarray:
    """Return the number of distinct groups in each component."""
    component_by_group = np.full(groups.max() + 1, -1)
    component_by_group[groups] = components
    return np.bincount(component_by_group[component_by_group >= 0])


def _is_large(sizes: np.ndarray) -> np.ndarray:
    return sizes >= max(LARGE_COMPONENT_SIZE, LARGE_COMPONENT_FRACTION * sizes.sum())


def _create_holdouts(
    names: list[str], labels: np.ndarray, groups: np.ndarray, components: np.ndarray, seed: int
) -> pd.Categorical:
    """Assign complete components to the splits `names`, and the rest to "train"."""
    splits = pd.Categorical.from_codes(np.zeros(len(labels), np.int8), SPLIT_ALIASES)
    is_large = _is_large(_count_groups(groups, components))[components]
    for name in names:
        rows = np.flatnonzero(splits == "train")
        columns = labels[rows], groups[rows], components[rows], is_large[rows]
        splits[rows[_select_holdout(*columns, name, seed)]] = name
    return splits


def _select_holdout(
    labels: np.ndarray,
    groups: np.ndarray,
    components: np.ndarray,
    is_large: np.ndarray,
    name: str,
    seed: int,
) -> np.ndarray:
    """Return the mask of the held-out rows. Every class keeps at least one training row."""
    _, first_rows, components = np.unique(components, return_index=True, return_inverse=True)
    sizes, is_eligible = _count_groups(groups, components), ~is_large[first_rows]
    # Also stratifying by size makes the fraction of components match the fraction of groups.
    strata = labels[first_rows] * 64 + np.log2(sizes).astype(np.int64)
    fraction = HOLDOUT_FRACTIONS[name] * (sizes.sum() / max(1, sizes[is_eligible].sum()))
    is_held_out = np.zeros(len(sizes), bool)
    is_held_out[is_eligible] = create_holdout_mask(
        torch.from_numpy(strata[is_eligible]), fraction, generator(seed, name)
    ).numpy()
    for label in np.setdiff1d(labels, labels[~is_held_out[components]]):
        is_held_out[components[labels == label][0]] = False
    return is_held_out[components]


def _find_overlap(keys: np.ndarray, splits: pd.Categorical) -> np.ndarray:
    """Return the mask of the rows whose key occurs in more than one split."""
    codes, unique_keys = pd.factorize(keys)
    is_present = np.zeros((len(SPLIT_ALIASES), len(unique_keys)), bool)
    is_present[splits.codes, codes] = True
    return (is_present.sum(0) > 1)[codes]


def _describe_duplicates(
    keys: np.ndarray, given: pd.Categorical, splits: pd.Categorical
) -> list[str]:
    if not (duplicate_count := len(keys) - len(pd.unique(keys))):
        return []
    notes = [f"{duplicate_count:,} samples are exact duplicates of an earlier sample."]
    in_given, in_final = _find_overlap(keys, given), _find_overlap(keys, splits)
    if not in_final.any():
        notes[0] += " All copies of a sample are in one split."
    if in_given.any():
        notes.append(
            f"{len(pd.unique(keys[in_given])):,} distinct inputs ({in_given.sum():,} samples) have "
            "duplicates in more than one given split, which can inflate the accuracy."
        )
    if separated_count := (in_final & ~in_given).sum():
        notes.append(
            f"{separated_count:,} samples have a duplicate in another split, because there are too "
            "few distinct inputs or IDs to keep all copies together."
        )
    return notes
