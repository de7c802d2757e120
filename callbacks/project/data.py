"""The training and validation sets of a project, with their environments."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor
from torch.utils.data import DataLoader

from feedlight.callbacks.project.batches import BatchFormat
from feedlight.callbacks.project.loaders import LoaderTemplate
from feedlight.data import Split
from feedlight.data.samples import fetch_samples
from feedlight.evaluation.inference import compute_split_rows
from feedlight.partition import Partition
from feedlight.utilities import distributed
from feedlight.utilities.lightning_compat import request_loaders


class ProjectData:
    """The counterpart of an `EnvironmentDataModule`, for a project's own loaders.

    Args:
        batch_format: Reads the project's batches.

    Attributes:
        splits: The labels and the partition of `"train"`, and of `"val"` if there is one.
        templates: How each split is loaded.
        provenance: How the environments were made.
    """

    max_reference_batch_size: int | None = None

    def __init__(self, batch_format: BatchFormat) -> None:
        self.batch_format = batch_format
        self.splits: dict[str, Split] = {}
        self.templates: dict[str, LoaderTemplate] = {}
        self.provenance: dict[str, Any] = {"source": "none"}
        self._scoring_loaders: dict[str, DataLoader] = {}

    @property
    def partitioned_splits(self) -> dict[str, Split]:
        """The same as `splits`."""
        return self.splits

    def add_dataset(self, name: str, dataset: Any, labels: Any = None) -> None:
        """Add a split before there is a Trainer.

        Args:
            name: `"train"` or `"val"`.
            dataset: A map-style dataset.
            labels: Its labels. By default, they are read from its samples.
        """
        if labels is None:
            samples = (dataset[index] for index in range(len(dataset)))
            labels = [self.batch_format.get_labels(sample).item() for sample in samples]
        self._add_split(name, dataset, labels)

    def attach_trainer(self, trainer: Trainer, labels: Any = None) -> None:
        """Adopt the Trainer's loaders. Without an added dataset, their datasets are the splits.

        Args:
            trainer: A Trainer whose module and data module have been set up.
            labels: The labels of the training set. By default, they are read from its batches.
        """
        loaders = request_loaders(trainer)
        if self.splits:
            self.templates = {
                name: LoaderTemplate(split.inputs, loaders["train"])
                for name, split in self.splits.items()
            }
            return
        self.templates = {
            name: LoaderTemplate.from_loader(loader, name) for name, loader in loaders.items()
        }
        for name, template in self.templates.items():
            if labels is None or name != "train":
                loader = self.create_evaluation_loader(name)
                labels = compute_split_rows(trainer, loader, self.batch_format.get_labels)
            self._add_split(name, template.dataset, labels)

    def _add_split(self, name: str, dataset: Any, labels: Any) -> None:
        self.splits[name] = split = _ProjectSplit(dataset, labels)
        split.read_images = partial(self._read_images, name)
        class_count = max(item.partition.num_classes for item in self.splits.values())
        split.partition = Partition(split.labels, class_count)

    def create_evaluation_loader(self, name: str) -> DataLoader:
        """Return a loader that yields each sample once over all ranks, and keeps its workers.

        Args:
            name: The name of the split.
        """
        if name not in self._scoring_loaders:
            batch_size = max(item.loader.batch_size or 1 for item in self.templates.values())
            self._scoring_loaders[name] = self.templates[name].create_scoring_loader(batch_size)
        return self._scoring_loaders[name]

    def release_workers(self) -> None:
        """Stop the persistent workers of the scoring loaders."""
        self._scoring_loaders.clear()

    def _read_images(self, name: str, indices: Tensor) -> Tensor:
        """Return the first 4D tensor of a batch, or else an empty tensor."""
        template = self.templates[name]
        with isolate_rng(include_cuda=False):
            batch = template.loader.collate_fn(fetch_samples(template.dataset, indices.tolist()))
        values = [*batch.values()] if isinstance(batch, Mapping) else batch
        tensors = (
            [v for v in values if isinstance(v, Tensor)] if isinstance(values, list | tuple) else []
        )
        return next((tensor for tensor in tensors if tensor.ndim == 4), torch.empty(0))


class _ProjectSplit(Split):
    read_images: Callable[[Tensor], Tensor]

    def get_preview_images(self, indices: Tensor) -> Tensor:
        return self.read_images(indices)


def save_environments(data: Any, path: str | Path) -> None:
    """Write `partition.csv` on rank 0.

    Args:
        data: A `ProjectData` or an `EnvironmentDataModule`.
        path: The file to write.
    """
    from feedlight.storage.partition_file import save_partition  # Deferred: it imports pandas.

    if distributed.get_rank() == 0:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        save_partition(data, path)
    distributed.wait_for_ranks()


def load_environments(data: Any, path: str | Path) -> None:
    """Read `partition.csv` into the splits.

    Args:
        data: A `ProjectData` or an `EnvironmentDataModule`.
        path: The file to read.
    """
    from feedlight.storage.partition_file import load_partition  # Deferred: it imports pandas.

    load_partition(data, path)
