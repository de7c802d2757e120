"""With any callback, the validated weights are the ones that are selected, tested and saved."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import (
    BackboneFinetuning,
    BaseFinetuning,
    EMAWeightAveraging,
    ModelPruning,
    StochasticWeightAveraging,
    WeightAveraging,
)
from torch import nn

from feedlight.callbacks import FeedPartitionCallback, ModelSelection
from feedlight.modules import AFR, ERM, Erasure, Reference, VREx
from feedlight.networks import MLP
from feedlight.training.experiment import Discovery, Experiment
from feedlight.training.run import Run
from tests.support.helpers import (
    SyntheticDataModule,
    assert_same_run,
    create_trainer,
    load_checkpoint,
)


class CustomNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU())
        self.head = nn.Linear(8, 2)

    def forward(self, inputs):
        return self.head(self.backbone(inputs))


class UnfreezeBackbone(BaseFinetuning):
    def freeze_before_training(self, pl_module):
        self.freeze(pl_module.backbone, train_bn=False)

    def finetune_function(self, pl_module, epoch, optimizer):
        if epoch == 1:
            self.unfreeze_and_add_param_group(pl_module.backbone, optimizer)


class NegateWeights(Callback):
    """Replaces the weights after the selection, as hand-written averaging callbacks do."""

    def on_fit_end(self, trainer, pl_module):
        list(pl_module.parameters())[-2].data.neg_()

    def on_test_start(self, trainer, pl_module):
        list(pl_module.parameters())[-2].data.zero_()


class CopyCheckpoint(Callback):
    """Keeps the checkpoint from which the last epoch starts."""

    def on_train_epoch_start(self, trainer, pl_module):
        if trainer.current_epoch == 3 and not trainer.ckpt_path:
            shutil.copy(Path(trainer.default_root_dir, "checkpoints/last.ckpt"), "epoch_2.ckpt")


create_pruning = partial(
    ModelPruning, "l1_unstructured", amount=0.2, use_lottery_ticket_hypothesis=False
)
CALLBACKS = {
    "average": WeightAveraging,
    "ema": partial(EMAWeightAveraging, decay=0.8),
    "swa": partial(StochasticWeightAveraging, 0.02, swa_epoch_start=2),
    "pruning": create_pruning,
    "masks": partial(
        create_pruning,
        parameter_names=["weight"],
        make_pruning_permanent=False,
        prune_on_train_epoch_end=False,
    ),
    "backbone": partial(BackboneFinetuning, unfreeze_backbone_at_epoch=1),
    "finetuning": UnfreezeBackbone,
    "negation": NegateWeights,
}
NETWORKS = {"lazy": partial(MLP, [8]), "custom": CustomNetwork}
OBJECTIVES = {"VREx": VREx, "Erasure": Erasure, "AFR": partial(AFR, head_steps=5)}
CASES = [
    *((callback, "lazy", "VREx", "last") for callback in CALLBACKS),
    *((callback, "custom", "VREx", "worst_cell") for callback in CALLBACKS),
    ("average", "lazy", "Erasure", "worst_cell"),
    *((callback, "lazy", "AFR", "last") for callback in ("ema", "swa", "pruning")),
]

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.slow]


def create_experiment(callback, network="lazy", objective="VREx"):
    callbacks = [CALLBACKS[callback](), CopyCheckpoint()] if callback else []
    options = {"accelerator": "cpu", "max_epochs": 4, "num_sanity_val_steps": 0, "logger": False}
    options |= {"enable_progress_bar": False, "enable_model_summary": False}
    model = OBJECTIVES[objective](network=NETWORKS[network](), lr=0.05)
    data = SyntheticDataModule(batch_size=300)
    return Experiment(model, data, Run(options | {"callbacks": callbacks}, {}))


@pytest.mark.slow
@pytest.mark.parametrize(("callback", "network", "objective", "rule"), CASES)
def test_fit_reports_metrics_of_saved_weights_and_resumes(callback, network, objective, rule):
    create = partial(create_experiment, callback, network, objective)
    experiment = create()
    results = experiment.fit("true_groups", rule, False, None)
    directory = experiment.run.output_directory
    best_path = str(directory / "checkpoints/best.ckpt")
    for split, section in {"val": "validation", "test": "test"}.items():
        assert create().evaluate(split, best_path)[section] == results[section]
    model = type(experiment.model).load_from_checkpoint(best_path, network=NETWORKS[network]())
    torch.testing.assert_close(model.state_dict(), experiment.model.state_dict(), rtol=0, atol=0)
    for path in ("epoch_2.ckpt", str(directory / "checkpoints/last.ckpt")):
        (resumed := create()).fit(None, rule, False, path)
        assert_same_run(resumed.run.output_directory, directory, may_have_trained=True)


def test_fit_keeps_stochastic_average_under_rule_last():
    (experiment := create_experiment("swa")).fit("given", "last", False, None)
    directory = experiment.run.output_directory
    state = load_checkpoint(directory, "last.ckpt")["callbacks"]["StochasticWeightAveraging"]
    average = state["average_model_state"]
    torch.testing.assert_close(load_checkpoint(directory)["state_dict"], dict(average))


@pytest.mark.slow
def test_checkpoint_config_restores_callback_arguments(run):
    callbacks = [
        {"class_path": "StochasticWeightAveraging", "init_args": {"swa_lrs": 0.01}},
        {"class_path": "ModelPruning", "init_args": {"pruning_fn": "l1_unstructured"}},
        {"class_path": "BackboneFinetuning"},
    ]
    options = ["--environments=given", "--trainer.max_epochs=1", "--trainer.logger=false"]
    cli = run.fit(*options, f"--trainer.callbacks={json.dumps(callbacks)}")
    resumed = run("fit", "--ckpt_path", cli.run.output_directory / "checkpoints/last.ckpt")
    assert resumed.run.config["trainer"]["callbacks"] == cli.run.config["trainer"]["callbacks"]


def test_selection_keeps_averaged_weights_with_plain_trainer():
    model, selection = ERM(MLP([8])), ModelSelection("accuracy")
    trainer = create_trainer(max_epochs=1, callbacks=[EMAWeightAveraging(), selection])
    trainer.fit(model, SyntheticDataModule(batch_size=50))
    trainer.save_checkpoint("average.ckpt", weights_only=False)
    average = torch.load("average.ckpt", weights_only=True)["state_dict"]
    assert average
    torch.testing.assert_close(selection.weights, average, rtol=0, atol=0)


@pytest.mark.parametrize("callback", ["ema", "swa", "pruning", "backbone"])
def test_discovery_supports_callback(callback):
    reference = Reference(network=MLP([64]), lr=0.01)
    discovery = Discovery(reference, FeedPartitionCallback(), callbacks=[CALLBACKS[callback]()])
    results = create_experiment(None).discover(discovery, None)
    assert results["partition"]["sufficiency_gap"] > 0.95
