"""The twin references of XRM."""

import pytest
import torch

from feedlight.data import Batch
from feedlight.groups import Groups
from feedlight.modules import Twins


def test_twins_train_on_one_fold_and_flip_labels_by_held_out_confidence():
    sample_count, twins = 20_000, Twins(q=0)
    labels, twins.folds = (
        (torch.arange(sample_count) % 10 == 0).long(),
        torch.arange(sample_count) // 7 % 2,
    )
    twins.flipped_labels = labels.clone()
    batch = Batch(torch.empty(0), labels, torch.arange(sample_count), torch.zeros_like(labels))
    probabilities = torch.tensor([[0.2, 0.1, 0.7], [0.1, 0.1, 0.8]])
    logits = probabilities.log()[:, None].expand(2, sample_count, 3)
    loss = twins.objective(logits, batch, Groups(batch.environment, 1))["loss"]
    assert loss.item() == pytest.approx(-probabilities[:, :2].log().mean().item(), rel=1e-3)
    for fold, held_out_confidence in enumerate([0.8, 0.7]):
        flipped_fraction = (twins.flipped_labels == 2)[twins.folds == fold].float().mean().item()
        assert flipped_fraction == pytest.approx((held_out_confidence - 1 / 3) * 3 / 2, abs=0.02)
