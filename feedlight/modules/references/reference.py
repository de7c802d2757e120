"""The deliberately biased model from which environments are discovered."""

from typing import Any, Literal

from torch import Tensor, nn

from feedlight.data import Batch
from feedlight.data.protocols import ReferenceDefaults
from feedlight.errors import validate_range
from feedlight.groups import Groups
from feedlight.losses import DEFAULT_Q, generalized_cross_entropy
from feedlight.modules.base import Classifier
from feedlight.modules.optimization import OptimizerOption
from feedlight.networks import MLP

DEFAULT_LR = 1e-3
# For rows of unit norm, this confines a linear reference to the highest-variance directions.
LINEAR_WEIGHT_DECAY = 1 / 256
# The optimizer, learning rate and weight decay for each architecture of the default network.
# Adam would learn rare or low-variance features as fast as the shortcut.
SETTINGS_BY_ARCHITECTURE: dict[str, tuple[OptimizerOption, float, float]] = {
    "mlp": ("adamw", DEFAULT_LR, 0.0),
    "linear": ("sgd", DEFAULT_LR / LINEAR_WEIGHT_DECAY, LINEAR_WEIGHT_DECAY),
    "bag_of_words": ("sgd", 0.2, 0.0),
}


class Reference(Classifier):
    """The biased reference model of the discovery stage.

    Minimizes the generalized cross-entropy
    ([Zhang and Sabuncu 2018](https://arxiv.org/abs/1805.07836)). With `FeedPartitionCallback`, it
    trains on e1 only.

    Unless `network`, `lr`, `weight_decay` or `optimizer` is set, all four are selected for the
    data: on vectors of any scale, the reference is linear, with SGD and strong weight decay. If any
    is set, the others default to `MLP()`, 0.001, 0 and `"adamw"`.

    Args:
        q: How strongly the loss favors easy samples, from 0 (cross-entropy) to 1. Defaults to the
            published value of the discovery rule: 0.7 for FEED, otherwise 0.
        lr: The learning rate.
        weight_decay: The optimizer's weight decay.
        schedule: Always constant, because the number of discovery steps is not known in advance.
        optimizer: As for `Classifier`. `"sgd"` suits sparse inputs such as tokens, where Adam
            would learn rare features as fast as a frequent shortcut.
        network: As for `Classifier`.
        **kwargs: Arguments of `Classifier`.
    """

    role = "reference"

    def __init__(
        self,
        q: float | None = None,
        lr: float | None = None,
        weight_decay: float | None = None,
        schedule: Literal["constant"] = "constant",
        optimizer: OptimizerOption | None = None,
        network: nn.Module | None = None,
        **kwargs: Any,
    ) -> None:
        if (lr, weight_decay, optimizer) != (None, None, None) and network is None:
            network = MLP()
        super().__init__(
            network=network,
            lr=DEFAULT_LR if lr is None else lr,
            weight_decay=weight_decay or 0.0,
            schedule=schedule,
            optimizer=optimizer or "adamw",
            **kwargs,
        )
        validate_range("q", q, ge=0, le=1)
        self.q = q

    def _build_networks(self, data_shape: dict[str, Any]) -> None:
        for network in self._get_default_networks():
            if not network.layers:
                settings = SETTINGS_BY_ARCHITECTURE[network.architecture]
                self.optimizer, self.lr, self.weight_decay = settings
                self._initial_lr = self.lr
        super()._build_networks(data_shape)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if self.q is None:
            callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
            rules = [callback for callback in callbacks if isinstance(callback, ReferenceDefaults)]
            self.q = rules[0].reference_q if rules else DEFAULT_Q

    def objective(self, logits: Tensor, batch: Batch, environments: Groups) -> dict[str, Tensor]:
        losses = generalized_cross_entropy(logits, batch.target, self.q or 0)
        return {"loss": environments.pooled_mean(losses)}
