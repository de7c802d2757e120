"""Call a network on a tensor or a dict of inputs, and extract the logits from its output."""

import inspect
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from torch import Tensor, nn

from feedlight.errors import FeedlightError

LABEL_KEYS = ("labels", "label", "targets", "target", "y")


def find_label_key(batch: Mapping[str, Any]) -> str | None:
    """Return the first of `LABEL_KEYS` that a dict has, or `None`.

    Args:
        batch: A batch or a sample.
    """
    return next((key for key in LABEL_KEYS if key in batch), None)


def call_network(network: nn.Module, inputs: Any) -> Tensor:
    """Return a network's logits.

    Args:
        network: Returns a tensor, a dict with the key `"logits"`, or an object with `.logits`.
        inputs: One argument, or a dict. The entries of a dict are passed as the keyword arguments
            that `forward` accepts. If `forward` has one parameter that is not among them, it gets
            the only tensor other than the labels, or else the dict.

    Raises:
        FeedlightError: If the output contains no logits.
    """
    is_mapping = not isinstance(inputs, Tensor) and isinstance(inputs, Mapping)
    output = _call_with_mapping(network, inputs) if is_mapping else network(inputs)
    if isinstance(output, Tensor):
        return output
    logits = (
        output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", None)
    )
    if not isinstance(logits, Tensor):
        raise FeedlightError(
            f"Expected {type(network).__name__} to return a tensor, a dict with 'logits' or an "
            f"object with `.logits`, got {type(output).__name__}."
        )
    return logits


def _call_with_mapping(network: nn.Module, batch: Mapping[str, Any]) -> Any:
    # Keyed by the function, because a bound method would keep its network alive.
    function = getattr(network.forward, "__func__", None)
    inspect_forward = _inspect_forward if function else _inspect_forward.__wrapped__
    names, required, takes_keywords = inspect_forward(function or network.forward, bool(function))
    # Without the labels, a Hugging Face model skips its loss.
    inputs = {k: v for k, v in batch.items() if k not in LABEL_KEYS or k in required}
    if len(required) == 1 and required[0] not in batch:
        tensors = [value for value in inputs.values() if isinstance(value, Tensor)]
        return network(*tensors) if len(tensors) == 1 and required != ["batch"] else network(batch)
    if not takes_keywords:
        inputs = {name: inputs[name] for name in names if name in inputs}
    return network(**inputs)


@lru_cache(maxsize=32)
def _inspect_forward(function: Any, has_self: bool) -> tuple[list[str], list[str], bool]:
    """Return the named parameters, the required ones, and whether it takes `**kwargs`."""
    parameters = list(inspect.signature(function).parameters.values())[has_self:]
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    required = [p.name for p in named if p.default is p.empty]
    return [p.name for p in named], required, any(p.kind == p.VAR_KEYWORD for p in parameters)
