"""Cross-risk minimization."""

from typing import Any

import torch
from torch import Tensor

from feedlight.callbacks.discovery.base import PartitionCallback
from feedlight.callbacks.discovery.scoring import samplewise
from feedlight.errors import require


class XRM(PartitionCallback):
    """Cross-risk minimization ([Pezeshki et al. 2024](https://arxiv.org/abs/2309.16748)).

    e2 contains the samples that at least one network of the `Twins` reference misclassifies.
    """

    reference_class = "feedlight.modules.Twins"

    def compute_outputs(self, module: Any, inputs: Tensor) -> Tensor:
        """Return the logits of both twins, shape `(N, 2, C)`."""
        logits = module.compute_training_logits(inputs)
        require(logits.ndim == 3, f"XRM expects a `Twins` reference, got {type(module).__name__}.")
        return logits.transpose(0, 1)

    def extract_logits(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return, per sample, the logits of a twin that misclassifies it, if there is one."""
        is_first_correct = outputs[:, 0].argmax(1) == labels
        return torch.where(is_first_correct[:, None], outputs[:, 1], outputs[:, 0])

    @samplewise
    def assign(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return (outputs.argmax(2) != labels[:, None]).any(1).long()
