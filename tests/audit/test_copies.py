"""Copies of a feature."""

import torch

from feedlight.audit.copies import CopyFinder
from feedlight.audit.sample_pool import SamplePool


def test_find_features_keeps_equally_noisy_copies_together():
    labels = torch.randint(2, (20_000,))
    shortcut = labels ^ (torch.rand(20_000) < 0.2)
    signals = torch.stack([shortcut, shortcut, shortcut, labels], 1)
    # The shortcut explains 55 %, 45 % and 10 % of the variance of the first three features.
    features = signals + torch.tensor([0.45, 0.55, 1.5, 0.3]) * torch.randn(20_000, 4)
    finder = CopyFinder(SamplePool({}, labels, features - features.mean(0), None, 1))
    assert finder.find_features(shortcut, is_leak=False).tolist() == [True, True, False, False]
