"""Convert the outputs of a user's model to class indices."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from feedlight.errors import FeedlightError
from feedlight.preprocessing.standalone import tabular


def find_class_indices(values: pd.Series, classes: Sequence[str]) -> Tensor | None:
    """Return the index of each predicted class, or `None` if not all values denote a class.

    Args:
        values: Class names in any letter case, or else class indices or booleans.
        classes: The names of the classes.
    """
    exact, names = values.astype("string").str.strip(), pd.Series(classes, dtype="string")
    normalized = tabular.normalize_text(values)
    spellings = [
        (exact, names),
        (normalized, tabular.normalize_text(names)),
        (normalized.replace({"false": "0", "true": "1"}), map(str, range(len(classes)))),
    ]
    for texts, keys in spellings:
        keys = pd.Index(list(keys))
        if keys.is_unique and (indices := keys.get_indexer(texts)).min() >= 0:
            return torch.from_numpy(indices)
    return None


def create_class_error(source: str, values: pd.Series, classes: Sequence[str]) -> FeedlightError:
    """Return the error for predictions that are neither classes nor probabilities.

    Args:
        source: The option that supplied them.
        values: The predictions.
        classes: The names of the classes.
    """
    unknown = values[~values.astype("string").isin(classes)].drop_duplicates()
    examples = np.asarray(unknown, object)[:5].tolist()
    return FeedlightError(
        f"Expected {source} to give every sample one of the classes {list(classes)[:10]}, or one "
        f"score per class, got values such as {examples}."
    )
