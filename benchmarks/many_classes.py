"""Measure the peak heap of FEED on a million rows with 1,000 classes. Requires Linux."""

import sys

import torch
from common import measure_python
from lightning.pytorch import Trainer

from feedlight.callbacks import FeedPartitionCallback
from feedlight.data import Split
from feedlight.datamodules import EnvironmentDataModule
from feedlight.metrics import sufficiency_gap
from feedlight.modules import Reference
from feedlight.networks import LinearProbe

ROW_COUNT, CLASS_COUNT, FEATURE_COUNT = 1_000_000, 1000, 32


class ClusterData(EnvironmentDataModule):
    """Rows near one center per shortcut value, which equals 90 % of the labels."""

    def build(self, split: str) -> Split:
        row_count = ROW_COUNT if split == "train" else ROW_COUNT // 10
        centers = torch.randn(
            CLASS_COUNT, FEATURE_COUNT, generator=torch.Generator().manual_seed(0)
        )
        labels, other_values = torch.randint(CLASS_COUNT, (2, row_count))
        attributes = labels.where(torch.rand(row_count) > 0.1, other_values)
        inputs = torch.randn(row_count, FEATURE_COUNT).mul_(0.1).add_(centers[attributes])
        return Split(inputs, labels, attributes)


def run_discovery() -> None:
    data, feed = ClusterData(), FeedPartitionCallback()
    options = {"logger": False, "enable_checkpointing": False, "limit_val_batches": 0}
    trainer = Trainer(max_epochs=5, accelerator="cpu", callbacks=[feed], **options)
    trainer.fit(Reference(network=LinearProbe(), lr=0.01), data)
    train = data.splits["train"]
    assert sufficiency_gap(train.labels, train.attributes, feed.partition.environments) > 0.99


def main() -> None:
    if sys.argv[1:] == ["--run"]:
        run_discovery()
    else:
        usage = measure_python(__file__, "--run")
        print(f"Discovery took {usage.seconds:.0f} s, with a peak heap of {usage.heap_mib:,} MiB.")


if __name__ == "__main__":
    main()
