"""Losses and penalties, each compared with an independent implementation."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.optimize import linprog

from feedlight import losses
from feedlight.errors import FeedlightError
from feedlight.groups import Groups
from feedlight.losses import (
    conditional_value_at_risk,
    coral_penalty,
    cross_entropy,
    generalized_cross_entropy,
    irm_penalty,
    risk_variance,
)
from feedlight.partition import Partition


@pytest.fixture(params=range(8))
def batch(request):
    torch.manual_seed(request.param)
    size, num_classes = 20 + 7 * request.param, 2 + request.param % 4
    logits = 3 * torch.randn(size, num_classes, dtype=torch.float64)
    # Environment 1 of 4 is absent.
    environments = torch.tensor([0, 2, 3])[torch.randint(3, (size,))]
    return logits.requires_grad_(), torch.randint(num_classes, (size,)), environments


@pytest.mark.parametrize("q", [0.1, 0.7, 1.0])
def test_generalized_cross_entropy_matches_formula(batch, q):
    logits, target, _ = batch
    exponentials = np.exp(logits.detach().numpy())
    p = exponentials[np.arange(len(target)), target.numpy()] / exponentials.sum(1)
    np.testing.assert_allclose(
        generalized_cross_entropy(logits, target, q).detach(), (1 - p**q) / q
    )


def test_generalized_cross_entropy_scales_gradient_by_p_to_the_q(batch):
    logits, target, _ = batch
    (actual,) = torch.autograd.grad(generalized_cross_entropy(logits, target, 0.7).sum(), logits)
    p = logits.softmax(1)
    expected = p.gather(1, target[:, None]) ** 0.7 * (p - F.one_hot(target, p.shape[1]))
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("q", [0, 1e-10])
def test_generalized_cross_entropy_equals_cross_entropy_at_zero_q(batch, q):
    logits, target, _ = batch
    expected = F.cross_entropy(logits, target, reduction="none")
    torch.testing.assert_close(generalized_cross_entropy(logits, target, q), expected)


def test_generalized_cross_entropy_has_finite_gradient_when_p_underflows():
    logits = torch.tensor([[500.0, -500.0]], requires_grad=True)
    generalized_cross_entropy(logits, torch.tensor([1])).backward()
    assert logits.grad.isfinite().all()


@pytest.mark.parametrize("shape", [(9,), (9, 1)])
def test_cross_entropy_treats_single_logit_as_binary(shape):
    logits, target = torch.randn(shape), torch.randint(2, shape).float()
    expected = F.binary_cross_entropy_with_logits(logits, target, reduction="none").flatten()
    torch.testing.assert_close(cross_entropy(logits, target), expected)


def test_irm_penalty_matches_double_backward(batch):
    logits, target, environments = batch
    squared_gradients = []
    for environment in environments.unique():
        mask = environments == environment
        scale = torch.ones((), dtype=torch.float64, requires_grad=True)
        risk = F.cross_entropy(scale * logits[mask], target[mask])
        squared_gradients.append(torch.autograd.grad(risk, scale, create_graph=True)[0] ** 2)
    expected = torch.stack(squared_gradients).mean()
    actual = irm_penalty(logits, target, Groups(environments, 4))
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (actual, expected)))


def test_risk_variance_ignores_absent_environments(batch):
    logits, target, environments = batch
    losses = F.cross_entropy(logits, target, reduction="none").detach()
    expected = np.var([losses[environments == index].mean() for index in environments.unique()])
    groups = Groups(environments, 4)
    assert risk_variance(groups.mean(losses), groups).item() == pytest.approx(expected)


@pytest.mark.parametrize("alpha", [0.001, 0.1, 0.37, 1])
def test_conditional_value_at_risk_matches_linear_program(alpha):
    losses = torch.rand(23, dtype=torch.float64)
    solution = linprog(-losses.numpy(), A_eq=np.ones((1, 23)), b_eq=1, bounds=(0, 1 / (alpha * 23)))
    assert conditional_value_at_risk(losses, alpha).item() == pytest.approx(-solution.fun)


@pytest.mark.parametrize("environment_count", [2, 4])
def test_coral_penalty_averages_pairs_and_skips_single_sample_environment(environment_count):
    features, environments = torch.randn(41, 5).double(), torch.arange(41) % environment_count
    environments[0] = 9
    groups = [features[environments == index].numpy() for index in range(environment_count)]
    expected = [
        np.mean((a.mean(0) - b.mean(0)) ** 2) + np.mean((np.cov(a.T) - np.cov(b.T)) ** 2)
        for a, b in itertools.combinations(groups, 2)
    ]
    assert coral_penalty(features, environments).item() == pytest.approx(np.mean(expected))


def compute_risks(logits, target, groups):
    return torch.stack(
        [F.cross_entropy(logits[groups == g], target[groups == g]) for g in groups.unique()]
    )


def test_loss_modules_match_their_formulas():
    logits, target, environments = (
        torch.randn(300, 3),
        torch.randint(3, (300,)),
        torch.arange(300) % 2,
    )
    (partition := Partition(target)).assign(environments)
    scale = torch.ones((), requires_grad=True)
    risks = compute_risks(scale * logits, target, environments)
    gradients = torch.stack([torch.autograd.grad(r, scale, retain_graph=True)[0] for r in risks])
    cell_risks = compute_risks(logits, target, partition.cells())
    priors = torch.stack([target[environments == e].bincount() / 150 for e in range(2)])
    for criterion, expected in [
        (losses.VRExLoss(4), risks.mean() + 4 * risks.var(correction=0)),
        (losses.IRMLoss(4), risks.mean() + 4 * gradients.square().mean()),
        (losses.GroupDROLoss(2), (2 * cell_risks).softmax(0) @ cell_risks),
        (
            losses.LogitAdjustmentLoss(),
            F.cross_entropy(logits + priors.log()[environments], target),
        ),
    ]:
        actual = criterion(logits, target, criterion.bind_partition(partition))
        assert float(actual) == pytest.approx(expected.item(), rel=1e-3)


def test_group_dro_loss_stores_weights_and_freezes_them_in_evaluation():
    arguments = torch.randn(40, 2), torch.randint(2, (40,)), torch.arange(40) % 2
    criterion, restored = losses.GroupDROLoss(1), losses.GroupDROLoss(1).eval()
    expected = criterion(*arguments)
    restored.load_state_dict(criterion.state_dict())
    assert restored(*arguments) == restored(*arguments) == expected


@pytest.mark.parametrize("criterion", [losses.LogitAdjustmentLoss(), losses.GroupDROLoss(0.1, 1)])
def test_loss_modules_require_partition_statistics(criterion):
    with pytest.raises(FeedlightError, match="bind_partition"):
        criterion(torch.randn(4, 2), torch.arange(4) % 2, torch.arange(4) // 2)
