"""Losses and penalties, as modules and as functions.

In shapes, `N` is the number of samples, `C` of classes, `E` of environments and `D` of features.
"""

from feedlight.losses.base import EnvironmentLoss
from feedlight.losses.functional import (
    DEFAULT_Q,
    compute_scale_gradients,
    conditional_value_at_risk,
    coral_penalty,
    cross_entropy,
    generalized_cross_entropy,
    irm_penalty,
    risk_variance,
    to_class_logits,
)
from feedlight.losses.group_dro import GroupDROLoss
from feedlight.losses.logit_adjustment import LogitAdjustmentLoss
from feedlight.losses.penalized import IRMLoss, PenalizedLoss, VRExLoss

__all__ = [
    "DEFAULT_Q",
    "EnvironmentLoss",
    "GroupDROLoss",
    "IRMLoss",
    "LogitAdjustmentLoss",
    "PenalizedLoss",
    "VRExLoss",
    "compute_scale_gradients",
    "conditional_value_at_risk",
    "coral_penalty",
    "cross_entropy",
    "generalized_cross_entropy",
    "irm_penalty",
    "risk_variance",
    "to_class_logits",
]
