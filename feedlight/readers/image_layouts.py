"""Decide which level of a directory tree holds the splits, and which holds the classes."""

import re
from itertools import zip_longest
from pathlib import Path

import pandas as pd

from feedlight.errors import FeedlightError, require
from feedlight.preprocessing.standalone.tabular import normalize_name
from feedlight.readers.categories import format_values
from feedlight.readers.splits import SPLIT_BY_ALIAS

SPLIT_BY_WORD = SPLIT_BY_ALIAS | dict.fromkeys(("eval", "evaluation", "holdout"), "holdout")
GENERIC_WORDS = re.compile("(data|set|split|images?|imgs?|files|dir|folder)+$")


def infer_layout(
    paths: list[str], directory: Path, label: str | None, notes: list[str]
) -> pd.DataFrame:
    """Derive the classes and splits of images from the directories that contain them.

    Args:
        paths: The images, relative to `directory`.
        directory: The root of the tree, for messages.
        label: The level that holds the classes, such as `level_2`. Inferred by default.
        notes: Receives a sentence for each assumption, and for images without a class.

    Returns:
        The images that have a class, indexed from 1, with the columns `path`, `level_1`, ... (the
        directory names), `label` unless it is given, and `split` if there are split directories.

    Raises:
        FeedlightError: If there are no class directories, or two levels could be the classes.
    """
    parts = zip_longest(*(path.split("/")[:-1] for path in paths))
    columns = {f"level_{depth}": names for depth, names in enumerate(parts, start=1)}
    levels = pd.DataFrame(columns, range(len(paths)), dtype="string")
    class_level = label and normalize_name(label)
    if class_level and class_level not in levels:
        cause = f"{directory} has no metadata file, so its only columns are its directory levels."
        raise FeedlightError(f"{cause} Expected `label` in {list(levels)}, got {label!r}.")
    split_level, splits = _find_split_level(levels, directory, class_level)
    table = levels.assign(path=paths)
    if split_level:
        table["split"] = levels[split_level].map(splits)
        if renamed := [f"{name} as {split}" for name, split in splits.items() if name != split]:
            notes.append(f"Read the split directories {', '.join(renamed)}.")
    if not class_level:
        class_level = _find_class_level(levels, split_level, directory, notes)
        table["label"] = levels[class_level]
    is_labeled = levels[[class_level, split_level or class_level]].notna().all(axis=1)
    if skipped := table.path[~is_labeled].tolist():
        cause = "images that are not in a class directory"
        notes.append(f"Skipped {len(skipped):,} {cause}, such as {skipped[0]}.")
    return table[is_labeled].set_axis(pd.RangeIndex(1, is_labeled.sum() + 1))


def match_split_names(names: list[str], allows_other_words: bool = True) -> dict[str, str]:
    """Return the split of each directory name that denotes one.

    Args:
        names: Distinct directory names.
        allows_other_words: Whether a name may have other words than "set" or "data", for example.

    Example:
        >>> match_split_names(["TrainingSet", "seg_test", "val2017", "cat", "0"])
        {'TrainingSet': 'train', 'seg_test': 'test', 'val2017': 'val'}
    """
    splits = {}
    for name in names:
        words = re.findall(r"[^\W\d_]+", normalize_name(re.sub("(?<=[a-z])(?=[A-Z])", " ", name)))
        words = [stem for word in words if (stem := GENERIC_WORDS.sub("", word))]
        matches = {SPLIT_BY_WORD[word] for word in words if word in SPLIT_BY_WORD}
        if len(matches) == 1 and (allows_other_words or len(words) == 1):
            splits[name] = matches.pop()
    holdout = "val" if "test" in splits.values() else "test"
    return {name: holdout if split == "holdout" else split for name, split in splits.items()}


def _find_split_level(
    levels: pd.DataFrame, directory: Path, class_level: str | None
) -> tuple[str | None, dict[str, str]]:
    """Return the first level whose directories are all splits, and the split of each."""
    is_top_level = True  # No level above has more than one directory.
    for depth, level in enumerate(levels.columns):
        names = sorted(levels[level].dropna().unique())
        if level != class_level:
            # A class called train contains images. A split contains class directories.
            is_nested = levels.iloc[:, depth + 1 :].notna().any(axis=1)
            nested_fractions = is_nested.groupby(levels[level]).mean()
            parents = set(nested_fractions.index[nested_fractions > 0.5])
            splits = match_split_names(names, allows_other_words=bool(is_nested.any()))
            kinds = set(splits.values())
            is_complete = is_top_level or levels[level].notna().mean() > 0.5
            if len(splits) == len(names) and "train" in kinds and is_complete:
                is_plain = splits == match_split_names(names, allows_other_words=False)
                if len(kinds) > 1 or (is_top_level and is_plain):
                    return level, splits
            if is_top_level:
                _reject_partial_splits(names, parents, level, directory)
        is_top_level &= len(names) == 1
    return None, {}


def _reject_partial_splits(
    names: list[str], parents: set[str], level: str, directory: Path
) -> None:
    """Raise an error if some directories are evidently splits, but the others are not."""
    splits = match_split_names(names, allows_other_words=False)
    has_nested_train = any(splits.get(name) == "train" for name in parents)
    has_several = len(set(splits.values())) > 1 and 2 * len(splits) >= len(names)
    nested_splits = match_split_names(sorted(parents))
    if {"train", "test"} <= set(nested_splits.values()):
        splits, has_nested_train = splits | nested_splits, True
    if has_nested_train or has_several:
        others = [name for name in names if name not in splits]
        remedy = f"rename or move {format_values(others)}" if others else "add a train directory"
        raise FeedlightError(
            f"Expected only splits or only classes in {directory}, got {format_values(names)}. If "
            f"they are splits, {remedy}. If they are classes, set --label {level}."
        )


def _find_class_level(
    levels: pd.DataFrame, split_level: str | None, directory: Path, notes: list[str]
) -> str:
    """Return the first level that distinguishes the images of a split, unless it is ambiguous."""
    groups = levels[split_level] if split_level else pd.Series(0, levels.index)
    # Archives add directories that contain everything, such as `train/images/`.
    candidates = [name for name in levels if levels[name].groupby(groups).nunique().max() > 1]
    if not candidates:
        candidates = [name for name in levels if name != split_level][:1]
    require(
        candidates,
        f"Expected one subdirectory of images per class in {directory}, found none. "
        "Alternatively, pass a table with the columns path and label.",
    )
    level, *deeper_levels = candidates
    for deeper_level in deeper_levels:
        parent_counts = levels[level].groupby(levels[deeper_level]).nunique()
        shared = parent_counts.index[parent_counts > 1].tolist()
        if len(shared) > 1 and levels[deeper_level].isin(shared).mean() > 0.5:
            names = format_values(sorted(levels[level].dropna().unique()))
            raise FeedlightError(
                f"The classes in {directory} are ambiguous. For the classes {names}, set --label "
                f"{level}. For the classes {format_values(shared)}, set --label {deeper_level}. "
                "The other level can be the --attribute, or the --data.environment of `fit`."
            )
    if deeper_levels:
        example = levels[deeper_levels[0]].dropna().iloc[0]
        notes.append(
            f"The classes are the directories of {level}, and include their subdirectories. If "
            f"those, such as {example}, are the classes, set --label {deeper_levels[0]}."
        )
    return level
