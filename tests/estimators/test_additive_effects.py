"""The additive model of label and attribute effects."""

import numpy as np
import pytest
import torch

from feedlight.estimators.additive_effects import fit_additive_effects


@pytest.mark.parametrize("class_count", [2, 5])
def test_fit_additive_effects_matches_least_squares(class_count):
    labels, attributes = torch.randint(class_count, (2, 300))
    features = torch.randn(300, 4) + labels[:, None] - 2.0 * attributes[:, None]
    design_matrix = np.hstack([np.eye(class_count)[labels], np.eye(class_count)[attributes]])
    expected = design_matrix @ np.linalg.lstsq(design_matrix, features.numpy(), rcond=None)[0]
    label_effects, attribute_effects = fit_additive_effects(features.split(70), labels, attributes)
    actual = label_effects[labels] + attribute_effects[attributes]
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    np.testing.assert_allclose(attribute_effects.mean(0), 0, atol=1e-2)
