"""Train the audit's models. All objectives get the same network and number of steps."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from feedlight.audit.modalities.base import LINEAR_NETWORK, Hyperparameters, Modality
from feedlight.audit.sample_pool import to_dense
from feedlight.modules import Classifier
from feedlight.storage.instantiation import instantiate_from_config
from feedlight.training.experiment import Experiment
from feedlight.training.run import Run

Config = dict[str, Any]

LOG_OPTIONS = {"num_sanity_val_steps": 0, "enable_model_summary": False, "log_every_n_steps": 25}


@dataclass(frozen=True, eq=False)
class TrainedCandidate:
    """A model that the audit has trained.

    Attributes:
        objective: The name of its class in `feedlight.modules`.
        module: The model, in evaluation mode.
        config: The `fit` config that reproduces it.
        checkpoint_path: The path of its best checkpoint.
        predictions: For `"val"` and `"test"`, the predicted classes of shape `(N,)`.
    """

    objective: str
    module: Classifier
    config: Config
    checkpoint_path: Path
    predictions: dict[str, Tensor]


@dataclass(frozen=True)
class CandidateTrainer:
    """Trains models in subdirectories of the audit's output directory.

    Attributes:
        modality: The data.
        hyperparameters: Those that all objectives share.
        base_config: The seed and the data section of every config.
        run: The audit's run.
    """

    modality: Modality
    hyperparameters: Hyperparameters
    base_config: Config
    run: Run

    def train(self, objective: str, environments: Config, **init_args: Any) -> TrainedCandidate:
        """Return a trained model. The data module keeps its current environments.

        Args:
            objective: The name of a class in `feedlight.modules`.
            environments: The config entry that reproduces those environments.
            **init_args: Additional arguments of the class.
        """
        config = self.base_config | environments | self._build_config(objective, init_args)
        directory = self.run.output_directory / "runs" / objective
        options = self.run.options | config["trainer"] | {"default_root_dir": directory}
        run = Run(options, config, name=objective, is_resumable=False)
        module = instantiate_from_config(config["model"])
        Experiment(module, self.modality.data, run).fit(None, config["selection"], False, None)
        predictions = {split: self._predict(module.eval(), split) for split in ("val", "test")}
        checkpoint_path = run.output_directory / "checkpoints/best.ckpt"
        return TrainedCandidate(objective, module, config, checkpoint_path, predictions)

    def _build_config(self, objective: str, init_args: Config) -> Config:
        data, (network, lr, weight_decay, step_count) = self.modality.data, self.hyperparameters
        is_linear = network["class_path"] == LINEAR_NETWORK["class_path"]
        # A linear model barely overfits, so selecting it on a small validation cell adds noise.
        rules = {"ERM": "accuracy", "LogitAdjustment": "last" if is_linear else "worst_cell"}
        selection = rules.get(objective, "last")
        init_args = {"network": network, "lr": lr, "weight_decay": weight_decay, **init_args}
        steps_per_epoch = math.ceil(len(data.splits["train"]) / data.batch_size)
        epoch_count = max(3, round(step_count / steps_per_epoch))
        return {
            "model": {"class_path": f"feedlight.modules.{objective}", "init_args": init_args},
            "selection": selection,
            "trainer": {
                "max_epochs": epoch_count,
                "check_val_every_n_epoch": epoch_count if selection == "last" else 1,
                "accelerator": self.run.options["accelerator"],
                "devices": 1,
                **LOG_OPTIONS,
            },
        }

    @torch.no_grad()
    def _predict(self, module: Classifier, split: str) -> Tensor:
        data = self.modality.data
        batches = torch.arange(len(data.splits[split])).split(data.evaluation_batch_size)
        inputs = (to_dense(self.modality.read_features(split, indices)) for indices in batches)
        return torch.cat([module(batch).argmax(1) for batch in inputs])
