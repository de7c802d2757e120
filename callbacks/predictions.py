"""The writer of `predictions.csv`."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import BasePredictionWriter

from feedlight.evaluation.inference import gather_shards
from feedlight.storage.atomic_write import open_atomic
from feedlight.utilities.distributed import all_reduce_sum


class PredictionWriter(BasePredictionWriter):
    """A callback that writes each test sample's ID, prediction and class probabilities.

    Args:
        path: The CSV file. Its rows are in dataset order.
    """

    def __init__(self, path: Path) -> None:
        super().__init__("epoch")
        self.path = path

    def write_on_epoch_end(
        self, trainer: Trainer, pl_module: Any, predictions: Sequence[Any], batch_indices: Any
    ) -> None:
        shard = torch.cat(list(predictions)).to(pl_module.device)
        # With `limit_predict_batches`, this is less than the size of the split.
        row_count = int(all_reduce_sum(torch.tensor(len(shard), device=shard.device)))
        probabilities = gather_shards(shard, row_count)
        if not trainer.is_global_zero:
            return
        sample_ids = pl_module.data.splits["test"].ids
        columns = [f"probability_{label}" for label in range(probabilities.shape[1])]
        with open_atomic(self.path) as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["id", "prediction", *columns])
            for sample_id, row in zip(sample_ids, probabilities.tolist(), strict=False):
                writer.writerow([sample_id, row.index(max(row)), *(f"{p:.6f}" for p in row)])
