"""The highest-variance direction that predicts the label, found by FEED with a linear reference."""

import warnings
from contextlib import suppress
from typing import Any

from torch import Tensor, nn

from feedlight.audit.detectors.base import Candidate, SearchContext, predict_with_margin
from feedlight.audit.sample_pool import FeatureReader, SamplePool
from feedlight.callbacks import FeedPartitionCallback, PartitionDiagnostics
from feedlight.data import Split
from feedlight.datamodules import EnvironmentDataModule
from feedlight.errors import DiscoveryWarning, PartitionError
from feedlight.modules import Reference
from feedlight.modules.references.reference import SETTINGS_BY_ARCHITECTURE

MAX_EPOCHS = 8


def detect_direction(context: SearchContext, read_features: FeatureReader) -> list[Candidate]:
    """Return the reference of FEED as a rule.

    Args:
        context: The pool, whose features must be dense, and the run that logs discovery.
        read_features: Maps a split's name and sample indices to their features.
    """
    pool = context.pool
    optimizer, lr, weight_decay = SETTINGS_BY_ARCHITECTURE["linear"]
    linear = nn.Linear(pool.features.shape[1], pool.num_classes, bias=False)
    nn.init.zeros_(linear.weight)
    reference = Reference(network=linear, optimizer=optimizer, lr=lr, weight_decay=weight_decay)
    callbacks = [FeedPartitionCallback(), PartitionDiagnostics()]
    options: dict[str, Any] = {"max_epochs": MAX_EPOCHS, "limit_val_batches": 0}
    monitor = "partition/changed_share"
    trainer = context.run.create_trainer("discovery", callbacks, monitor, **options)
    # A partition that has collapsed or not converged is measured like any other.
    with suppress(PartitionError), warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=DiscoveryWarning)
        trainer.fit(reference, _PoolDataModule(pool))
    weight = linear.weight.detach().cpu()

    def apply_rule(split: str, indices: Tensor) -> tuple[Tensor, Tensor]:
        return predict_with_margin(pool.normalize(read_features(split, indices)) @ weight.T)

    return [Candidate("direction", apply_rule)]


class _PoolDataModule(EnvironmentDataModule):
    def __init__(self, pool: SamplePool) -> None:
        super().__init__()
        self.pool = pool

    def build(self, split: str) -> Split:
        rows = slice(self.pool.train_count if split == "train" else 2)
        return Split(self.pool.features[rows], self.pool.labels[rows])
