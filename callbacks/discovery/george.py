"""The clustering stage of GEORGE."""

from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from feedlight.callbacks.discovery.base import PartitionCallback
from feedlight.data.protocols import NetworkProvider
from feedlight.errors import require, validate_range
from feedlight.losses import to_class_logits
from feedlight.networks.features import compute_logits_and_features
from feedlight.seeding import generator, get_run_seed

# The silhouette's cost is quadratic in this number, which suffices for a few clusters.
MAX_SAMPLES_PER_CLASS = 1500


class GEORGE(PartitionCallback):
    """GEORGE ([Sohoni et al. 2020](https://arxiv.org/abs/2011.12945)).

    Clusters each class in the feature space of an ERM model, with PCA and a Gaussian mixture. e1
    contains the largest cluster of each class. All classes have the same number of clusters, so
    that each environment contains every class. That number maximizes the mean silhouette per
    cluster.

    Args:
        dataset: As for `PartitionCallback`.
        dimensions: The number of principal components to cluster.
        most_clusters: The maximum number of clusters to try.
        **kwargs: Arguments of `PartitionCallback`.
    """

    def __init__(
        self, dataset: Any = None, dimensions: int = 2, most_clusters: int = 10, **kwargs: Any
    ) -> None:
        validate_range("dimensions", dimensions, gt=0)
        validate_range("most_clusters", most_clusters, ge=2)
        super().__init__(dataset, **kwargs)
        self.dimensions = dimensions
        self.max_clusters = most_clusters

    def compute_outputs(self, module: LightningModule, inputs: Any) -> Tensor:
        """Return the logits and the features, concatenated to shape `(N, C + D)`."""
        network = module.get_network() if isinstance(module, NetworkProvider) else module
        logits, features = compute_logits_and_features(
            network, inputs, self.batch_format.compute_logits
        )
        logits = to_class_logits(logits)
        self._logit_count = logits.shape[1]
        return torch.cat([logits, features.to(logits)], dim=1)

    def extract_logits(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return outputs[:, : self._logit_count]

    def fit(self, outputs: Tensor, labels: Tensor) -> None:
        from sklearn.decomposition import PCA  # Deferred: the import takes half a second.

        order = torch.randperm(len(labels), generator=generator(get_run_seed(), "clustered"))
        self.reductions, points, max_count = {}, {}, self.max_clusters
        for label in labels.unique().tolist():
            indices = order[labels[order] == label][:MAX_SAMPLES_PER_CLASS]
            features = outputs[indices, self._logit_count :].double().numpy()
            require(
                (distinct_count := len(np.unique(features, axis=0))) >= 3,
                f"Expected at least 3 distinct samples of class {label}, got {distinct_count}.",
            )
            self.reductions[label] = PCA(min(self.dimensions, *features.shape), random_state=0)
            points[label] = self.reductions[label].fit_transform(features)
            max_count = min(max_count, len(np.unique(points[label], axis=0)) - 1)
        cluster_counts = range(2, max(2, max_count) + 1)
        fits = [_fit_clusterings(class_points, cluster_counts) for class_points in points.values()]
        # Each candidate has one clustering per class, all with the same number of clusters.
        best = max(zip(*fits, strict=True), key=lambda fit: sum(c.silhouette for c in fit))
        self.clusterings = dict(zip(points, best, strict=True))

    def assign(self, outputs: Tensor, labels: Tensor) -> Tensor:
        environments = torch.zeros_like(labels)
        for label, clustering in self.clusterings.items():
            if (mask := labels == label).any():
                features = outputs[mask, self._logit_count :].double().numpy()
                environments[mask] = clustering.predict(self.reductions[label].transform(features))
        return environments


class _Clustering:
    """A Gaussian mixture whose clusters are indexed in descending order of size."""

    def __init__(self, points: np.ndarray, distances: np.ndarray, cluster_count: int) -> None:
        from sklearn.metrics import silhouette_samples
        from sklearn.mixture import GaussianMixture

        self.mixture = GaussianMixture(cluster_count, random_state=0)
        clusters = self.mixture.fit_predict(points)
        sizes = np.bincount(clusters, minlength=cluster_count)
        self.size_ranks = np.argsort(np.argsort(-sizes, kind="stable"))
        self.silhouette = -1.0
        if sizes.all():
            silhouettes = silhouette_samples(distances, clusters, metric="precomputed")
            self.silhouette = float(np.mean(np.bincount(clusters, silhouettes) / sizes))

    def predict(self, points: np.ndarray) -> Tensor:
        return torch.from_numpy(self.size_ranks[self.mixture.predict(points)]).long()


def _fit_clusterings(points: np.ndarray, cluster_counts: range) -> list[_Clustering]:
    from sklearn.metrics import pairwise_distances

    distances = pairwise_distances(points)
    return [_Clustering(points, distances, cluster_count) for cluster_count in cluster_counts]
