"""The cross-entropy, adjusted for the label distribution that the shortcut predicts."""

from torch import Tensor

from feedlight.errors import FeedlightError
from feedlight.estimators.additive_effects import compute_log_priors
from feedlight.groups import Groups
from feedlight.losses.base import EnvironmentLoss
from feedlight.losses.functional import cross_entropy
from feedlight.partition import Partition


class LogitAdjustmentLoss(EnvironmentLoss):
    """Logit adjustment ([Menon et al. 2021](https://arxiv.org/abs/2007.07314)) per attribute.

    The cross-entropy of `logits + log P(label | attribute)`. Its `environments` are the values of
    the inferred attribute, which `bind_partition` returns: the reference's predictions or, without
    a reference, the environments. Batches must not be balanced.
    """

    balances_cells = False

    def __init__(self) -> None:
        super().__init__()
        self._log_priors: Tensor | None = None

    def bind_partition(self, partition: Partition) -> Tensor:
        return self.fit_priors(partition.labels, partition.get_inferred_attributes())

    def fit_priors(self, labels: Tensor, attributes: Tensor) -> Tensor:
        """Return `attributes`, after estimating `P(label | attribute)` from them.

        Args:
            labels: The classes of the training set, shape `(N,)`.
            attributes: Its attribute values, shape `(N,)`.
        """
        self._log_priors = compute_log_priors(labels, attributes)
        self.num_environments = len(self._log_priors)
        return attributes

    def compute_terms(
        self, logits: Tensor, target: Tensor, environments: Groups
    ) -> dict[str, Tensor]:
        losses = self.compute_sample_losses(logits, target, environments.ids)
        return {"loss": environments.pooled_mean(losses)}

    def compute_sample_losses(self, logits: Tensor, target: Tensor, attributes: Tensor) -> Tensor:
        """Return the adjusted cross-entropy of each sample, shape `(N,)`.

        Args:
            logits: Shape `(N, C)`.
            target: Class indices, shape `(N,)`.
            attributes: Attribute values, shape `(N,)`.
        """
        if self._log_priors is None:
            raise FeedlightError(
                "LogitAdjustmentLoss has no label priors. Add an `EnvironmentCallback` to the "
                "Trainer, or call `bind_partition(partition)`."
            )
        self._log_priors = self._log_priors.to(logits.device)
        return cross_entropy(logits + self._log_priors[attributes], target)
