"""The base class of objectives of the form `risk + penalty_weight * penalty`."""

from functools import partial
from typing import Any, Literal

from torch import Tensor
from torch.optim import Optimizer

from feedlight.data import Batch
from feedlight.errors import validate_range
from feedlight.groups import Groups
from feedlight.losses.penalized import compute_penalized_terms
from feedlight.modules.base import Classifier


class PenalizedClassifier(Classifier):
    """A classifier that minimizes the mean risk over environments plus a weighted penalty.

    Subclasses implement `penalty`.

    Args:
        penalty_weight: The coefficient of the penalty.
        penalty_warmup_steps: The number of initial steps in which the coefficient is at most 1.
        balance_cells: Sample equally from each (environment, class) cell instead of shuffling.
        l2: The coefficient of the squared parameter norm in the loss. Unlike `weight_decay`, its
            effect shrinks relative to a large penalty, which the published configurations rely on.
        after_warmup: How to prevent very large Adam steps when the coefficient increases.
            `"reset"` clears the optimizer state. `"rescale"` divides the loss by the coefficient,
            as published.
        **kwargs: Arguments of `Classifier`.
    """

    compares_environments = True

    def __init__(
        self,
        penalty_weight: float = 10.0,
        penalty_warmup_steps: int = 0,
        balance_cells: bool = True,
        l2: float = 0.0,
        after_warmup: Literal["reset", "rescale"] = "reset",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        validate_range("penalty_weight", penalty_weight, ge=0)
        validate_range("penalty_warmup_steps", penalty_warmup_steps, ge=0)
        validate_range("l2", l2, ge=0)
        self.penalty_weight = penalty_weight
        self.penalty_warmup_steps = penalty_warmup_steps
        self.balances_cells = balance_cells
        self.l2 = l2
        self.after_warmup = after_warmup

    def penalty(self, logits: Tensor, batch: Batch, environments: Groups, risks: Tensor) -> Tensor:
        """Compute the unweighted penalty of a batch.

        Args:
            logits: Shape `(N, C)`.
            batch: This rank's `N` samples.
            environments: The batch's samples, grouped into `E` environments.
            risks: The mean cross-entropy of each environment, shape `(E,)`.

        Returns:
            A scalar.
        """
        raise NotImplementedError

    def objective(self, logits: Tensor, batch: Batch, environments: Groups) -> dict[str, Tensor]:
        is_warmup = self.global_step < self.penalty_warmup_steps
        weight = min(1.0, self.penalty_weight) if is_warmup else self.penalty_weight
        penalty = partial(self.penalty, logits, batch, environments)
        terms = compute_penalized_terms(logits, batch.target, environments, penalty, weight)
        loss = terms["loss"]
        if self.l2:
            loss = loss + self.l2 * sum(parameter.square().sum() for parameter in self.parameters())
        if self.after_warmup == "rescale":
            loss = loss / max(1.0, weight)
        return terms | {"loss": loss}

    def on_before_zero_grad(self, optimizer: Optimizer) -> None:
        if self.after_warmup == "reset" and self.global_step == self.penalty_warmup_steps:
            optimizer.state.clear()
