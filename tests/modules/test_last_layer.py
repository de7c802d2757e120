"""Last-layer retraining: DFR, AFR and their base class."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import softmax
from torch import nn

from feedlight import modules
from feedlight.errors import FeedlightError
from tests.modules.helpers import fit_with_sgd
from tests.support.helpers import load_checkpoint


def test_dfr_ignores_feature_that_is_predictive_only_in_large_cells():
    labels, is_conflicting = torch.arange(4000) % 2, (torch.rand(4000) < 0.1).long()
    true_feature = 2 * labels - 1 + torch.randn(4000)
    features = torch.stack(
        [100 * true_feature + 7, (labels ^ is_conflicting).float(), torch.ones(4000)], 1
    )
    weights = modules.DFR().fit_head(nn.Linear(3, 2), features, labels, 2 * is_conflicting + labels)
    log_odds = F.linear(features, weights[:, :-1], weights[:, -1]).diff()[:, 0]
    assert ((log_odds > 0) == (true_feature > 0)).float().mean() > 0.97  # the Bayes classifier


def test_afr_matches_manual_gradient_descent():
    head, x = nn.Linear(3, 2).double(), torch.randn(50, 3, dtype=torch.float64) * 4
    y = (torch.rand(50) < 0.3).long()
    actual = modules.AFR(2, anchor_weight=0.4, head_lr=0.1, head_steps=6).fit_head(head, x, y, y)
    padded, one_hot = np.c_[x.numpy(), np.ones(50)], np.eye(2)[y]
    initial_weights = np.c_[head.weight.detach().numpy(), head.bias.detach().numpy()]
    sample_weights = (
        np.exp(-2 * (softmax(padded @ initial_weights.T, 1) * one_hot).sum(1)) / np.bincount(y)[y]
    )
    expected = initial_weights.copy()
    for _ in range(6):
        errors = (
            (softmax(padded @ expected.T, 1) - one_hot)
            * sample_weights[:, None]
            / sample_weights.sum()
        )
        gradient = errors.T @ padded + 0.8 * (expected - initial_weights)
        expected -= 0.1 * gradient / max(1, np.linalg.norm(gradient))
    np.testing.assert_allclose(actual.detach().numpy(), expected, atol=1e-5)


@pytest.mark.parametrize("limits", [{"max_epochs": 2}, {"max_epochs": 9, "max_steps": 13}], ids=str)
def test_last_layer_is_refitted_once_on_held_out_samples(limits):
    calls = []

    class RecordingAFR(modules.AFR):
        def fit_head(self, head, features, labels, cells):
            calls.append(features)
            return torch.ones(2, 5)

    model = RecordingAFR(network=nn.Linear(4, 2))
    trained_on = torch.cat([batch.inputs for batch in fit_with_sgd(model, **limits)]).unique(dim=0)
    (held_out,) = calls
    assert (len(trained_on), len(held_out)) == (480, 120)
    assert len(torch.cat([trained_on, held_out]).unique(dim=0)) == 600
    assert model.network.weight.eq(1).all()


def test_selection_skips_epochs_before_refit(run):
    results = run.fit("--model=DFR", "--selection=accuracy").results
    assert results["selection"]["epoch"] == 2
    assert results["validation"]["worst_cell_accuracy"] > 0.5


def test_last_layer_rejects_empty_held_out_subset():
    with pytest.raises(FeedlightError, match=r"`held_out` subset.* 0\b"):
        fit_with_sgd(modules.AFR(held_out=1e-6))


@pytest.mark.slow
def test_dfr_applies_strengths_fits_and_held_out(run):
    def fit_head_weight(*options):
        output_directory = run.fit("--model=DFR", *options).run.output_directory
        return list(load_checkpoint(output_directory)["state_dict"].values())[-2]

    default_weight = fit_head_weight()
    assert default_weight.any()
    assert not fit_head_weight("--model.strengths=[1e-6]").any()
    for option in ("--model.fits=1", "--model.held_out=null"):
        assert not fit_head_weight(option).equal(default_weight)
