"""Runs that test_distributed.py compares. Usage: two_ranks.py DIRECTORY DEVICES"""

import sys
from pathlib import Path

import torch
from lightning.pytorch import Callback
from torch.utils.data import DataLoader

from examples.own_project import Model, make_data
from feedlight.callbacks import FeedPartitionCallback
from feedlight.utilities import distributed
from tests.support.helpers import DISCOVERY_RULES, OBJECTIVES, CLIRunner, create_trainer


class GradientRecorder(Callback):
    """Saves each step's gradient, and the number of environments in this rank's batch."""

    def __init__(self):
        self.steps = []

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        self.environment_count = len(batch.environment.unique())

    def on_before_optimizer_step(self, trainer, pl_module, optimizer):
        gradient = torch.cat([parameter.grad.flatten() for parameter in pl_module.parameters()])
        self.steps.append((gradient, self.environment_count))

    def on_train_end(self, trainer, pl_module):
        if trainer.is_global_zero:
            torch.save(self.steps, Path(trainer.default_root_dir, "steps.pt"))


def main(root, devices):
    run = CLIRunner()
    strategy = "ddp" if devices > 1 else "auto"

    def get_trainer_options(name):
        return [
            f"--trainer.default_root_dir={root / name}",
            "--trainer.accelerator=cpu",
            f"--trainer.devices={devices}",
            f"--trainer.strategy={strategy}",
        ]

    for objective in OBJECTIVES:
        run.fit(
            *get_trainer_options(objective),
            f"--model={objective}",
            "--model.network=feedlight.networks.MLP",
            "--model.network.hidden=[8]",
            "--environments=given",
            "--data.size=61",
            "--data.batch_size=5",
            "--trainer.max_epochs=2",
            "--trainer.precision=64-true",
            "--trainer.callbacks+=tests.support.two_ranks.GradientRecorder",
        )
    for rule in DISCOVERY_RULES:
        run.fit(
            *get_trainer_options(rule),
            f"--discovery.partitioner={rule}",
            "--trainer.precision=64-true",
        )
    cli = run.fit(
        *get_trainer_options("discovered"), "--trainer.precision=64-true", "--baseline=true"
    )
    cli.trainer.strategy.barrier()
    checkpoints = root / "discovered/version_0/checkpoints"
    run("predict", "--ckpt_path", checkpoints / "best.ckpt", *get_trainer_options("predicted"))
    run("fit", "--ckpt_path", checkpoints / "discovery.ckpt", *get_trainer_options("resumed"))

    torch.manual_seed(0)
    dataset, is_conflicting = make_data(3001)
    feed = FeedPartitionCallback(dataset)
    trainer = create_trainer(max_epochs=30, devices=devices, strategy=strategy, callbacks=[feed])
    trainer.fit(Model(), DataLoader(dataset, feed.batch_size // devices, sampler=feed.sampler))
    torch.save(
        (feed.partition.environments, is_conflicting),
        root / f"external_{distributed.get_rank()}.pt",
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
