"""One split of a dataset, and the batches that it yields."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from feedlight.partition import Partition, to_index_tensor
from feedlight.utilities.checksums import compute_checksum
from feedlight.utilities.precision import scale_pixels


def get_inference_batch_size(feature_count: int) -> int:
    """Return the batch size for inference.

    Above 2**21 elements per batch, page faults cost more than the forward pass.

    Args:
        feature_count: The number of input elements per sample.
    """
    return max(64, min(2048, 2**21 // feature_count))


class Batch(NamedTuple):
    """A batch of `N` samples.

    It excludes the true attribute, so that an objective cannot use it by accident. Evaluation
    looks the attribute up by `sample_index`.

    Attributes:
        inputs: The network's inputs, shape `(N, ...)`.
        target: Class indices, shape `(N,)`.
        sample_index: The index of each sample in its split, shape `(N,)`.
        environment: Environment indices, shape `(N,)`.
    """

    inputs: Tensor
    target: Tensor
    sample_index: Tensor
    environment: Tensor


class ValueNames(NamedTuple):
    """Display names by index. An empty sequence means that the names are unknown.

    Attributes:
        classes: The name of each class.
        attributes: The name of each value of the true attribute.
    """

    classes: Sequence[str] = ()
    attributes: Sequence[str] = ()


class Split(Dataset[Batch]):
    """Samples with mutable environment labels. Indexing with many indices returns a `Batch`.

    Args:
        inputs: A tensor of shape `(N, ...)`, or a dataset of input tensors. `uint8` inputs are
            treated as pixels, and are scaled to [0, 1] per batch.
        labels: Class indices, shape `(N,)`.
        attributes: The true shortcut values as indices, shape `(N,)`, if known. They are used to
            report results.
        given_environments: Environment indices that come with the dataset, shape `(N,)`.
        ids: The identifiers of the samples in output files. Defaults to their indices.

    Attributes:
        partition: The current environment of each sample.
    """

    def __init__(
        self,
        inputs: Any,
        labels: Tensor,
        attributes: Tensor | None = None,
        given_environments: Tensor | None = None,
        ids: Sequence[int] | np.ndarray | None = None,
    ) -> None:
        def convert_optional(values: Tensor | None, name: str) -> Tensor | None:
            return None if values is None else to_index_tensor(values, name, len(inputs))

        self.inputs = inputs
        self.labels = to_index_tensor(labels, "labels", len(inputs))
        self.attributes = convert_optional(attributes, "attributes")
        self.given_environments = convert_optional(given_environments, "given_environments")
        self.ids = range(len(inputs)) if ids is None else ids
        self.partition = Partition(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, indices: Tensor | Sequence[int]) -> Batch:
        if not isinstance(indices, Tensor):
            indices = torch.from_numpy(np.asarray(indices))  # Faster than `torch.tensor(list)`.
        environments = self.partition.environments[indices]
        return Batch(self.get_inputs(indices), self.labels[indices], indices, environments)

    __getitems__ = __getitem__

    def get_inputs(self, indices: Tensor) -> Tensor:
        """Return the network's inputs for a batch, shape `(len(indices), ...)`.

        Args:
            indices: A vector of sample indices.
        """
        if isinstance(self.inputs, Tensor):
            inputs = self.inputs.index_select(0, indices)
        else:
            inputs = torch.stack([self.inputs[index] for index in indices.tolist()])
        return scale_pixels(inputs) if inputs.dtype == torch.uint8 else inputs

    def iterate_batches(self, batch_size: int) -> Iterator[Batch]:
        """Return an iterator over all samples in order, without a `DataLoader` or sharding.

        Args:
            batch_size: The maximum number of samples per batch.
        """
        return map(self.__getitem__, torch.arange(len(self)).split(batch_size))

    def sample_batch(self, feature_count: int) -> Batch:
        """Return a random sample for estimating statistics, which is the same in every call.

        Args:
            feature_count: The number of input elements per sample, which limits the sample size.
        """
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(0))
        return self[order[: 4 * get_inference_batch_size(feature_count)].sort().values]

    def get_preview_images(self, indices: Tensor) -> Tensor:
        """Return the samples as TensorBoard shows them. Only shape `(N, C, H, W)` is shown.

        Args:
            indices: A vector of sample indices.
        """
        return self.get_inputs(indices)

    @cached_property
    def fingerprint(self) -> int:
        """A checksum of the labels and, if they are in memory, the inputs."""
        in_memory = [self.inputs] if isinstance(self.inputs, Tensor) else []
        return compute_checksum(self.labels, *in_memory)
