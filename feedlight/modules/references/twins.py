"""The twin reference models of cross-risk minimization."""

import copy
from typing import Any

import torch
from torch import Tensor

from feedlight.data import Batch
from feedlight.groups import Groups
from feedlight.losses import generalized_cross_entropy, to_class_logits
from feedlight.modules.references.reference import Reference
from feedlight.networks.calling import call_network
from feedlight.seeding import generator, get_run_seed
from feedlight.utilities.distributed import all_gather_rows


class Twins(Reference):
    """The two reference networks of XRM ([Pezeshki et al. 2024](https://arxiv.org/abs/2309.16748)).

    Each network minimizes the class-balanced loss on a random half of the training split. A label
    is flipped to the other network's held-out prediction, with a probability that increases with
    the confidence of that prediction.

    Args:
        **kwargs: Arguments of `Reference`.

    Attributes:
        flipped_labels: The current label of each training sample, shape `(N,)`.
        folds: The index of the network that trains on each sample, shape `(N,)`.
    """

    checkpointed = ("flipped_labels",)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.twin = copy.deepcopy(self.network)
        self.flipped_labels = torch.zeros(0, dtype=torch.long)

    def compute_training_logits(self, inputs: Tensor) -> Tensor:
        logits = [
            to_class_logits(call_network(network, inputs)) for network in (self.network, self.twin)
        ]
        return torch.stack(logits)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.compute_training_logits(inputs).mean(0)

    def on_train_start(self) -> None:
        super().on_train_start()
        if len(self.flipped_labels) == 0:
            self.flipped_labels = self.partition.labels.clone()
        self.flipped_labels = self.flipped_labels.to(self.device)
        order = torch.randperm(len(self.partition), generator=generator(get_run_seed(), "halves"))
        self.folds = (order % 2).to(self.device)

    def objective(self, logits: Tensor, batch: Batch, environments: Groups) -> dict[str, Tensor]:
        class_count = logits.shape[2]
        folds, labels = self.folds[batch.sample_index], self.flipped_labels[batch.sample_index]
        rows = torch.arange(len(labels), device=labels.device)
        groups = Groups(folds * class_count + labels, 2 * class_count)
        losses = generalized_cross_entropy(logits[folds, rows], labels, self.q or 0)
        self._flip_labels(batch, logits[1 - folds, rows].detach())
        flipped = (self.flipped_labels[batch.sample_index] != batch.target).to(losses)
        return {"loss": groups.average(groups.mean(losses)), "flipped": groups.pooled_mean(flipped)}

    def _flip_labels(self, batch: Batch, held_out_logits: Tensor) -> None:
        # All ranks apply the same flips, from the gathered batch and the same random numbers.
        indices, class_count = all_gather_rows(batch.sample_index), held_out_logits.shape[1]
        confidence, predictions = all_gather_rows(held_out_logits).softmax(1).max(1)
        rng = generator(get_run_seed(), "flips", self.global_step)
        uniform = torch.rand(len(indices), generator=rng).to(confidence)
        should_flip = uniform < (confidence * class_count - 1) / (class_count - 1)
        self.flipped_labels[indices] = predictions.where(should_flip, self.flipped_labels[indices])
