"""Apply a discovery rule to one split, with as little memory as the rule allows."""

from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch import Trainer
from torch import Tensor
from torch.utils.data import DataLoader

from feedlight.errors import require
from feedlight.evaluation.inference import compute_split_rows
from feedlight.utilities import distributed


def samplewise[F: Callable[..., Any]](method: F) -> F:
    """Return an `assign` method, marked as treating each sample independently of the others.

    It is then called on each batch, so that memory does not grow with the number of classes.

    Args:
        method: `assign`, or a `fit` that does nothing. An override does not inherit the mark.
    """
    vars(method)["is_samplewise"] = True
    return method


def score_split(
    rule: Any, trainer: Trainer, loader: DataLoader, labels: Tensor, is_training_split: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Return a split's environments, scores and predictions on every rank, each of shape `(N,)`.

    Args:
        rule: A `PartitionCallback`.
        trainer: The reference's Trainer.
        loader: The split's evaluation loader.
        labels: Its class indices, shape `(N,)`.
        is_training_split: Whether to call `rule.fit` before `rule.assign`.
    """
    module, offset = trainer.lightning_module, 0
    is_streamed = all(hasattr(method, "is_samplewise") for method in (rule.fit, rule.assign))
    shard_labels = labels[distributed.get_rank() :: distributed.get_world_size()].to(module.device)

    def process_batch(batch: Any) -> Tensor:
        nonlocal offset
        outputs = rule.compute_outputs(module, rule.batch_format.get_inputs(batch))
        if not is_streamed:
            return outputs
        offset += len(outputs)
        with torch.autocast(module.device.type, enabled=False):
            return _summarize_outputs(rule, outputs, shard_labels[offset - len(outputs) : offset])

    rows = compute_split_rows(trainer, loader, process_batch)
    if not is_streamed:
        if is_training_split:
            rule.fit(rows, labels)
        rows = _summarize_outputs(rule, rows, labels)
    return rows[:, 0].long(), rows[:, 1], rows[:, 2].long()


def _summarize_outputs(rule: Any, outputs: Tensor, labels: Tensor) -> Tensor:
    """Return one row per sample: its environment, its score and its predicted class."""
    logits, class_count = rule.extract_logits(outputs, labels), rule.partition.num_classes
    require(
        logits.shape[1] >= class_count,
        f"Expected at least {class_count} model outputs, got {logits.shape[1]}.",
    )
    scores = logits.softmax(1).gather(1, labels[:, None])[:, 0]
    return torch.stack([rule.assign(outputs, labels).to(scores), scores, logits.argmax(1)], 1)
