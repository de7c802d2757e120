"""A combination of a few features, such as one token or one corner of the image per class."""

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier
from torch import Tensor

from feedlight.audit.detectors.base import Candidate, Rule, SearchContext
from feedlight.audit.sample_pool import FeatureMatrix, FeatureReader, SamplePool
from feedlight.audit.statistics import compute_class_weights
from feedlight.seeding import generator, get_run_seed

MAX_LEAVES = 20
MIN_SAMPLES, MAX_ELEMENTS = 2000, 1_000_000


def detect_combination(context: SearchContext, read_features: FeatureReader) -> list[Candidate]:
    """Return the features of a decision tree with one leaf per class.

    Args:
        context: The pool.
        read_features: Maps a split's name and sample indices to the model's input features.
    """
    if context.pool.num_classes == 2:
        return []  # The tree would read one feature, which the other detectors cover.
    rule, feature_indices = fit_tree_rule(context.pool, read_features)
    return [Candidate("combination", rule, feature_indices)] if feature_indices else []


def fit_tree_rule(pool: SamplePool, read_values: FeatureReader) -> tuple[Rule, tuple[int, ...]]:
    """Fit a decision tree with one leaf per class.

    Args:
        pool: The samples on which it is fitted.
        read_values: Maps a split's name and sample indices to a matrix of shape `(N, D)`.

    Returns:
        The tree as a rule, whose margin is the distance to the nearest threshold on a sample's
        path, and the columns of the matrix that it reads.
    """
    indices = pool.indices["train"]
    value_count = read_values("train", indices[:1]).shape[1]
    order = torch.randperm(len(indices), generator=generator(get_run_seed(), "tree"))
    rows = order[: max(MIN_SAMPLES, MAX_ELEMENTS // value_count)]
    labels, values = pool.labels[rows], _to_array(read_values("train", indices[rows]))
    leaf_count = min(pool.num_classes, MAX_LEAVES)
    tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=leaf_count, random_state=0)
    tree.fit(values, labels, compute_class_weights(labels))
    nodes = np.flatnonzero(tree.tree_.feature >= 0)
    columns, thresholds = tree.tree_.feature[nodes], tree.tree_.threshold[nodes]

    def compute_distances(values: FeatureMatrix) -> np.ndarray:
        is_on_path = tree.decision_path(values, check_input=False)[:, nodes].toarray()
        read = values[:, columns].toarray() if sparse.issparse(values) else values[:, columns]
        return np.where(is_on_path, abs(read - thresholds), np.inf).min(1, initial=1e9)

    # A threshold can be close to one side, such as a black stamp, and far from the other.
    scales = pd.Series(compute_distances(values)).groupby(tree.apply(values)).median()

    def apply_rule(split: str, indices: Tensor) -> tuple[Tensor, Tensor]:
        values = _to_array(read_values(split, indices))
        # Validating all values would take longer than reading the few that the tree uses.
        leaf_scales = scales[tree.apply(values, check_input=False)].to_numpy().clip(1e-9)
        margins = torch.from_numpy(compute_distances(values) / leaf_scales)
        return torch.from_numpy(tree.predict(values, check_input=False)), margins

    return apply_rule, tuple(np.unique(columns).tolist())


def _to_array(values: FeatureMatrix) -> FeatureMatrix:
    return values.float().numpy() if isinstance(values, Tensor) else values
