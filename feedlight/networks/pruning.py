"""Support for `torch.nn.utils.prune`, which splits `weight` into `weight_orig` and a mask."""

from collections.abc import Collection, Mapping

from torch import Tensor, nn
from torch.nn.utils import prune


def find_pruned_names(state: Mapping[str, Tensor]) -> list[str]:
    """Return the names that the pruned parameters of a state dict had before pruning.

    Args:
        state: A module's state dict.
    """
    names = (key.removesuffix("_orig") for key in state if key.endswith("_orig"))
    return [name for name in names if f"{name}_mask" in state]


def merge_pruning_masks(state: Mapping[str, Tensor], names: Collection[str]) -> dict[str, Tensor]:
    """Convert a state dict, so that it loads into a module that is not pruned.

    Args:
        state: The state dict of a module that may be pruned.
        names: The keys of the expected state dict. The masks of other parameters are kept.

    Returns:
        A new state dict, in which each pruned parameter is multiplied by its mask.
    """
    merged = dict(state)
    for name in find_pruned_names(state):
        if name in names:
            merged[name] = merged.pop(f"{name}_orig") * merged.pop(f"{name}_mask")
    return merged


def remove_pruning_masks(module: nn.Module, names: Collection[str]) -> None:
    """Make pruning permanent, so that the parameters have their original names again.

    Args:
        module: The module to modify.
        names: The parameters to restore, if they are pruned.
    """
    for name in find_pruned_names(module.state_dict()):
        if name in names:
            path, _, attribute = name.rpartition(".")
            prune.remove(module.get_submodule(path), attribute)


def compute_masked_weight(layer: nn.Module) -> Tensor:
    """Return a layer's weight, for code that bypasses `forward`, where pruning applies the mask.

    Args:
        layer: A layer with a `weight`, which may be pruned.
    """
    if hasattr(layer, "weight_mask"):
        return layer.get_parameter("weight_orig") * layer.get_buffer("weight_mask")
    return layer.get_parameter("weight")
