"""What Lightning's callbacks expect of a module: existing layers, and a `backbone`."""

from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import BaseFinetuning
from torch import nn


class NetworkBuilder(Callback):
    """A callback that builds a `Classifier`'s networks. It must precede all other callbacks.

    Lightning calls the `setup` of callbacks before that of the module, so they would copy, prune
    or freeze a lazy network that has no layers yet.
    """

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        if not hasattr(pl_module, "build_networks"):
            return
        pl_module.build_networks()
        if has_finetuning_callback(trainer) and not hasattr(pl_module, "backbone"):
            # Bypass registration, which would add a second key per tensor to the state dict.
            vars(pl_module)["backbone"] = find_backbone(pl_module.get_network())


def has_finetuning_callback(trainer: Any) -> bool:
    """Return whether a callback freezes parameters and adds them to the optimizer later.

    Args:
        trainer: The Trainer to inspect.
    """
    return any(isinstance(callback, BaseFinetuning) for callback in trainer.callbacks)


def find_backbone(network: nn.Module) -> nn.Module:
    """Return the network's `backbone`, or else all its layers but the last one with parameters.

    Args:
        network: A network that has been built.
    """
    if isinstance(backbone := getattr(network, "backbone", None), nn.Module):
        return backbone
    layers = [child for child in network.children() if list(child.parameters())]
    return nn.ModuleList([*layers[:-1], *map(find_backbone, layers[-1:])])
