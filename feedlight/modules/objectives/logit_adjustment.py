"""Logit adjustment for the label distribution that the shortcut predicts."""

from torch import Tensor

from feedlight.data import Batch
from feedlight.groups import Groups
from feedlight.losses import LogitAdjustmentLoss
from feedlight.modules.base import Classifier


class LogitAdjustment(Classifier):
    """Logit adjustment ([Menon et al. 2021](https://arxiv.org/abs/2007.07314)) per attribute.

    Minimizes the cross-entropy of `logits + log P(label | attribute)`, and predicts without the
    offset. The inferred attribute is the reference's prediction or, for given environments, the
    environment. Predicting it does not reduce the loss, and no sample has to be oversampled.
    """

    compares_environments = True

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self.criterion = LogitAdjustmentLoss()
        groups = self.criterion.fit_priors(self.partition.labels, self.get_adjustment_groups())
        self._groups = groups.to(self.device)

    def get_adjustment_groups(self) -> Tensor:
        """Return each training sample's index into the label priors, shape `(N,)`."""
        return self.partition.get_inferred_attributes()

    def objective(self, logits: Tensor, batch: Batch, environments: Groups) -> dict[str, Tensor]:
        attributes = self._groups[batch.sample_index]
        losses = self.criterion.compute_sample_losses(logits, batch.target, attributes)
        return {"loss": environments.pooled_mean(losses)}
