"""Training with plain SGD, for comparison with independent implementations."""

import torch
import torch.nn.functional as F
from lightning.pytorch import Callback
from torch import nn

from feedlight.data.environments import assign_true_groups
from tests.support.helpers import SyntheticDataModule, create_trainer


class BatchRecorder(Callback):
    def __init__(self):
        self.batches = []

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        self.batches.append(batch)


def create_network():
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))


def fit_with_sgd(model, data=None, lr=0.1, **options):
    """Train with plain SGD on the true groups, and return the training batches."""
    data, recorder = data or SyntheticDataModule(batch_size=50), BatchRecorder()
    assign_true_groups(data)
    model.optimizer, model.schedule = lambda parameters: torch.optim.SGD(parameters, lr), "constant"
    create_trainer(callbacks=[recorder], **{"max_epochs": 1} | options).fit(model, data)
    return recorder.batches


def take_sgd_step(network, loss, lr=0.1):
    gradients = torch.autograd.grad(loss, list(network.parameters()))
    for parameter, gradient in zip(network.parameters(), gradients, strict=True):
        parameter.data -= lr * gradient


def compute_risk(logits, batch, rows):
    return F.cross_entropy(logits[rows], batch.target[rows]).item()
