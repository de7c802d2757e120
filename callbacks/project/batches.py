"""Read the labels and the logits of a project's batches, and add environments to them."""

from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from feedlight.errors import FeedlightError, require
from feedlight.networks.calling import LABEL_KEYS, call_network, find_label_key

ENVIRONMENT_KEY = "environment"

LabelFunction = Callable[[Any], Any]
LogitFunction = Callable[[Any, Any], Tensor]


@dataclass(frozen=True)
class BatchFormat:
    """The conventions for tuples and dicts, or the user's functions that replace them.

    Attributes:
        label_function: Maps a batch to its labels.
        logit_function: Maps a module and a batch to logits.
    """

    label_function: LabelFunction | None = None
    logit_function: LogitFunction | None = None

    def get_labels(self, batch: Any) -> Tensor:
        """Return the labels of a batch or of one sample, shape `(N,)`.

        Args:
            batch: By default `(inputs, labels, ...)`, or a dict with one of `LABEL_KEYS`.
        """
        find_labels = self.label_function or _find_labels
        try:
            labels = torch.as_tensor(find_labels(batch))
        except (TypeError, ValueError, RuntimeError) as error:
            message = f"Cannot convert the labels to a tensor: {error}."
            raise FeedlightError(f"{message} Pass `get_labels=lambda batch: ...`.") from error
        require(
            labels.shape[1:].numel() == 1,
            f"Expected one class index per sample, got labels of shape {tuple(labels.shape)}. "
            "Pass `get_labels=lambda batch: ...`.",
        )
        return labels.flatten()

    def get_inputs(self, batch: Any) -> Any:
        """Return the argument of `compute_logits`.

        Args:
            batch: A batch on the device.
        """
        is_sequence = isinstance(batch, tuple | list)
        return batch[0] if is_sequence and not self.logit_function else batch

    def compute_logits(self, module: nn.Module, inputs: Any) -> Tensor:
        """Return a module's logits.

        Args:
            module: The project's model.
            inputs: The result of `get_inputs`.
        """
        if self.logit_function:
            return self.logit_function(module, inputs)
        try:
            return call_network(module, inputs)
        except (
            FeedlightError,
            TypeError,
            LookupError,
            AttributeError,
            NotImplementedError,
        ) as error:
            raise FeedlightError(
                f"Cannot compute logits with {type(module).__name__}.forward from "
                f"{_describe_batch(inputs)}: {error!r}. "
                "Pass `compute_logits=lambda module, batch: ...` to the callback."
            ) from error


def add_environments(batch: Any, environments: Tensor) -> Any:
    """Return a dict with the key `"environment"`, or a tuple with one more element.

    Args:
        batch: The output of a collate function.
        environments: One value per sample.
    """
    if isinstance(batch, MutableMapping):
        require(ENVIRONMENT_KEY not in batch, f"The batch already has the key {ENVIRONMENT_KEY!r}.")
        batch[ENVIRONMENT_KEY] = environments
        return batch
    require(
        type(batch) in (tuple, list),
        f"Cannot add environments to {_describe_batch(batch)}. Expected a tuple, list or dict.",
    )
    return type(batch)([*batch, environments])


def _find_labels(batch: Any) -> Any:
    if isinstance(batch, Mapping) and (key := find_label_key(batch)):
        return batch[key]
    if isinstance(batch, tuple | list) and len(batch) > 1:
        return batch[1]
    raise FeedlightError(
        f"Expected `(inputs, labels)` or a dict with one of the keys {LABEL_KEYS}, got "
        f"{_describe_batch(batch)}. Pass `get_labels=lambda batch: ...` to the callback."
    )


def _describe_batch(batch: Any) -> str:
    keys = f" with the keys {list(batch)}" if isinstance(batch, Mapping) else ""
    return f"a {type(batch).__name__}{keys}"
