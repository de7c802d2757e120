"""Losses of the form `risk + penalty_weight * penalty`."""

from collections.abc import Callable
from functools import partial

from torch import Tensor

from feedlight.errors import validate_range
from feedlight.groups import Groups
from feedlight.losses.base import EnvironmentLoss
from feedlight.losses.functional import cross_entropy, irm_penalty, risk_variance


def compute_penalized_terms(
    logits: Tensor,
    target: Tensor,
    environments: Groups,
    compute_penalty: Callable[[Tensor], Tensor],
    weight: float,
) -> dict[str, Tensor]:
    """Return the `"risk"` averaged over environments, the `"penalty"`, and their sum `"loss"`.

    Args:
        logits: Shape `(N, C)`.
        target: Class indices, shape `(N,)`.
        environments: The batch's samples, grouped into `E` environments.
        compute_penalty: Maps the environments' risks, shape `(E,)`, to a scalar.
        weight: The coefficient of the penalty.
    """
    risks = environments.mean(cross_entropy(logits, target))
    risk, penalty = environments.average(risks), compute_penalty(risks)
    return {"loss": risk + weight * penalty, "risk": risk, "penalty": penalty}


class PenalizedLoss(EnvironmentLoss):
    """The mean risk over environments plus a penalty. Subclasses implement `compute_penalty`.

    Args:
        penalty_weight: The coefficient of the penalty. It can be changed between steps.
        num_environments: The number of environments. `bind_partition` replaces it.
    """

    def __init__(self, penalty_weight: float = 10.0, num_environments: int = 2) -> None:
        super().__init__(num_environments)
        validate_range("penalty_weight", penalty_weight, ge=0)
        self.penalty_weight = penalty_weight

    @staticmethod
    def compute_penalty(
        logits: Tensor, target: Tensor, environments: Groups, risks: Tensor
    ) -> Tensor:
        """Return the unweighted penalty of a batch.

        Args:
            logits: Shape `(N, C)`.
            target: Class indices, shape `(N,)`.
            environments: The batch's samples, grouped into `E` environments.
            risks: The mean cross-entropy of each environment, shape `(E,)`.
        """
        raise NotImplementedError

    def compute_terms(
        self, logits: Tensor, target: Tensor, environments: Groups
    ) -> dict[str, Tensor]:
        penalty = partial(self.compute_penalty, logits, target, environments)
        return compute_penalized_terms(logits, target, environments, penalty, self.penalty_weight)


class VRExLoss(PenalizedLoss):
    """V-REx ([Krueger et al. 2021](https://arxiv.org/abs/2003.00688)), with `risk_variance`.

    Example:
        >>> import torch
        >>> logits, target = torch.tensor([[0.0, 0.0], [2.0, 0.0]]), torch.tensor([0, 1])
        >>> VRExLoss(penalty_weight=10)(logits, target, environments=torch.tensor([0, 1]))
        tensor(6.5494)
    """

    @staticmethod
    def compute_penalty(
        logits: Tensor, target: Tensor, environments: Groups, risks: Tensor
    ) -> Tensor:
        return risk_variance(risks, environments)


class IRMLoss(PenalizedLoss):
    """IRMv1 ([Arjovsky et al. 2019](https://arxiv.org/abs/1907.02893)), with `irm_penalty`."""

    @staticmethod
    def compute_penalty(
        logits: Tensor, target: Tensor, environments: Groups, risks: Tensor
    ) -> Tensor:
        return irm_penalty(logits, target, environments)
