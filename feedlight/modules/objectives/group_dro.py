"""Group distributionally robust optimization."""

from typing import Any

from torch import Tensor

from feedlight.data import Batch
from feedlight.groups import Groups
from feedlight.losses import GroupDROLoss
from feedlight.modules.base import Classifier


class GroupDRO(Classifier):
    """Group DRO ([Sagawa et al. 2020](https://arxiv.org/abs/1911.08731)).

    Minimizes a weighted sum of the risks of the (environment, class) cells. Exponentiated gradient
    ascent moves the weights toward the cell with the highest risk.

    Args:
        step_size: Each step multiplies a cell's weight by `exp(step_size * risk)`.
        size_adjustment: The paper's `C`. The weight update adds `C / sqrt(cell_size)` to each
            risk, because the training risk of a small cell underestimates its true risk.
        **kwargs: Arguments of `Classifier`.
    """

    criterion: GroupDROLoss
    compares_environments = True
    balances_cells = True
    checkpointed = ("group_log_weights",)

    def __init__(
        self, step_size: float = 0.01, size_adjustment: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        # Not a submodule, whose state would add a key to the state dicts of earlier releases.
        vars(self)["criterion"] = GroupDROLoss(step_size, size_adjustment)

    @property
    def group_log_weights(self) -> Tensor:
        """The logarithm of each cell's weight."""
        return self.criterion.log_weights

    @group_log_weights.setter
    def group_log_weights(self, log_weights: Tensor) -> None:
        self.criterion.log_weights = log_weights

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self.criterion.bind_partition(self.partition)

    def objective(self, logits: Tensor, batch: Batch, environments: Groups) -> dict[str, Tensor]:
        return self.criterion.compute_terms(logits, batch.target, environments)
