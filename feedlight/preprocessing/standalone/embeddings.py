"""Check embeddings and convert them to a model's input tensor. Requires torch and NumPy."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from feedlight.preprocessing.standalone.checks import InputReport, compute_tolerated_count

MAX_ROW_Z_SCORE = 30


def prepare(array: Any, inputs: dict[str, Any], check_inputs: bool = True) -> torch.Tensor:
    """Convert embeddings to the input of an exported model.

    Args:
        array: An array of shape `(N, ...)`.
        inputs: The value of `"inputs"` in the model's `model.json`.
        check_inputs: Whether to reject embeddings that differ from the training data.

    Returns:
        `float32` values of shape `(N, D)`.

    Raises:
        ValueError: The number of features is wrong, or the check fails.
    """
    rows = torch.from_numpy(np.array(array, np.float32)).flatten(1)
    if rows.shape[1] != (expected := len(inputs["centre"])):
        raise ValueError(f"Expected {expected} features, got {rows.shape[1]}.")
    if check_inputs:
        check_embeddings([rows], inputs).finish()
    return rows


def compute_row_magnitudes(rows: torch.Tensor) -> torch.Tensor:
    """Return the root mean square of each row, in which non-finite values count as 0.

    Args:
        rows: Values of shape `(N, D)`.
    """
    return rows.nan_to_num(0, 0, 0).norm(dim=1) / rows.shape[1] ** 0.5


def check_embeddings(chunks: Iterable[torch.Tensor], inputs: dict[str, Any]) -> InputReport:
    """Compare the missing values and the scale of embeddings with those in training.

    Args:
        chunks: The embeddings, in tensors of shape `(chunk_size, D)`.
        inputs: The model's input schema.

    Returns:
        The differences.
    """
    centre, factor = torch.tensor(inputs["centre"]), torch.tensor(inputs["factor"])
    counts, statistics = torch.zeros(len(centre), dtype=torch.long), []
    for rows in chunks:
        counts += (~rows.isfinite()).sum(0)
        scaled = (rows - centre) * factor
        statistics.append(
            torch.stack([compute_row_magnitudes(rows), compute_row_magnitudes(scaled)])
        )
    magnitudes, z_scores = torch.cat(statistics, 1).numpy()
    report, total = InputReport(), len(magnitudes)
    for index in (counts > total / 2).nonzero()[:, 0].tolist():
        training = (
            (inputs["missing_counts"][index], inputs["row_count"])
            if "row_count" in inputs
            else None
        )
        message = f"Feature {index} is NaN or infinite in {counts[index]:,} of {total:,} rows"
        report.check_count(int(counts[index]), total, training, message.__str__)
        if len(report.notes) > 2:  # One cause usually affects all features.
            report.notes.pop()
    if "row_count" not in inputs:  # Format version 1 stores no statistics.
        return report

    def describe(mask: np.ndarray) -> str:
        row = int(mask.argmax())
        return (
            f"{mask.sum():,} of {total:,} embeddings are off by orders of magnitude: row {row} has "
            f"a root mean square of {magnitudes[row]:.3g}, and is {z_scores[row]:.3g} standard "
            "deviations from the training mean. Use the encoder and the normalization of training."
        )

    report.check_magnitudes(magnitudes, inputs["bands"], describe)
    if not report.errors:
        # Chebyshev's inequality bounds the number of such rows in training.
        tolerated_count = compute_tolerated_count(inputs["row_count"] // MAX_ROW_Z_SCORE**2)
        report.check_magnitudes(z_scores, [[0, MAX_ROW_Z_SCORE, tolerated_count]], describe)
    return report
