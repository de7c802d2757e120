"""The stage that fits a pretrained network's head on frozen features, before fine-tuning."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any

from lightning.pytorch import Callback

from feedlight.backbones.pretrained import FrozenHead, Pretrained
from feedlight.datamodules import EnvironmentDataModule, Photographs
from feedlight.modules import Classifier
from feedlight.modules.base import TRAINING_OPTIONS
from feedlight.training.run import TRAINER_DEFAULTS, Run

BATCH_SIZE = 128


def needs_head_stage(model: Classifier, data: EnvironmentDataModule) -> bool:
    """Return whether a model has a new head for which the data can provide frozen features.

    Args:
        model: The model to fine-tune.
        data: The data module.
    """
    network = model.get_network()
    is_new = isinstance(network, Pretrained) and network.fit_head and not network.layers
    return is_new and isinstance(data, Photographs)


def fit_head(
    model: Classifier,
    data: EnvironmentDataModule,
    run: Run,
    stage: str,
    callbacks: Sequence[Callback] = (),
) -> None:
    """Train a copy of the objective on frozen features, and initialize the model's head from it.

    The copy has the default settings, because those of fine-tuning do not suit a linear layer.

    Args:
        model: The model to fine-tune, before its networks are built.
        data: The data module.
        run: Creates the Trainer.
        stage: The name of the stage.
        callbacks: The callbacks of the stage.
    """
    networks = {name: item for name, item in model.named_children() if isinstance(item, Pretrained)}
    probe = copy.deepcopy(model)
    for name, network in networks.items():
        setattr(probe, name, FrozenHead(network.name, network.image_size))
    for name in TRAINING_OPTIONS:
        setattr(probe, name, inspect.signature(Classifier).parameters[name].default)
    options: Any = {name: TRAINER_DEFAULTS[name] for name in ("max_epochs", "log_every_n_steps")}
    trainer = run.create_trainer(stage, callbacks, limit_val_batches=0, **options)
    batch_size, data.batch_size = data.batch_size, BATCH_SIZE
    try:
        with run.measure_stage(stage):
            trainer.fit(probe, data)
    finally:
        data.batch_size = batch_size
    for name, network in networks.items():
        network.initial_head = getattr(probe, name).compute_linear_parameters()
