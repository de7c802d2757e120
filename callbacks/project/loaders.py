"""Recreate a project's `DataLoader` with another sampler."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from torch import Tensor
from torch.utils import data

from feedlight.callbacks.project.batches import add_environments
from feedlight.data.samples import fetch_samples, return_batch
from feedlight.errors import require
from feedlight.samplers import EvaluationSampler
from feedlight.seeding import seed_cpu_generators

# Samplers that draw from the entire dataset, so that replacing them adds no held-out sample.
REPLACEABLE_SAMPLERS = (
    *(data.RandomSampler, data.SequentialSampler),
    *(data.WeightedRandomSampler, data.DistributedSampler),
)
COPIED_OPTIONS = (
    *("num_workers", "persistent_workers", "prefetch_factor", "multiprocessing_context"),
    *("worker_init_fn", "pin_memory", "timeout"),
)


@dataclass(frozen=True)
class LoaderTemplate:
    """A dataset, and the `DataLoader` whose collate function and workers are used to load it."""

    dataset: Any
    loader: data.DataLoader

    @classmethod
    def from_loader(cls, loader: Any, name: str) -> Self:
        """Return the template of exactly the samples that a loader can yield.

        Args:
            loader: What the project gives the Trainer.
            name: The name of the split, for error messages.

        Raises:
            FeedlightError: If its samples cannot be addressed by index.
        """
        prefix = f"Expected the {name} loader to"
        require(
            isinstance(loader, data.DataLoader),
            f"{prefix} be one DataLoader, got {type(loader).__name__}.",
        )
        require(
            not isinstance(loader.dataset, data.IterableDataset),
            f"{prefix} have a map-style dataset: environments are stored by sample index.",
        )
        require(loader.batch_size, f"{prefix} have a `batch_size`, and no `batch_sampler`.")
        if isinstance(sampler := loader.sampler, data.SubsetRandomSampler):
            return cls(data.Subset(loader.dataset, list(map(int, sampler.indices))), loader)
        require(
            isinstance(sampler, REPLACEABLE_SAMPLERS),
            f"{prefix} have one of torch's samplers, got {type(sampler).__name__}. feedlight "
            "replaces the sampler, so select samples with `torch.utils.data.Subset` instead.",
        )
        return cls(loader.dataset, loader)

    def create_loader(
        self, sampler: data.Sampler, environments: Tensor | None, **options: Any
    ) -> data.DataLoader:
        """Return a new training loader.

        Args:
            sampler: Yields indices of `dataset`, or index vectors if `batch_size` is `None`.
            environments: If given, each batch gets its samples' entries.
            **options: Arguments of `DataLoader` that replace those of the template.
        """
        dataset = _CollatedDataset(self.dataset, self.loader.collate_fn, environments)
        return self._copy_loader(dataset, sampler, {"drop_last": self.loader.drop_last} | options)

    def create_scoring_loader(self, batch_size: int | None) -> data.DataLoader:
        """Return a loader of this rank's samples, for `compute_split_rows`.

        Args:
            batch_size: Samples per batch.
        """
        dataset = _CollatedDataset(self.dataset, self.loader.collate_fn, is_seeded=True)
        return self._copy_loader(
            dataset, EvaluationSampler(len(dataset)), {"batch_size": batch_size}
        )

    def _copy_loader(
        self, dataset: Any, sampler: Any, overrides: dict[str, Any]
    ) -> data.DataLoader:
        options = {name: getattr(self.loader, name) for name in (*COPIED_OPTIONS, "batch_size")}
        return data.DataLoader(
            dataset, sampler=sampler, collate_fn=return_batch, **options | overrides
        )


@dataclass(eq=False)
class _CollatedDataset(data.Dataset):
    """A dataset that collates its batches itself, because only it knows their indices."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
    environments: Tensor | None = None
    is_seeded: bool = False

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int | Tensor) -> Any:
        if isinstance(index, Tensor) and index.ndim == 1:
            return self.__getitems__(index.tolist())
        return self.dataset[index]

    def __getattr__(self, name: str) -> Any:
        """Expose the attributes that a `worker_init_fn` or a hook reads from the dataset."""
        if name.startswith("_") or "dataset" not in vars(self):
            raise AttributeError(name)
        return getattr(self.dataset, name)

    def __getitems__(self, indices: Sequence[int]) -> Any:
        if self.is_seeded and data.get_worker_info():  # Persistent workers are seeded only once.
            seed_cpu_generators(indices[0])
        batch = self.collate_fn(fetch_samples(self.dataset, indices))
        if self.environments is None:
            return batch
        return add_environments(batch, self.environments[list(indices)])
