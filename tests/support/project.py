"""A Lightning project that inherits from no feedlight class, with several batch formats."""

from types import SimpleNamespace

import torch
from lightning.pytorch import LightningDataModule, LightningModule
from torch import nn
from torch.utils.data import DataLoader

from feedlight import losses
from tests.support.helpers import SyntheticDataModule


class ProjectDataModule(LightningDataModule):
    def __init__(self, num_classes=2, **loader_options):
        super().__init__()
        source = SyntheticDataModule(num_classes=num_classes, seed=0)
        self.splits = {name: source.build(name) for name in ("train", "val", "test")}
        self.loader_options = loader_options

    def create_samples(self, name):
        split = self.splits[name]
        return [
            {"features": x, "labels": y} for x, y in zip(split.inputs, split.labels, strict=True)
        ]

    def find_conflicts(self, name):
        return self.splits[name].attributes != self.splits[name].labels

    def train_dataloader(self):
        return DataLoader(self.create_samples("train"), 50, shuffle=True, **self.loader_options)

    def val_dataloader(self):
        return DataLoader(self.create_samples("val"), 128)


class ProjectModel(LightningModule):
    def __init__(self, criterion=None, num_classes=2, wrap_logits=SimpleNamespace):
        super().__init__()
        self.layer = nn.Linear(2 * num_classes, num_classes)
        self.criterion = criterion or losses.LogitAdjustmentLoss()
        self.wrap_logits = wrap_logits

    def forward(self, features, labels=None):
        return self.wrap_logits(logits=self.layer(features))

    def training_step(self, batch, batch_idx):
        return self.criterion(self.layer(batch["features"]), batch["labels"], batch["environment"])

    def validation_step(self, batch, batch_idx):
        assert "environment" not in batch

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.03)
