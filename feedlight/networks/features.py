"""Extraction of a network's features, defined as the input of its last linear layer."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from feedlight.errors import require
from feedlight.networks.calling import call_network


def find_last_linear(network: nn.Module) -> nn.Linear:
    """Return the network's head, which is assumed to be the last registered `nn.Linear`.

    Args:
        network: The network to search.

    Raises:
        FeedlightError: If the network has no `nn.Linear`.
    """
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
    require(layers, f"Expected `network` to end in `nn.Linear`, got {type(network).__name__}.")
    return layers[-1]


def compute_logits_and_features(
    network: nn.Module, inputs: Any, call: Callable[[nn.Module, Any], Tensor] = call_network
) -> tuple[Tensor, Tensor]:
    """Run one forward pass, and capture the input of the network's head.

    Args:
        network: A network that returns the output of its last `nn.Linear`.
        inputs: A batch of shape `(N, ...)`, or a dict of such.
        call: Maps `network` and `inputs` to logits.

    Returns:
        The logits of shape `(N, C)`, and the features of shape `(N, D)`.

    Raises:
        FeedlightError: If the logits are not the head's output, or the features are not 2D.
    """
    calls: list[tuple[Tensor, Tensor]] = []
    head = find_last_linear(network)
    with head.register_forward_hook(lambda _, args, output: calls.append((output, args[0]))):
        logits = call(network, inputs)
    is_valid = calls and calls[-1][0].data_ptr() == logits.data_ptr() and calls[-1][1].ndim == 2
    require(is_valid, "Expected `network` to return the unmodified output of its last `nn.Linear`.")
    return logits, calls[-1][1]
