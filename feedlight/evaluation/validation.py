"""Validation after Lightning's fit loop has ended."""

from itertools import islice
from typing import Any

import torch
from torch import Tensor

from feedlight.data import Batch
from feedlight.evaluation.evaluator import Evaluation, SplitEvaluator
from feedlight.evaluation.inference import run_inference
from feedlight.utilities import distributed


def evaluate_validation_split(trainer: Any, module: Any) -> Evaluation:
    """Validate a module's current weights.

    `Trainer.validate` would call the callbacks, which may swap or prune the weights again.

    Args:
        trainer: The Trainer that determines the device, the precision and `limit_val_batches`.
        module: A `Classifier`. It is moved back to its current device afterward.

    Returns:
        The metrics of the validation split, reduced over all ranks.
    """
    previous_device, loader = module.device, module.data.val_dataloader()
    limit = trainer.limit_val_batches
    batch_count = limit if isinstance(limit, int) else max(1, int(limit * len(loader)))
    distributed.broadcast_buffers(module.to(trainer.strategy.root_device))
    evaluator = SplitEvaluator(module.data.splits["val"], module.device, with_cells=True)

    def update_metrics(batch: Batch) -> Tensor:
        evaluator.update(module(batch.inputs), batch)
        return torch.empty(0)

    run_inference(trainer, module, islice(loader, batch_count), update_metrics, row_count=0)
    module.to(previous_device)
    return evaluator.compute("val")
