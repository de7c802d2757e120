"""A user's scikit-learn estimator, torch module or function."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from feedlight.audit.audited_models.class_names import create_class_error, find_class_indices
from feedlight.audit.modalities.base import Modality
from feedlight.errors import require
from feedlight.losses import to_class_logits

CHUNK_SIZE = 1024


class PythonModel:
    """A model that the audit calls on raw inputs.

    Args:
        model: A torch module that returns logits; an object with `predict`; or a function that
            returns classes, or one score per class in the order of the audit's classes.
        modality: The data, which determines the form of the inputs.
    """

    is_external = True

    def __init__(self, model: Any, modality: Modality) -> None:
        self.model = model
        self.modality = modality
        self.classes = modality.data.samples.classes
        self.name = getattr(model, "__name__", type(model).__name__)
        self.function: Any = model if callable(model) else getattr(model, "predict", None)
        require(self.function, f"Expected `model` to be callable or have `predict`, got {model!r}.")
        self.predict("val", torch.arange(1))  # Fails before any training if the inputs do not fit.

    def predict(self, split: str, indices: Tensor) -> Tensor:
        """Return the model's classes. See `AuditedModel`.

        Args:
            split: The name of the split.
            indices: Sample indices of shape `(N,)`.
        """
        chunks = (self._read_inputs(split, chunk) for chunk in indices.split(CHUNK_SIZE))
        return torch.cat([self._predict_batch(batch) for batches in chunks for batch in batches])

    def predict_swapped(
        self, feature_indices: Sequence[int], indices: Tensor, donors: Tensor
    ) -> Tensor:
        """Return the model's classes for modified inputs. See `AuditedModel`.

        Args:
            feature_indices: The input features to replace.
            indices: Validation sample indices of shape `(N,)`.
            donors: The validation samples from which those features are taken, of shape `(N,)`.
        """
        (inputs,), (others,) = (self._read_inputs("val", rows) for rows in (indices, donors))
        return self._predict_batch(self.modality.swap_model_inputs(inputs, others, feature_indices))

    def _read_inputs(self, split: str, indices: Tensor) -> list[Any]:
        return self.modality.read_model_inputs(split, indices, self.model)

    def _predict_batch(self, inputs: Any) -> Tensor:
        is_module = isinstance(self.model, nn.Module)
        outputs = _run_module(self.model, inputs) if is_module else self.function(inputs)
        outputs = np.asarray(outputs.detach().cpu() if isinstance(outputs, Tensor) else outputs)
        require(
            outputs.ndim and len(outputs) == len(inputs),
            f"Expected `model` to return {len(inputs)} predictions, got shape {outputs.shape}.",
        )
        outputs = outputs.reshape(len(outputs), -1)
        is_numeric = outputs.dtype.kind == "f" and not np.isnan(outputs).any()
        if is_numeric and outputs.shape[1] == len(self.classes):
            # A bound `predict_proba` orders its columns like its estimator's `classes_`.
            order = getattr(getattr(self.model, "__self__", None), "classes_", self.classes)
            outputs = np.asarray(order)[outputs.argmax(1), None]
        values = pd.Series(outputs[:, 0])
        if outputs.shape[1] == 1:
            if (indices := find_class_indices(values, self.classes)) is not None:
                return indices
            if is_numeric and len(self.classes) == 2 and values.between(0, 1).all():
                return torch.tensor(values.to_numpy() > 0.5).long()
        raise create_class_error("`model`", values, self.classes)


@torch.no_grad()
def _run_module(module: nn.Module, inputs: Any) -> Tensor:
    """Run a module in evaluation mode on its own device, and restore its mode."""
    if isinstance(inputs, pd.DataFrame):
        names = list(inputs.select_dtypes(exclude=["number", "bool"]))
        require(not names, f"A torch `model` needs numeric columns, got {names}. Wrap it.")
        inputs = inputs.to_numpy(float)
    parameter = next(module.parameters(), torch.empty(0))
    inputs = (
        inputs.tolist() if isinstance(inputs, pd.Series) else torch.as_tensor(inputs).to(parameter)
    )
    modes = {submodule: submodule.training for submodule in module.modules()}
    try:
        return to_class_logits(module.eval()(inputs))
    finally:
        for submodule, is_training in modes.items():
            submodule.training = is_training
