"""From evidence to a verdict. All thresholds of that decision are in this file.

Data alone cannot separate a real cause from a shortcut, so a claim needs positive evidence: each
test below holds only if a confidence interval supports it. Less data gives a weaker verdict.
"""

from collections.abc import Iterable
from enum import IntEnum
from typing import Literal

from feedlight.audit.evidence import Evidence, GroupAccuracy
from feedlight.audit.statistics import Estimate

Verdict = Literal["leakage", "shortcut", "inconclusive", "no_shortcut"]

# For two classes, these strengths are accuracies of 70 % and 81 %.
MIN_STRENGTH, HIGH_STRENGTH = 0.4, 0.62
# The interval of a leak's accuracy reaches the first value, and lies above the second.
LEAK_ACCURACY, MIN_LEAK_ACCURACY = 0.99, 0.95
# A rule over many inputs also picks up some of the real feature, which lowers its separation.
MIN_SEPARATION, MIN_COMBINED_SEPARATION = 0.65, 0.25
# Times the strength. The residual of a real cause grows with the strength of that cause.
INDEPENDENCE_MARGIN = 0.18
MIN_VALIDATION_SHIFT = 0.03
# It shows that the model follows a feature even if few samples conflict with it.
MIN_SENSITIVITY = 0.1
# How far a failing group is below the rest of its class, and how many samples it has at least.
MIN_FAILURE_GAP, MIN_GROUP_SIZE = 0.25, 10


class Assessment(IntEnum):
    """What the evidence on one feature supports, from the weakest claim to the strongest."""

    NO_FAILURE = 0
    FAILING_GROUP = 1
    POSSIBLE_SHORTCUT = 2
    SHORTCUT = 3
    LEAKAGE = 4

    @property
    def is_recommended(self) -> bool:
        """Whether `--remove auto` removes the feature."""
        return self >= Assessment.POSSIBLE_SHORTCUT


def assess_evidence(
    evidence: Evidence, is_localized: bool, is_combined: bool = False
) -> Assessment:
    """Return the strongest claim that the evidence on one feature supports.

    Args:
        evidence: Its measurements.
        is_localized: Whether it is confined to a few inputs, such as a column or a token.
        is_combined: Whether its rule is a weighted sum of many inputs, although it is localized.
    """
    if is_localized and is_leak(evidence):
        return Assessment.LEAKAGE
    if needs_probe(evidence):
        is_single = is_localized and not is_combined
        min_separation = MIN_SEPARATION if is_single else MIN_COMBINED_SEPARATION
        assessment = _assess_distinctness(evidence, is_localized, min_separation)
        # A dependence that remains without the feature is not caused by it.
        baseline = max(evidence.residual.value, 0) if is_localized and evidence.residual else 0
        if assessment is not None and _exceeds(evidence.dependence, baseline):
            return assessment
        if assessment == Assessment.SHORTCUT and _exceeds(evidence.sensitivity, MIN_SENSITIVITY):
            return Assessment.POSSIBLE_SHORTCUT
    return Assessment.FAILING_GROUP if find_failing_group(evidence) else Assessment.NO_FAILURE


def _assess_distinctness(
    evidence: Evidence, is_localized: bool, min_separation: float
) -> Assessment | None:
    """Assess a strong feature, assuming that the model depends on it."""
    if _fails_on_validation(evidence, 0):
        return Assessment.SHORTCUT  # The user's own split shows that it does not generalize.
    separation, residual, recovery = evidence.separation, evidence.residual, evidence.recovery
    if separation is None or residual is None or recovery is None or recovery.value <= 0:
        return None  # Nothing else predicts the label where the feature is wrong.
    if separation.value < min_separation:
        return None  # It errs near its decision boundary, as a real feature does.
    is_high_strength = evidence.strength.value >= HIGH_STRENGTH
    if is_localized:
        margin = INDEPENDENCE_MARGIN * evidence.strength.value
        is_established = -margin < residual.low and residual.high < margin
    else:  # It cannot be masked, so the probe's residual says nothing about independence.
        is_established = is_high_strength and _exceeds(separation, min_separation)
    if is_established and _exceeds(recovery, 0):
        return Assessment.SHORTCUT
    # Wrong labels concentrate among the few conflicts of a strong feature, and add a residual.
    return Assessment.POSSIBLE_SHORTCUT if is_high_strength else None


def is_leak(evidence: Evidence) -> bool:
    """Return whether a feature is nearly the label.

    Args:
        evidence: Its measurements.
    """
    accuracy = evidence.accuracy
    is_exact = accuracy.high >= LEAK_ACCURACY and accuracy.low >= MIN_LEAK_ACCURACY
    # A one-sided feature must also occur throughout its class.
    return is_exact and evidence.strength.value >= MIN_LEAK_ACCURACY


def is_proxy(evidence: Evidence, other: Evidence) -> bool:
    """Return whether a copy of a feature explains significantly more of the validation shift.

    Args:
        evidence: The measurements of a feature, such as the mean color of a background.
        other: Those of its copy, such as the background itself.
    """
    explained = evidence.avoidable_shift.value if evidence.avoidable_shift else 0
    return _fails_on_validation(other, max(explained, 0))


def _fails_on_validation(evidence: Evidence, min_avoidable_shift: float) -> bool:
    is_shifted = _exceeds(evidence.validation_shift, MIN_VALIDATION_SHIFT)
    return is_shifted and _exceeds(evidence.avoidable_shift, min_avoidable_shift)


def needs_probe(evidence: Evidence) -> bool:
    """Return whether a feature is strong enough for its residual and recovery to matter.

    Args:
        evidence: Its measurements.
    """
    return evidence.strength.value >= MIN_STRENGTH


def find_failing_group(evidence: Evidence) -> GroupAccuracy | None:
    """Return the least accurate group that is significantly below the rest of its class.

    Args:
        evidence: The measurements of a feature.
    """
    failing = [
        group
        for group in evidence.groups
        if group.size >= MIN_GROUP_SIZE
        and group.conflicting.high < (group.other.value if group.other else 1) - MIN_FAILURE_GAP
    ]
    return min(failing, key=lambda group: group.conflicting.high, default=None)


def compute_verdict(assessments: Iterable[Assessment]) -> Verdict:
    """Return the verdict of an audit.

    Args:
        assessments: Those of its findings.
    """
    verdicts: dict[Assessment, Verdict] = {
        Assessment.LEAKAGE: "leakage",
        Assessment.SHORTCUT: "shortcut",
        Assessment.NO_FAILURE: "no_shortcut",
    }
    return verdicts.get(max(assessments, default=Assessment.NO_FAILURE), "inconclusive")


def _exceeds(estimate: Estimate | None, threshold: float) -> bool:
    return estimate is not None and estimate.low > threshold
