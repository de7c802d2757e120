"""The interfaces through which data modules, LightningModules and callbacks use each other."""

from typing import Any, ClassVar, Protocol, runtime_checkable

from torch import nn
from torch.utils.data import DataLoader

from feedlight.data.split import Split
from feedlight.samplers import DistributedBatchSampler


@runtime_checkable
class PartitionedData(Protocol):
    """A data module whose training and validation splits have environments.

    Attributes:
        splits: All splits by name.
        provenance: How the current environments were made, as `results.json` records it.
        max_reference_batch_size: The largest default batch size of discovery, if it is known that
            a larger batch may not fit in memory.
    """

    splits: dict[str, Split]
    provenance: dict[str, Any]
    max_reference_batch_size: int | None

    @property
    def partitioned_splits(self) -> dict[str, Split]:
        """The `"train"` and `"val"` splits."""

    def create_evaluation_loader(self, name: str) -> DataLoader:
        """Create a loader that yields each sample exactly once over all ranks.

        Args:
            name: The name of the split.

        Returns:
            A loader of `Batch` objects.
        """


@runtime_checkable
class BatchSamplerProvider(Protocol):
    """A LightningModule or callback that determines how training batches are sampled."""

    def create_batch_sampler(self, batch_size: int) -> DistributedBatchSampler:
        """Create the batch sampler of the training split.

        Args:
            batch_size: The data module's batch size, summed over all ranks.

        Returns:
            A sampler that yields one index tensor per batch.
        """


@runtime_checkable
class NetworkProvider(Protocol):
    """A LightningModule that wraps a network.

    Attributes:
        role: `"reference"` for the discovery stage's model, otherwise `"classifier"`.
    """

    role: ClassVar[str]

    def get_network(self) -> nn.Module:
        """Return the network that maps inputs to logits."""


@runtime_checkable
class ReferenceDefaults(Protocol):
    """A discovery callback that sets defaults of the reference model.

    Attributes:
        reference_q: The default exponent of the generalized cross-entropy.
    """

    reference_q: ClassVar[float]
