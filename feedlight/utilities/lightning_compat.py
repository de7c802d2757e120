"""Every use of a Lightning attribute that is private or undocumented.

Nothing here has a fallback: if Lightning renames an attribute, the call raises.
"""

from collections.abc import Callable, Mapping
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor

TRANSFER_HOOKS = ("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer")


class LightningCLIMixin:
    """A mixin that overrides and calls private methods of `LightningCLI`.

    It must precede `LightningCLI` in the list of base classes.

    Args:
        *args: Arguments of `LightningCLI`.
        **kwargs: Arguments of `LightningCLI`.

    Raises:
        RuntimeError: If `LightningCLI` does not define `_parse_ckpt_path`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # The override below is a security control, and a rename would disable it silently.
        if not hasattr(super(), "_parse_ckpt_path"):
            raise RuntimeError(
                "Expected LightningCLI to define `_parse_ckpt_path`. This version of Lightning is "
                "not supported, because it could import classes that a checkpoint names."
            )
        super().__init__(*args, **kwargs)

    def _parse_ckpt_path(self) -> None:
        """Do nothing: Lightning would import any class in the checkpoint's hyperparameters."""

    def get_subcommand_parser(self, subcommand: str) -> Any:
        """Look up the parser of a subcommand.

        Args:
            subcommand: For example `"fit"`.

        Returns:
            Its `LightningArgumentParser`.
        """
        return self._parser(subcommand)  # type: ignore[attr-defined]


def get_start_method(trainer: Trainer) -> str | None:
    """Look up how a Trainer launches its ranks.

    Args:
        trainer: The Trainer to inspect.

    Returns:
        `"popen"`, `"spawn"`, `"fork"` or `"forkserver"` under DDP, otherwise `None`.
    """
    return trainer.strategy._start_method if isinstance(trainer.strategy, DDPStrategy) else None


def get_next_epoch(trainer: Trainer) -> int:
    """Look up the epoch that a new training loader will serve.

    After resuming, `trainer.current_epoch` can still be the previous epoch.

    Args:
        trainer: The Trainer that requests the loader.

    Returns:
        The value that Lightning will pass to the sampler's `set_epoch`.
    """
    return trainer.fit_loop.epoch_progress.current.processed  # type: ignore[attr-defined]


def request_loaders(trainer: Trainer) -> dict[str, Any]:
    """Request the project's loaders, before Lightning or a callback has changed them.

    Args:
        trainer: A Trainer whose module and data module have been set up.

    Returns:
        The `"train"` loader, and the first `"val"` loader if there is one.
    """
    source = trainer.fit_loop._data_source
    loaders = {"train": type(source).dataloader(source)}
    source = trainer.fit_loop.epoch_loop.val_loop._data_source
    if source.is_defined() and (val := source.dataloader()) not in (None, []):
        loaders["val"] = val[0] if isinstance(val, list | tuple) else val
    return loaders


def transform_training_loader(trainer: Trainer, transform: Callable[[Any], Any] | None) -> None:
    """Apply a function to the training loader whenever the Trainer requests it.

    Args:
        trainer: The Trainer to modify.
        transform: Maps the project's loader to the one to use. `None` removes the function.
    """
    source = trainer.fit_loop._data_source
    vars(source).pop("dataloader", None)
    if transform:
        request = source.dataloader
        vars(source)["dataloader"] = lambda: transform(request())


def create_batch_transfer(trainer: Trainer, module: LightningModule) -> Callable[[Any], Any]:
    """Return a function that moves a batch to the device through all three transfer hooks.

    Args:
        trainer: Provides the device and the precision.
        module: The Trainer's module.
    """
    convert_input = trainer.precision_plugin.convert_input
    owners = module, trainer.datamodule  # type: ignore[attr-defined]
    has_hook = any(is_overridden(name, owner) for name in TRANSFER_HOOKS for owner in owners)
    if module.device.type == "cpu" and not has_hook:
        return convert_input  # The default hooks would take as long as a small network.
    return lambda batch: trainer.strategy.batch_to_device(
        module._on_before_batch_transfer(convert_input(batch))
    )


def update_callback_metrics(trainer: Trainer, metrics: Mapping[str, Tensor]) -> None:
    """Make values visible to callbacks that monitor them, without `LightningModule.log`.

    This relies on `trainer.callback_metrics` returning Lightning's own dict, not a copy.

    Args:
        trainer: The running Trainer.
        metrics: Scalar tensors by name.
    """
    trainer.callback_metrics.update(metrics)
