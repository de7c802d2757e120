"""FEED in a plain Lightning project. Only the five lines marked "feedlight" differ."""

import lightning as L
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from feedlight import callbacks, losses  # feedlight


class Model(L.LightningModule):
    """A two-layer classifier that inherits from no feedlight class."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(10, 256), nn.ReLU(), nn.Linear(256, 2))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)

    def training_step(self, batch: list[Tensor], batch_idx: int) -> Tensor:
        x, y = batch
        return losses.generalized_cross_entropy(self(x), y).mean()  # feedlight

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())


def make_data(size: int = 3000) -> tuple[TensorDataset, Tensor]:
    """Create a binary dataset in which column 0 is a shortcut that predicts 90 % of the labels.

    Args:
        size: The number of rows.

    Returns:
        The dataset of `(x, y)` pairs, and a mask `(size,)` of the rows that conflict with column 0.
    """
    y = torch.randint(2, (size,))
    is_conflicting = torch.rand(size) < 0.1
    x = torch.randn(size, 10) + 0.3 * (2 * y[:, None] - 1)
    x[:, 0] = 3 * (2 * (y ^ is_conflicting) - 1)
    return TensorDataset(x, y), is_conflicting


def main() -> None:
    L.seed_everything(0)
    dataset, is_conflicting = make_data()
    feed = callbacks.FeedPartitionCallback(dataset)  # feedlight
    loader = DataLoader(dataset, feed.batch_size, sampler=feed.sampler)  # feedlight
    L.Trainer(max_epochs=30, callbacks=[feed]).fit(Model(), loader)  # feedlight

    in_e2 = feed.partition.environments == 1
    print(f"e2 has {in_e2.sum()} rows, and {(in_e2 & is_conflicting).sum()} of them conflict.")
    print(f"{is_conflicting.sum()} rows conflict in total.")


if __name__ == "__main__":
    main()
