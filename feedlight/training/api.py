"""Run both stages from Python, on objects instead of a config."""

import copy
from pathlib import Path
from typing import Any, Literal

from lightning.pytorch import Trainer
from torch import nn

from feedlight.callbacks import FeedPartitionCallback
from feedlight.callbacks.discovery.base import validate_strategy
from feedlight.callbacks.selection import SelectionRule
from feedlight.data.environments import ENVIRONMENT_SOURCES
from feedlight.datamodules import Datasets, EnvironmentDataModule, Photographs
from feedlight.errors import require
from feedlight.modules import Classifier, LogitAdjustment, Reference
from feedlight.modules.references.reference import DEFAULT_LR
from feedlight.networks.default import DefaultNetwork
from feedlight.seeding import get_run_seed, seed_temporarily
from feedlight.training.experiment import Discovery, Experiment
from feedlight.training.run import TRAINER_DEFAULTS, Run, copy_shared_options
from feedlight.utilities.warning_filters import suppress_lightning_warnings


@suppress_lightning_warnings()
def fit(
    model: nn.Module,
    data: Any,
    *,
    environments: Discovery
    | Path
    | Literal["given", "random", "true_groups", "none"]
    | None = None,
    selection: SelectionRule = "worst_cell",
    baseline: bool = False,
    seed: int | None = None,
    **trainer_options: Any,
) -> dict[str, Any]:
    """Discover environments, train on them and test, as the `fit` command does.

    Afterward, `model` has the selected weights.

    Args:
        model: An objective such as `VREx(network=..., lr=...)`, or any network, which is then
            trained with `LogitAdjustment`'s defaults.
        data: An `EnvironmentDataModule` such as `Datasets(train, val, test)`, or one dataset, from
            which validation and test samples are held out.
        environments: A discovery stage, the path of a `partition.csv`, or another source. By
            default, FEED trains a copy of the given network as its reference, or else the default
            reference, which it also uses on the frozen features of image files.
        selection: The validation metric that selects the final model.
        baseline: Whether to also train and report ERM.
        seed: The seed of the run. Defaults to that of `seed_everything`, or else 0.
        **trainer_options: Arguments of Lightning's `Trainer`. The run's directory is created in
            `default_root_dir`, which defaults to `runs`.

    Returns:
        The contents of `results.json`, and the run's `"output_directory"`.
    """
    if isinstance(environments, str) and environments.endswith(".csv"):
        environments = Path(environments)
    require(
        not isinstance(environments, str) or environments in ENVIRONMENT_SOURCES,
        f"Expected `environments` in {[*ENVIRONMENT_SOURCES]} or a CSV path, got {environments!r}.",
    )
    with seed_temporarily(get_run_seed() if seed is None else seed):
        model = model if isinstance(model, Classifier) else LogitAdjustment(model)
        data = data if isinstance(data, EnvironmentDataModule) else Datasets(data)
        options = TRAINER_DEFAULTS | trainer_options
        probe = Trainer(**copy_shared_options(options), logger=False, enable_checkpointing=False)
        validate_strategy(probe)
        run = Run(options, {"model": model.describe_config()}, probe.is_global_zero)
        environments = environments or _create_default_discovery(model, data)
        results = Experiment(model, data, run).fit(environments, selection, baseline, None)
    return results | {"output_directory": str(run.output_directory)}


def _create_default_discovery(model: Classifier, data: EnvironmentDataModule) -> Discovery:
    has_features = isinstance(data, Photographs) and data.reference_backbone
    if has_features or isinstance(model.network, DefaultNetwork):
        return Discovery(Reference(), FeedPartitionCallback())
    # A pretrained network needs the small learning rate that the user has chosen for it.
    reference = Reference(
        network=copy.deepcopy(model.network),
        lr=min(model.lr, DEFAULT_LR),
        optimizer=model.optimizer,
    )
    return Discovery(reference, FeedPartitionCallback())
