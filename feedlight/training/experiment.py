"""The stages of a run, in order: environment assignment, training, model selection and test."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import BatchSizeFinder, LambdaCallback

from feedlight.callbacks import PartitionCallback, PartitionDiagnostics, ShortcutDiagnostics
from feedlight.callbacks.checkpoints import BestCheckpoint
from feedlight.callbacks.network_state import NetworkState
from feedlight.callbacks.predictions import PredictionWriter
from feedlight.callbacks.resume import TrainEndReplay
from feedlight.callbacks.selection import ModelSelection, SelectionRule, WeightRestorer
from feedlight.data.environments import ENVIRONMENT_SOURCES, get_environment_labels
from feedlight.datamodules import EnvironmentDataModule
from feedlight.errors import require
from feedlight.evaluation.loggers import log_hyperparameters
from feedlight.metrics import compute_group_distribution, sufficiency_gap
from feedlight.modules import ERM, Classifier
from feedlight.modules.base import TRAINING_OPTIONS
from feedlight.seeding import get_run_seed
from feedlight.storage.checkpoints import load_checkpoint, load_metadata
from feedlight.storage.partition_file import load_partition, save_partition
from feedlight.training.head import fit_head, needs_head_stage
from feedlight.training.run import Run


@dataclass
class Discovery:
    """The configuration of the discovery stage.

    Args:
        reference: The model that is trained to learn the shortcut.
        partitioner: The callback that assigns samples to environments from its outputs.
        max_epochs: The maximum number of epochs. Defaults to `partitioner.default_epochs`.
        callbacks: Extra callbacks for this stage.
    """

    reference: Classifier
    partitioner: PartitionCallback
    max_epochs: int | None = None
    callbacks: Sequence[Callback] = ()


EnvironmentSource = Discovery | Path | Literal["given", "random", "true_groups", "none"] | None


@dataclass
class Experiment:
    """The training and evaluation of one model on one dataset.

    Args:
        model: The model to train or evaluate.
        data: The data module.
        run: Creates the Trainers and holds the output directory.
    """

    model: Classifier
    data: EnvironmentDataModule
    run: Run

    def fit(
        self,
        environments: EnvironmentSource,
        rule: SelectionRule,
        baseline: bool,
        ckpt_path: str | None,
    ) -> dict[str, Any]:
        """Run all stages that `ckpt_path` has not completed.

        Args:
            environments: A discovery stage, a partition file, a key of
                `ENVIRONMENT_SOURCES`, or `None` to keep the current environments.
            rule: The model selection rule.
            baseline: Whether to also train ERM from the same initial weights.
            ckpt_path: The checkpoint to resume from.

        Returns:
            The contents of `results.json`.
        """
        resume_stage = None if ckpt_path is None else _get_resume_stage(ckpt_path, environments)
        if resume_stage == "training":
            environments = None  # The checkpoint contains the environments.
        erm = _create_baseline(self.model) if baseline else None
        fits_head = resume_stage != "training" and needs_head_stage(self.model, self.data)
        selection = ModelSelection(rule, includes_initial_weights=fits_head)
        # Created before discovery, so that an invalid Trainer option fails immediately.
        trainer = self._create_training_trainer(selection, environments)
        if isinstance(environments, Discovery):
            self.data.validate_network(self.model.get_network())
            self._run_discovery(environments, ckpt_path)
        if fits_head:
            assigner = LambdaCallback(setup=partial(self._assign_environments, environments))
            fit_head(self.model, self.data, self.run, "head", [assigner])
        with self.run.measure_stage("training"):
            resume_path = ckpt_path if resume_stage == "training" else None
            trainer.fit(self.model, self.data, ckpt_path=resume_path, weights_only=True)
        with self.run.measure_stage("test"):
            sections = self._run_test(trainer)
        self._log_hyperparameters(trainer, rule, selection.summary, sections["test"])
        if erm is not None:
            sections["erm"] = self._run_baseline(erm)
        return self._save_results(
            **sections,
            validation=selection.summary,
            partition=self._summarize_partition(),
            selection=_summarize_selection(selection, trainer),
            true_labels_used=self._list_true_labels_used(rule),
            checkpoint=ckpt_path,
        )

    def discover(self, discovery: Discovery, ckpt_path: str | None) -> dict[str, Any]:
        """Run only the discovery stage, and write `partition.csv`.

        Args:
            discovery: The configuration of the stage.
            ckpt_path: The discovery checkpoint to resume from.

        Returns:
            The contents of `results.json`.
        """
        self._run_discovery(discovery, ckpt_path)
        save_partition(self.data, self.run.output_directory / "partition.csv")
        return self.run.save_results(partition=self._summarize_partition(), checkpoint=ckpt_path)

    def evaluate(self, split: Literal["val", "test"], ckpt_path: str) -> dict[str, Any]:
        """Evaluate a checkpoint.

        Args:
            split: The split to evaluate. `"test"` includes the data module's `extra_tests`.
            ckpt_path: The checkpoint to load.

        Returns:
            The contents of `results.json`.
        """
        stage = "validation" if split == "val" else "test"
        trainer = self._create_evaluation_trainer(stage, ckpt_path)
        with self.run.measure_stage(stage):
            if split == "val":
                trainer.validate(self.model, self.data, ckpt_path, verbose=False, weights_only=True)
                sections = {stage: self._summarize_evaluation(self.model, split)}
            else:
                sections = self._run_test(trainer, ckpt_path)
        return self._save_results(**sections, checkpoint=ckpt_path)

    def predict(self, ckpt_path: str) -> dict[str, Any]:
        """Write a checkpoint's predictions for the test split to `predictions.csv`.

        Args:
            ckpt_path: The checkpoint to load.

        Returns:
            The contents of `results.json`.
        """
        writer = PredictionWriter(self.run.output_directory / "predictions.csv")
        trainer = self._create_evaluation_trainer("predict", ckpt_path, writer)
        with self.run.measure_stage("predict"):
            trainer.predict(self.model, self.data, ckpt_path=ckpt_path, weights_only=True)
        return self._save_results(checkpoint=ckpt_path)

    def _log_hyperparameters(
        self, trainer: Trainer, rule: str, validation: dict[str, Any], test: dict[str, Any]
    ) -> None:
        config, model = self.run.config, self.model
        values = {
            "model": _flatten_config(config.get("model", {}))
            | _flatten_config(model.describe_config()),
            "data": _flatten_config(config.get("data", {})) | {"batch_size": self.data.batch_size},
            "environments": self.data.provenance.get("method", self.data.provenance["source"]),
            "selection": rule,
            "max_epochs": trainer.max_epochs,
            "seed": get_run_seed(),
        }
        for name in ("optimizer", "lr_scheduler"):
            values |= {name: _flatten_config(config[name])} if config.get(name) else {}
        metrics = {
            f"final/{split}_{name}": value
            for split, summary in {"val": validation, "test": test}.items()
            for name, value in summary.items()
            if isinstance(value, float)
        }
        log_hyperparameters(trainer.loggers, values, metrics, trainer.global_step)

    def _run_discovery(self, discovery: Discovery, ckpt_path: str | None) -> None:
        max_epochs, partitioner = discovery.max_epochs, discovery.partitioner
        with self.run.measure_stage("discovery"):
            callbacks = [partitioner, PartitionDiagnostics(), ShortcutDiagnostics()]
            trainer = self.run.create_trainer(
                "discovery",
                [*callbacks, *discovery.callbacks, NetworkState()],
                monitor="partition/changed_share",
                resume_file="discovery.ckpt",
                max_epochs=partitioner.default_epochs if max_epochs is None else max_epochs,
                limit_val_batches=0,
                log_every_n_steps=1,
            )
            trainer.fit(discovery.reference, self.data, ckpt_path=ckpt_path, weights_only=True)

    def _run_baseline(self, erm: ERM) -> dict[str, Any]:
        if fits_head := needs_head_stage(erm, self.data):
            fit_head(erm, self.data, self.run, "erm_head")
        selection = ModelSelection("accuracy", includes_initial_weights=fits_head)
        with self.run.measure_stage("erm"):
            options = self.run.training_options | {"logger": None}
            callbacks = [selection, ShortcutDiagnostics()]
            trainer = self.run.create_trainer("erm", callbacks, selection.monitor, **options)
            trainer.fit(erm, self.data, weights_only=True)
            trainer.test(erm, self.data, verbose=False)
        summary = self._summarize_evaluation(erm, "test")
        return summary | {"selection": _summarize_selection(selection, trainer)}

    def _run_test(self, trainer: Trainer, ckpt_path: str | None = None) -> dict[str, Any]:
        """Return the metrics of the test split and of the `extra_tests`, by split name."""
        callbacks = trainer.callbacks  # type: ignore[attr-defined]
        # It would search again, and replace the batch size that training used.
        callbacks[:] = [item for item in callbacks if not isinstance(item, BatchSizeFinder)]
        trainer.test(self.model, self.data, ckpt_path, verbose=False, weights_only=True)
        splits = self.data.test_split_names
        return {split: self._summarize_evaluation(self.model, split) for split in splits}

    def _assign_environments(self, environments: EnvironmentSource, *_: Any, stage: str) -> None:
        if stage == "fit" and isinstance(environments, Path):
            load_partition(self.data, environments)
        elif stage == "fit" and isinstance(environments, str):
            ENVIRONMENT_SOURCES[environments](self.data)

    def _create_training_trainer(
        self, selection: ModelSelection, environments: EnvironmentSource
    ) -> Trainer:
        directory = self.run.output_directory

        def save_environments(trainer: Trainer, _: Any) -> None:
            if trainer.is_global_zero:
                save_partition(self.data, directory / "partition.csv")

        assign_environments = partial(self._assign_environments, environments)
        hooks = LambdaCallback(setup=assign_environments, on_fit_start=save_environments)
        callbacks = [hooks, TrainEndReplay(self.run.user_callbacks), selection]
        callbacks += [PartitionDiagnostics(), ShortcutDiagnostics(), *self.run.user_callbacks]
        callbacks += [NetworkState(), WeightRestorer(lambda: selection.weights)]
        if self.run.saves_checkpoints:
            callbacks.append(BestCheckpoint(directory / "checkpoints/best.ckpt", selection))
        return self.run.create_trainer(
            "training", callbacks, selection.monitor, "last.ckpt", **self.run.training_options
        )

    def _create_evaluation_trainer(
        self, stage: str, ckpt_path: str, *callbacks: Callback
    ) -> Trainer:
        require(
            load_metadata(ckpt_path).get("stage") != "discovery",
            f"--ckpt_path {ckpt_path} contains the biased reference model. Use best.ckpt instead.",
        )
        options: dict[str, Any] = {"logger": False} | self.run.training_options
        restorer = WeightRestorer(lambda: load_checkpoint(ckpt_path)["state_dict"])
        callbacks = (*callbacks, *self.run.user_callbacks, restorer)
        return self.run.create_trainer(stage, callbacks, **options)

    def _save_results(self, **sections: Any) -> dict[str, Any]:
        return self.run.save_results(objective=type(self.model).__name__, **sections)

    def _summarize_evaluation(self, model: Classifier, split: str) -> dict[str, Any]:
        evaluation = model.evaluations.get(split)  # None if `limit_test_batches` is 0
        summary = evaluation.to_dict() if evaluation else {}
        if evaluation and self.data.reports_weighted_accuracy:
            train = self.data.splits["train"]
            summary["weighted_accuracy"] = evaluation.compute_weighted_accuracy(train)
        return summary

    def _summarize_partition(self) -> dict[str, Any]:
        train = self.data.splits["train"]
        gap, groups = None, []
        if train.attributes is not None:
            columns = train.labels, train.attributes, train.partition.environments
            gap, groups = sufficiency_gap(*columns), compute_group_distribution(*columns)
        sizes = train.partition.count_cells().sum(1).tolist()
        return {**self.data.provenance, "sufficiency_gap": gap, "sizes": sizes, "groups": groups}

    def _list_true_labels_used(self, rule: SelectionRule) -> dict[str, list[str]]:
        labels = get_environment_labels(self.data)
        labels_by_rule = {"worst_true_group": ["attribute"], "worst_cell": labels}
        training_labels = [*labels, "shortcut removed"] if self.data.shortcut_removed else labels
        return {"training": training_labels, "selection": labels_by_rule.get(rule, [])}


def _get_resume_stage(ckpt_path: str, environments: EnvironmentSource) -> str:
    """Return the stage that wrote `ckpt_path`, and raise if the run cannot resume from it."""
    stage = load_metadata(ckpt_path).get("stage", "training")
    require(
        stage != "chosen",
        f"--ckpt_path {ckpt_path} contains only the selected weights. Resume from last.ckpt.",
    )
    require(
        stage != "discovery" or isinstance(environments, Discovery),
        f"--ckpt_path {ckpt_path} is a discovery checkpoint. Expected --environments=discover "
        f"and no --partition, got {environments}.",
    )
    return stage


def _create_baseline(model: Classifier) -> ERM:
    """Create ERM with the initial weights, optimizer and augmentation of the untrained `model`."""
    options = {name: getattr(model, name) for name in ("network", *TRAINING_OPTIONS)}
    return ERM(**copy.deepcopy(options))


def _flatten_config(config: Any) -> Any:
    """Replace `class_path` and `init_args` by the class name and its arguments, at any depth."""
    if not isinstance(config, dict) or "class_path" not in config:
        return config
    arguments = {name: _flatten_config(item) for name, item in config.get("init_args", {}).items()}
    return {"class": config["class_path"].rpartition(".")[2], **arguments}


def _summarize_selection(selection: ModelSelection, trainer: Trainer) -> dict[str, Any]:
    if selection.epoch is None:
        return {"rule": "last", "epoch": trainer.current_epoch - 1, "score": None}
    return {"rule": selection.rule, "epoch": selection.epoch, "score": selection.score[0]}
