"""The loss of group distributionally robust optimization."""

import torch
from torch import Tensor

from feedlight.errors import require, validate_range
from feedlight.groups import Groups
from feedlight.losses.base import EnvironmentLoss
from feedlight.losses.functional import cross_entropy
from feedlight.partition import Partition


class GroupDROLoss(EnvironmentLoss):
    """Group DRO ([Sagawa et al. 2020](https://arxiv.org/abs/1911.08731)).

    A weighted sum of the risks of the (environment, class) cells. In training mode, each call
    moves the weights toward the cell with the highest risk, by exponentiated gradient ascent.

    Args:
        step_size: Each step multiplies a cell's weight by `exp(step_size * risk)`.
        size_adjustment: The paper's `C`. The weight update adds `C / sqrt(cell_size)` to each
            risk. It requires `bind_partition`.
        num_environments: The number of environments. `bind_partition` replaces it.

    Attributes:
        log_weights: The logarithm of each cell's weight. It is part of the state dict.
    """

    def __init__(
        self, step_size: float = 0.01, size_adjustment: float = 0.0, num_environments: int = 2
    ) -> None:
        super().__init__(num_environments)
        validate_range("step_size", step_size, ge=0)
        validate_range("size_adjustment", size_adjustment, ge=0)
        self.step_size = step_size
        self.size_adjustment = size_adjustment
        # Not buffers: their shapes depend on the data, and half precision would round updates.
        self.log_weights = torch.zeros(())
        self._risk_offsets = torch.zeros(())

    def bind_partition(self, partition: Partition) -> Tensor:
        sizes = partition.count_cells().flatten()
        self._risk_offsets = torch.where(sizes > 0, self.size_adjustment / sizes.sqrt(), 0)
        return super().bind_partition(partition)

    def compute_terms(
        self, logits: Tensor, target: Tensor, environments: Groups
    ) -> dict[str, Tensor]:
        require(
            self._risk_offsets.ndim or not self.size_adjustment,
            "`size_adjustment` needs the cell sizes. Call `bind_partition(partition)` first.",
        )
        class_count = logits.shape[1]
        cell_count = environments.num_groups * class_count
        cells = Groups(environments.ids * class_count + target, cell_count)
        risks = cells.mean(cross_entropy(logits, target))
        if self.training:
            self._risk_offsets = self._risk_offsets.to(risks.device)
            update = self.step_size * (risks.detach() + self._risk_offsets)
            self.log_weights = (self.log_weights.to(risks) + update).log_softmax(0)
        weights = self.log_weights.to(risks).masked_fill(~cells.present, -torch.inf).softmax(0)
        return {"loss": weights @ risks, "worst_risk": risks.max(), "largest_weight": weights.max()}

    def get_extra_state(self) -> Tensor:
        return self.log_weights

    def set_extra_state(self, state: Tensor) -> None:
        self.log_weights = state
