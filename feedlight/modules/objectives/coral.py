"""Correlation alignment."""

from typing import Any

from torch import Tensor

from feedlight.data import Batch
from feedlight.groups import Groups
from feedlight.losses import coral_penalty, to_class_logits
from feedlight.modules.penalized import PenalizedClassifier
from feedlight.networks.features import compute_logits_and_features
from feedlight.utilities.distributed import all_gather_rows


class CORAL(PenalizedClassifier):
    """Deep CORAL ([Sun and Saenko 2016](https://arxiv.org/abs/1607.01719)).

    Minimizes the mean risk plus the squared differences between the environments' feature means
    and covariances. The features are the inputs of the network's last `nn.Linear`.

    Args:
        penalty_weight: The coefficient of the penalty.
        **kwargs: Arguments of `PenalizedClassifier`.
    """

    def __init__(self, penalty_weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(penalty_weight=penalty_weight, **kwargs)

    def compute_training_logits(self, inputs: Tensor) -> Tensor:
        logits, self._features = compute_logits_and_features(self.network, inputs)
        return to_class_logits(logits)

    def penalty(self, logits: Tensor, batch: Batch, environments: Groups, risks: Tensor) -> Tensor:
        features = all_gather_rows(self._features.to(logits.dtype))
        del self._features  # `deepcopy` fails on a module that references an autograd graph.
        return coral_penalty(features, all_gather_rows(batch.environment))
