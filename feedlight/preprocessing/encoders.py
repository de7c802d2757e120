"""Preprocessing modules that operate on tensors, and are therefore part of an exported model."""

from collections.abc import Callable, Iterable
from itertools import accumulate

import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor, nn

from feedlight.errors import require
from feedlight.preprocessing.schema import ColumnSchema
from feedlight.preprocessing.standalone.checks import fit_magnitude_bands
from feedlight.preprocessing.standalone.embeddings import compute_row_magnitudes
from feedlight.utilities.precision import scale_pixels

MAX_Z_SCORE = 30
MAX_STD_RATIO = 20


class TableEncoder(nn.Module):
    """Encoder from the output of `tabular.prepare` to features with a range of 1.

    Numbers and dates get a piecewise linear encoding, which lets a small network learn thresholds
    ([Gorishniy et al. 2022](https://arxiv.org/abs/2203.05556)). Categories and tokens are one-hot
    encoded. The features are ordered as bins, missing-value indicators, one-hot features.
    Maps `(N, column_offsets[-1])` to `(N, feature_count)`.

    Args:
        columns: The schema of every input column.

    Attributes:
        column_offsets: Each column's first index in an input row, followed by the row's length.
        feature_indices: Each column's output features.
        feature_count: The number of output features.
    """

    def __init__(self, columns: list[ColumnSchema]) -> None:
        super().__init__()
        self.column_offsets = [0, *accumulate(column.get("length", 1) for column in columns)]
        self.feature_indices: list[list[int]] = [[] for _ in columns]
        self.feature_count = 0
        bin_columns, bin_indices, bins, gaps, codes, offsets = (list[int]() for _ in range(6))
        for index, column in enumerate(columns):
            bin_count = column.get("bins", 0)
            self._add_features(index, bin_count)
            bin_columns += [self.column_offsets[index]] * bin_count
            bin_indices += range(bin_count)
            bins += [bin_count] * bin_count
        for index, column in enumerate(columns):
            if column.get("gaps"):
                self._add_features(index, 1)
                gaps.append(self.column_offsets[index])
        self.dense_feature_count = self.feature_count
        for index, column in enumerate(columns):
            if "values" in column:
                codes += range(self.column_offsets[index], self.column_offsets[index + 1])
                offsets += [self.feature_count] * column.get("length", 1)
                self._add_features(index, len(column["values"]))
        # Per bin: the input index, the bin's index within its column, and the column's bin count.
        self.bin_columns = _create_buffer(bin_columns)
        self.bin_indices = _create_buffer(bin_indices, torch.float32)
        self.bins = _create_buffer(bins, torch.float32)
        # The input indices with a missing-value indicator.
        self.gaps = _create_buffer(gaps)
        # Per category or token ID: the input index, and the column's first one-hot feature.
        self.codes, self.offsets = _create_buffer(codes), _create_buffer(offsets)

    def _add_features(self, column_index: int, count: int) -> None:
        self.feature_indices[column_index] += range(self.feature_count, self.feature_count + count)
        self.feature_count += count

    def _encode_numbers(self, rows: Tensor) -> Tensor:
        quantiles = rows.nan_to_num(0.5).index_select(1, self.bin_columns)
        # Center on 0: many features with a common offset would slow down training.
        bins = quantiles.mul_(self.bins).sub_(self.bin_indices + 0.5).clamp_(-0.5, 0.5)
        return torch.cat([bins, rows.index_select(1, self.gaps).isnan().float()], 1)

    def encode_sparse(self, rows: Tensor) -> sparse.csr_array:
        """Return the result of `forward` as a sparse matrix, without computing it densely.

        Args:
            rows: Prepared rows of shape `(N, W)`.
        """
        codes = rows[:, self.codes]
        row_indices, slots = (codes >= 0).nonzero().T
        indices = codes[row_indices, slots].long() + self.offsets[slots] - self.dense_feature_count
        entries = torch.ones(len(indices)).numpy(), (row_indices.int(), indices.int())
        shape = len(rows), self.feature_count - self.dense_feature_count
        blocks = [
            sparse.csr_array(self._encode_numbers(rows).numpy()),
            sparse.csr_array(entries, shape),
        ]
        return sparse.hstack(blocks, "csr")

    def forward(self, rows: Tensor) -> Tensor:
        dense = self._encode_numbers(rows)
        features = F.pad(dense, (0, self.feature_count - self.dense_feature_count))
        codes = rows.index_select(1, self.codes)
        indices = codes.clamp(min=0).long() + self.offsets
        return features.scatter_add_(1, indices, (codes >= 0).float())


class PixelScaler(nn.Module):
    """Scaler from `uint8` pixels of any shape to `float32` in [0, 1]."""

    def forward(self, pixels: Tensor) -> Tensor:
        return scale_pixels(pixels)


class Standardize(nn.Module):
    """Standardization of features `(N, D)`. Missing values become 0, and outliers are clipped.

    Args:
        centre: The mean to subtract, of shape `(D,)`.
        factor: The scale to multiply by, of shape `(D,)`.
    """

    def __init__(self, centre: Tensor, factor: Tensor) -> None:
        super().__init__()
        self.centre, self.factor = nn.Buffer(centre), nn.Buffer(factor)

    @classmethod
    def fit(cls, iterate_chunks: Callable[[], Iterable[Tensor]]) -> "Standardize":
        """Estimate the statistics in two passes, so that the rows need not fit in memory.

        Args:
            iterate_chunks: Returns the training rows, in chunks of shape `(chunk_size, D)`.

        Returns:
            The fitted module. Constant features get a factor of 0. Its state also has the
            statistics for `check_embeddings`.
        """
        magnitudes: list[Tensor] = []

        def record_magnitudes(rows: Tensor) -> Tensor:
            magnitudes.append(compute_row_magnitudes(rows))
            return rows

        mean, finite_counts = _compute_finite_mean(map(record_magnitudes, iterate_chunks()))
        mean = mean.nan_to_num()
        std = _compute_finite_mean((rows - mean).square_() for rows in iterate_chunks())[0].sqrt()
        is_varying = std > 1e-6 * mean.abs()  # Rounding gives a constant a nonzero variance.
        require(is_varying.any(), "All training samples have the same inputs.")
        if std[is_varying].max() < MAX_STD_RATIO * std[is_varying].median():
            # Divide all features by the same value, to preserve their relative variances.
            std[:] = std[is_varying].square().mean().sqrt()
        module, values = cls(mean, torch.where(is_varying, 1 / std, 0)), torch.cat(magnitudes)
        module.register_buffer("row_count", torch.tensor(len(values)))
        module.register_buffer("missing_counts", len(values) - finite_counts.long())
        module.register_buffer("bands", torch.tensor(fit_magnitude_bands(values.numpy())))
        return module

    def forward(self, rows: Tensor) -> Tensor:
        scaled = (rows - self.centre).mul_(self.factor)
        return scaled.nan_to_num_().clamp_(-MAX_Z_SCORE, MAX_Z_SCORE)


def _create_buffer(values: list[int], dtype: torch.dtype = torch.long) -> Tensor:
    return nn.Buffer(torch.tensor(values, dtype=dtype), persistent=False)


def _compute_finite_mean(chunks: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """Return the mean and the count of each feature's finite values."""
    total = count = torch.zeros((), dtype=torch.float64)
    for values in chunks:
        count = count + values.isfinite().sum(0)
        total = total + values.nan_to_num(0, 0, 0).sum(0).double()
    return (total / count).float(), count
