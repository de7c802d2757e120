"""A `LightningCLI` whose `fit` runs discovery, training and the test."""

import os
import pkgutil
import secrets
import sys
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import yaml
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from feedlight.backbones.loading import resolve_local_backbones
from feedlight.callbacks import FeedPartitionCallback, PartitionCallback
from feedlight.callbacks.discovery.base import validate_strategy
from feedlight.callbacks.selection import SelectionRule
from feedlight.cli.config_dump import UNSERIALIZABLE_PREFIX, repair_callback_arguments
from feedlight.cli.formatting import format_results, print_data_summary
from feedlight.cli.option_validation import validate_option_conflicts
from feedlight.commands.arguments import resolve_arguments
from feedlight.commands.parser import COMMANDS
from feedlight.datamodules import Datasets, EnvironmentDataModule
from feedlight.errors import require
from feedlight.modules import Classifier, Reference
from feedlight.modules.references.reference import DEFAULT_LR
from feedlight.training.experiment import Discovery, Experiment
from feedlight.training.run import TRAINER_DEFAULTS, Run, copy_shared_options
from feedlight.utilities.arguments import get_class_path
from feedlight.utilities.lightning_compat import LightningCLIMixin
from feedlight.utilities.precision import select_precision

DESCRIPTIONS = COMMANDS | {"predict": "Write a checkpoint's predictions for the test split."}


@dataclass
class ExperimentOptions:
    """Experiment options.

    Args:
        environments: The source of the environments: discovery, the dataset, a random split,
            the true attribute, or none.
        partition: A `partition.csv` to load the environments from instead.
        selection: The validation metric that selects the final model.
        baseline: Whether to also train and report ERM, with the same network and training budget.
        auto_precision: Whether to use bf16-mixed if the hardware supports it and
            `trainer.precision` is not set.
    """

    environments: Literal["discover", "given", "random", "true_groups", "none"] = "discover"
    partition: str | None = None
    selection: SelectionRule = "worst_cell"
    baseline: bool = False
    auto_precision: bool = False


class FeedlightCLI(LightningCLIMixin, LightningCLI):
    """A command-line interface that parses and runs its arguments on construction.

    Args:
        args: The subcommand and its options. Defaults to `sys.argv[1:]`.

    Attributes:
        options: The subcommand's options, with classes instantiated.
        run: The `Run`, which holds the output directory.
        experiment: The `Experiment`, which runs the stages.
        results: The contents of `results.json`.
    """

    def __init__(self, args: Sequence[str] | None = None) -> None:
        self.args = list(sys.argv[1:] if args is None else args)
        parser_kwargs: dict[str, Any] = {
            "prog": "feedlight",
            "epilog": "feedlight --help lists all commands.",
        }
        for name in LightningCLI.subcommands():
            # The generated usage would put fifty lines before every error message.
            usage = f"feedlight {name} --{'config' if name == 'fit' else 'ckpt_path'} FILE"
            parser_kwargs[name] = {"description": DESCRIPTIONS[name], "usage": f"{usage} [options]"}
        super().__init__(
            Classifier,
            EnvironmentDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            seed_everything_default=0,
            trainer_defaults=TRAINER_DEFAULTS,
            parser_kwargs=parser_kwargs,
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        """Return only the requested subcommand, since each parser takes 0.1 s to build."""
        hidden = {"weights_only", "verbose", "return_predictions"}
        commands = {name: skipped | hidden for name, skipped in LightningCLI.subcommands().items()}
        return {name: commands[name] for name in self.args[:1] if name in commands} or commands

    def init_parser(self, **kwargs: Any) -> LightningArgumentParser:
        """Create a parser, ignoring the `parser_kwargs` of subcommands that were not built."""
        kwargs = {key: value for key, value in kwargs.items() if key not in COMMANDS}
        return super().init_parser(**kwargs)

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_class_arguments(ExperimentOptions, instantiate=False)
        parser.add_subclass_arguments(
            Reference, "discovery.reference", default=_get_class_config(Reference)
        )
        parser.add_subclass_arguments(
            PartitionCallback,
            "discovery.partitioner",
            default=_get_class_config(FeedPartitionCallback),
            skip={"dataset", "labels", "val_dataset", "get_labels", "compute_logits"},
        )
        parser.add_argument(
            "--discovery.max_epochs",
            type=int | None,
            help="Reference model epochs, including warm-up. Default: 5 (FEED: up to 30).",
        )
        parser.add_argument(
            "--discovery.callbacks",
            type=list[Callback],
            default=[],
            help="Extra callbacks for the discovery stage. trainer.callbacks apply to training.",
        )
        # Instantiated later than in LightningCLI: lazy networks have no parameters before `setup`.
        parser.add_subclass_arguments(Optimizer, "optimizer", instantiate=False, skip={"params"})
        parser.add_subclass_arguments(
            LRScheduler, "lr_scheduler", instantiate=False, skip={"optimizer"}
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        """Parse and validate the options, and resolve the defaults that depend on other options."""
        self.config = parser.parse_args(resolve_arguments(self.args))
        command = self.config.subcommand
        options = self.config[command]
        require(command == "fit" or options.ckpt_path, f"`{command}` requires --ckpt_path.")
        require(
            options.optimizer or not options.lr_scheduler, "--lr_scheduler requires --optimizer."
        )
        if command == "fit":
            defaults = self.get_subcommand_parser(command).get_defaults()
            validate_option_conflicts(options, defaults, self.get_explicit_options())
        discovery = options.discovery
        if pkgutil.resolve_name(discovery.reference.class_path) is Reference:
            partitioner_class = pkgutil.resolve_name(discovery.partitioner.class_path)
            discovery.reference.class_path = partitioner_class.reference_class
        if command == "fit" and options.environments == "discover" and options.partition is None:
            _default_to_model_network(options)
        if isinstance(options.seed_everything, bool):
            options.seed_everything = _generate_seed()
        if options.auto_precision and not (options.trainer.precision or options.trainer.plugins):
            options.trainer.precision = select_precision(options.trainer.accelerator)

    def get_explicit_options(self) -> Collection[str]:
        """Return the names of the options that were passed as flags and override config files."""
        flags = (arg.partition("=")[0] for arg in self.args if arg.startswith("--"))
        return [flag.removeprefix("--").removesuffix("+") for flag in flags]

    def dump_config(self) -> dict[str, Any]:
        """Return all options of the subcommand, including defaults, as built-in types."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", rf"(?s).*{UNSERIALIZABLE_PREFIX}")
            config = yaml.safe_load(self.parser.dump(self.config, skip_none=False))
        repair_callback_arguments(config := config.get(self.subcommand, config))
        return resolve_local_backbones(config)

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        """Create a Trainer that only validates the hardware options and determines the rank."""
        options = dict(self.config_init[str(self.subcommand)].trainer.items())
        trainer = Trainer(**copy_shared_options(options), logger=False, enable_checkpointing=False)
        validate_strategy(trainer)
        return trainer

    def after_instantiate_classes(self) -> None:
        """Create the run directory and the experiment."""
        self.options = self.config_init[str(self.subcommand)]
        trainer_options = dict(self.options.trainer.items())
        self.run = Run(trainer_options, self.dump_config(), self.trainer.is_global_zero)
        self.experiment = Experiment(self.model, self.datamodule, self.run)

    def create_discovery(self) -> Discovery:
        """Return the discovery stage that the `discovery` options describe."""
        return Discovery(**dict(self.options.discovery.items()))

    def fit(self, ckpt_path: str | None = None, **_: Any) -> None:
        """Assign environments, train on them, and test the selected model.

        Args:
            ckpt_path: The checkpoint to resume from.
        """
        options = self.options
        if options.optimizer:
            self.model.optimizer = _create_factory(options.optimizer)
            scheduler = options.lr_scheduler
            self.model.schedule = _create_factory(scheduler) if scheduler else "constant"
        environments = options.environments
        if options.partition is not None:
            environments = Path(options.partition)
        elif environments == "discover":
            environments = self.create_discovery()
        if self.run.is_global_zero:
            print_data_summary(self.datamodule)
        results = self.experiment.fit(environments, options.selection, options.baseline, ckpt_path)
        self._report_results(results)

    def validate(self, ckpt_path: str, **_: Any) -> None:
        """Evaluate a checkpoint on the validation split.

        Args:
            ckpt_path: The checkpoint to evaluate.
        """
        self._report_results(self.experiment.evaluate("val", ckpt_path))

    def test(self, ckpt_path: str, **_: Any) -> None:
        """Evaluate a checkpoint on the test splits.

        Args:
            ckpt_path: The checkpoint to evaluate.
        """
        self._report_results(self.experiment.evaluate("test", ckpt_path))

    def predict(self, ckpt_path: str, **_: Any) -> None:
        """Write a checkpoint's predictions for the test split.

        Args:
            ckpt_path: The checkpoint to load.
        """
        self._report_results(self.experiment.predict(ckpt_path))

    def _report_results(self, results: dict[str, Any]) -> None:
        self.results = results
        if self.run.is_global_zero:
            print(format_results(results, self.run.output_directory))


def _get_class_config(cls: type) -> dict[str, str]:
    return {"class_path": get_class_path(cls)}


def _default_to_model_network(options: Any) -> None:
    """With `Datasets`, only the user's network is known to accept the inputs."""
    model, reference = options.model.init_args, options.discovery.reference.init_args
    is_datasets = issubclass(pkgutil.resolve_name(options.data.class_path), Datasets)
    if is_datasets and model.get("network") and not reference.get("network"):
        reference.network = model.network.clone()
        reference.lr = reference.lr or min(DEFAULT_LR, model.get("lr") or DEFAULT_LR)


def _create_factory(config: Any) -> partial:
    return partial(pkgutil.resolve_name(config.class_path), **config.as_dict().get("init_args", {}))


def _generate_seed() -> int:
    if "PL_GLOBAL_SEED" in os.environ:  # set by Lightning for the ranks that it launches
        return int(os.environ["PL_GLOBAL_SEED"])
    require(
        "WORLD_SIZE" not in os.environ and "SLURM_NTASKS" not in os.environ,
        "Expected an integer --seed_everything, got a boolean: all ranks must build the same data.",
    )
    return secrets.randbits(32)
