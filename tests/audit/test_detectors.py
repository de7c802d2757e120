"""The detectors of shortcut candidates."""

import numpy as np
import pytest
import torch
from scipy import sparse

from feedlight.audit.detectors.base import SearchContext
from feedlight.audit.detectors.columns import DiscreteColumn
from feedlight.audit.detectors.indicators import score_indicators
from feedlight.audit.detectors.marks import detect_mark
from feedlight.audit.detectors.slices import detect_slices
from feedlight.audit.sample_pool import SamplePool
from tests.support.custom_data import generate_labels


def make_context(labels, is_correct=True, is_probe_correct=None):
    indices = {"train": torch.arange(len(labels)), "val": torch.arange(0)}
    pool = SamplePool(indices, torch.from_numpy(labels), None, None, 1)
    predictions = pool.labels.where(torch.as_tensor(is_correct), 1 - pool.labels)
    return SearchContext(pool, predictions, is_probe_correct, None)


def test_detect_mark_locates_low_contrast_watermark():
    rng, labels, has_mark, _ = generate_labels(600, 0.9, 0)
    images = np.kron(rng.integers(40, 200, (600, 6, 6)), np.ones((8, 8), int))
    images[:, 40:44, 38:46:2] += 40 * has_mark[:, None, None]
    pixels = torch.from_numpy(images)[:, None]
    (candidate,) = detect_mark(make_context(labels), lambda _, indices: pixels[indices])
    assert candidate.apply("train", torch.arange(600))[:, 0].tolist() == has_mark.tolist()
    row, column = divmod(int(candidate.heat_map.argmax()), 48)
    assert 40 <= row < 44
    # The detector's high-pass filter also responds next to the mark's columns, 38 to 44.
    assert 37 <= column <= 45


def test_score_indicators_ranks_followed_feature_above_ignored_and_rejects_noise():
    rng, labels, _, _ = generate_labels(5000, 0.5, 0)
    rates = np.full((5000, 200), 0.05)
    rates[:, :2] = np.where(labels == 1, 0.1, 0.02)[:, None]
    is_present = rng.random(rates.shape) < rates
    is_correct = torch.from_numpy(~is_present[:, 1] | (labels == 1))
    presence = sparse.csr_array(is_present.astype("float32"))
    classes, priorities = score_indicators(presence, make_context(labels, is_correct))
    assert classes[:2].tolist() == [1, 1]
    assert priorities.isfinite().nonzero()[:, 0].tolist() == [0, 1]
    assert priorities[1] > 5 > priorities[0]


@pytest.mark.parametrize("is_hard_for_probe", [False, True])
def test_detect_slices_finds_only_avoidable_errors(is_hard_for_probe):
    rng, labels, _, _ = generate_labels(8000, 0.5, 0)
    codes = torch.from_numpy(rng.integers(1, 11, (6, 8000)))
    columns = [
        DiscreteColumn(lambda _, rows, row=row: row[rows], 11, (index,), {}, is_ordered=index < 3)
        for index, row in enumerate(codes)
    ]
    is_member = (codes[1] >= 4) & (codes[1] <= 6) & (codes[4] == 2)
    error_rates = 0.1 + 0.6 * torch.stack([is_member, is_member & is_hard_for_probe])
    context = make_context(labels, *(torch.from_numpy(rng.random((2, 8000))) > error_rates))
    members = [
        (item.apply("train", torch.arange(8000))[:, 0] >= 0).tolist()
        for item in detect_slices(context, columns)
    ]
    assert members == ([] if is_hard_for_probe else [is_member.tolist()])
