"""The base class of losses that depend on each sample's environment."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from feedlight.errors import require
from feedlight.groups import Groups
from feedlight.losses.functional import generalized_cross_entropy, to_class_logits
from feedlight.partition import Partition


class EnvironmentLoss(nn.Module):
    """A loss of logits, labels and environments, whose gradient is exact under DDP.

    Subclasses implement `compute_terms`. As a submodule of a LightningModule, it is configured by
    the callbacks: `EnvironmentCallback` binds it to the partition, and a `PartitionCallback` turns
    it into the reference's loss, so that one LightningModule serves both stages.

    Args:
        num_environments: The number of environments. `bind_partition` replaces it.

    Attributes:
        balances_cells: Whether batches should sample equally from each (environment, class) cell.
        reference_q: If set, the loss is the generalized cross-entropy with this exponent.
    """

    balances_cells: ClassVar[bool] = True

    def __init__(self, num_environments: int = 2) -> None:
        super().__init__()
        self.num_environments = num_environments
        self.reference_q: float | None = None

    def bind_partition(self, partition: Partition) -> Tensor:
        """Compute the statistics of the training set that the loss needs.

        Args:
            partition: The environments of the training set.

        Returns:
            For each training sample, the value to pass as `environments`, shape `(N,)`.
        """
        self.num_environments = partition.num_environments
        return partition.environments

    def compute_terms(
        self, logits: Tensor, target: Tensor, environments: Groups
    ) -> dict[str, Tensor]:
        """Compute the loss of a batch, and its parts.

        Args:
            logits: Shape `(N, C)`.
            target: Class indices, shape `(N,)`.
            environments: The batch's samples, grouped by environment.

        Returns:
            The scalar to minimize under `"loss"`, and other scalars to log.
        """
        raise NotImplementedError

    def forward(self, logits: Tensor, target: Tensor, environments: Tensor) -> Tensor:
        """Compute the loss of a batch, in at least float32.

        Args:
            logits: Shape `(N, C)`, or `(N,)` or `(N, 1)` for a binary model.
            target: Class indices, shape `(N,)`.
            environments: Environment indices, shape `(N,)`.

        Returns:
            A scalar.
        """
        logits, target = to_class_logits(logits), target.long().flatten()
        with torch.autocast(logits.device.type, enabled=False):
            if self.reference_q is not None:
                return generalized_cross_entropy(logits, target, self.reference_q).mean()
            groups = Groups(environments, self.num_environments)
            return self.compute_terms(logits, target, groups)["loss"]


def find_environment_loss(module: nn.Module) -> EnvironmentLoss | None:
    """Return a module's only `EnvironmentLoss`, or `None` if it has none.

    Args:
        module: The module whose submodules are searched.

    Raises:
        FeedlightError: If it has several, which could need different batches.
    """
    losses = [item for item in module.modules() if isinstance(item, EnvironmentLoss)]
    require(len(losses) <= 1, f"Expected at most one EnvironmentLoss in the module, got {losses}.")
    return next(iter(losses), None)
