"""The changes that pruning and fine-tuning callbacks make to a network during training."""

from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import nn
from torch.nn.utils import prune
from torch.optim import Optimizer

from feedlight.networks.pruning import find_pruned_names, merge_pruning_masks
from feedlight.storage.checkpoints import add_metadata, get_metadata


class NetworkState(Callback):
    """A callback that keeps pruning and unfreezing in effect after resuming, and on all ranks.

    Lightning's checkpoints omit the pruning masks and the frozen layers, so in a resumed run,
    pruned weights would grow back and unfrozen layers would be frozen again. DDP ignores the
    gradients of parameters that were frozen when fitting started.

    It must follow the callbacks that modify the network.
    """

    def __init__(self) -> None:
        self._resumed_state: dict[str, Any] | None = None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._initial_names = set(pl_module.state_dict())
        self._initially_frozen = [item for item in pl_module.parameters() if not item.requires_grad]

    def on_before_optimizer_step(
        self, trainer: Trainer, pl_module: LightningModule, optimizer: Optimizer
    ) -> None:
        for parameter in self._initially_frozen:
            if parameter.grad is not None:
                parameter.grad = trainer.strategy.reduce(parameter.grad, reduce_op="mean")

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict) -> None:
        weights = pl_module.state_dict()
        names = [name for name in find_pruned_names(weights) if name in self._initial_names]
        state = {
            "pruned": {name: (weights[f"{name}_orig"], weights[f"{name}_mask"]) for name in names},
            "requires_grad": {
                name: parameter.requires_grad for name, parameter in pl_module.named_parameters()
            },
            "track_running_stats": {
                name: layer.track_running_stats
                for name, layer in pl_module.named_modules()
                if hasattr(layer, "track_running_stats")
            },
        }
        add_metadata(checkpoint, network_state=state)
        if names:
            checkpoint["state_dict"] = merge_pruning_masks(checkpoint["state_dict"], names)

    def on_load_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict) -> None:
        self._resumed_state = get_metadata(checkpoint).get("network_state")

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Not earlier: the optimizer must get the same parameters, in the same order, as before.
        if (state := self._resumed_state) is not None:
            _restore_state(pl_module, state)
        self._resumed_state = None


def _restore_state(module: nn.Module, state: dict[str, Any]) -> None:
    for name, (unmasked, mask) in state["pruned"].items():
        path, _, attribute = name.rpartition(".")
        with torch.no_grad():
            parameter = module.get_parameter(name).copy_(unmasked)
        prune.custom_from_mask(module.get_submodule(path), attribute, mask.to(parameter.device))
    for name, parameter in module.named_parameters():
        parameter.requires_grad_(state["requires_grad"].get(name, parameter.requires_grad))
    for name, is_tracking in state["track_running_stats"].items():
        module.get_submodule(name).track_running_stats = is_tracking
