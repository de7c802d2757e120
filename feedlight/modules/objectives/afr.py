"""Automatic feature reweighting."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from feedlight.errors import validate_range
from feedlight.losses import cross_entropy
from feedlight.modules.objectives.last_layer import LastLayerRetraining


class AFR(LastLayerRetraining):
    """Automatic feature reweighting ([Qiu et al. 2023](https://arxiv.org/abs/2306.11074)).

    After ERM, the last layer minimizes a weighted cross-entropy on held-out samples, plus its
    squared distance from the ERM solution. Samples that ERM misclassifies have the most weight.

    Args:
        gamma: A sample's weight is proportional to `exp(-gamma * p) / class_size`, where `p` is
            the probability that ERM assigns to its label.
        anchor_weight: The coefficient of the squared distance from ERM's last layer.
        head_lr: The learning rate of full-batch gradient descent on the last layer.
        head_steps: The number of gradient descent steps.
        **kwargs: Arguments of `LastLayerRetraining`.
    """

    def __init__(
        self,
        gamma: float = 2.5,
        anchor_weight: float = 0.0,
        head_lr: float = 0.01,
        head_steps: int = 500,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        validate_range("gamma", gamma, ge=0)
        validate_range("anchor_weight", anchor_weight, ge=0)
        validate_range("head_lr", head_lr, gt=0)
        validate_range("head_steps", head_steps, gt=0)
        self.gamma = gamma
        self.anchor_weight = anchor_weight
        self.head_lr = head_lr
        self.head_steps = head_steps

    def fit_head(self, head: nn.Linear, features: Tensor, labels: Tensor, cells: Tensor) -> Tensor:
        features = F.pad(features, (0, 1), value=1)
        erm_weights = torch.cat([head.weight, head.bias[:, None]], dim=1).detach().to(features)
        probabilities = (-cross_entropy(features @ erm_weights.T, labels)).exp()
        class_sizes = labels.bincount()[labels].to(features)
        sample_weights = (-self.gamma * probabilities - class_sizes.log()).softmax(0)
        # With samples along the last axis, the matmul and the softmax are several times faster.
        columns = features.T.contiguous()
        weights = nn.Parameter(erm_weights.clone())
        optimizer = torch.optim.SGD([weights], self.head_lr)
        for _ in range(self.head_steps):
            optimizer.zero_grad()
            risk = -sample_weights @ (weights @ columns).log_softmax(0).gather(0, labels[None])[0]
            (risk + self.anchor_weight * (weights - erm_weights).square().sum()).backward()
            nn.utils.clip_grad_norm_(weights, 1)
            optimizer.step()
        return weights
