"""Deep feature reweighting."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from feedlight.errors import require, validate_range
from feedlight.estimators.logistic_regression import fit_l1_logistic
from feedlight.metrics import GroupAccuracy
from feedlight.modules.objectives.last_layer import LastLayerRetraining
from feedlight.seeding import generator, get_run_seed


class DFR(LastLayerRetraining):
    """Deep feature reweighting ([Kirichenko et al. 2023](https://arxiv.org/abs/2204.02937)).

    After ERM, the last layer is replaced by the mean of several logistic regressions. Each
    minimizes the L1-regularized cross-entropy on a held-out subset in which every (environment,
    class) cell is subsampled to the size of the smallest.

    Args:
        strengths: Candidates for `C`, the inverse coefficient of the L1 norm. Each is fitted on
            half of the samples. The best worst-cell accuracy on the other half selects one.
        fits: The number of regressions to average.
        **kwargs: Arguments of `LastLayerRetraining`.
    """

    compares_environments = True

    def __init__(
        self,
        strengths: Sequence[float] = (1.0, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01),
        fits: int = 20,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(min(strengths, default=0) > 0, f"Expected `strengths` > 0, got {strengths}.")
        validate_range("fits", fits, gt=0)
        self.strengths = strengths
        self.fits = fits

    def fit_head(self, head: nn.Linear, features: Tensor, labels: Tensor, cells: Tensor) -> Tensor:
        rng = generator(get_run_seed(), "subsamples")
        std, mean = torch.std_mean(features, dim=0, correction=0)
        std = std.masked_fill(std < 1e-6, 1)
        features = (features - mean) / std

        strengths = features.new_tensor(self.strengths)
        order = torch.randperm(len(labels), generator=rng)
        train, val = order[::2], order[1::2]
        mask = _sample_balanced_mask(cells, train, rng)
        candidates = fit_l1_logistic(features, labels, head.out_features, mask * strengths[:, None])
        accuracy = GroupAccuracy(int(cells.max()) + 1, sync_on_compute=False)
        scores = []
        for weights in candidates:
            logits = F.linear(features[val], weights[:, :-1], weights[:, -1])
            scores.append(accuracy(logits, labels[val], cells[val])["worst_group_accuracy"])
        strength = strengths[torch.stack(scores).argmax()]

        masks = torch.stack([_sample_balanced_mask(cells, order, rng) for _ in range(self.fits)])
        weights = fit_l1_logistic(features, labels, head.out_features, masks * strength).mean(0)
        # Fold the standardization into the last layer, so that the other layers stay unchanged.
        coefficients = weights[:, :-1] / std
        return torch.cat([coefficients, (weights[:, -1] - coefficients @ mean)[:, None]], dim=1)


def _sample_balanced_mask(cells: Tensor, indices: Tensor, rng: torch.Generator) -> Tensor:
    """Return a mask `(N,)` that subsamples `indices` in each cell to the smallest cell's size."""
    indices = indices[torch.randperm(len(indices), generator=rng)]
    sizes = cells[indices].unique(return_counts=True)[1].tolist()
    indices_by_cell = indices[cells[indices].argsort(stable=True)].split(sizes)
    selected = torch.cat([cell_indices[: min(sizes)] for cell_indices in indices_by_cell])
    return torch.zeros(len(cells), dtype=torch.bool).index_fill(0, selected, True)
