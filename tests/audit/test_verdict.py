"""The rules from evidence to an assessment and a verdict."""

from dataclasses import FrozenInstanceError, replace

import pytest

from feedlight.audit.evidence import Evidence, GroupAccuracy
from feedlight.audit.ranking import rank_by_priority
from feedlight.audit.results import format_reason
from feedlight.audit.statistics import Estimate
from feedlight.audit.verdict import (
    Assessment,
    assess_evidence,
    compute_verdict,
    find_failing_group,
    is_proxy,
)


def make_estimate(value, margin=0.02):
    return Estimate(value, value - margin, value + margin)


FAILING_GROUP = GroupAccuracy(0, 100, make_estimate(0.3), make_estimate(0.95))
SHORTCUT = Evidence(
    priority=10,
    groups=(FAILING_GROUP,),
    coverage=make_estimate(1, 0),
    accuracy=make_estimate(0.9),
    strength=make_estimate(0.8),
    dependence=make_estimate(0.6),
    conflict_accuracy=make_estimate(0.3),
    separation=make_estimate(1, 0),
    residual=make_estimate(0),
    recovery=make_estimate(0.7),
    validation_shift=make_estimate(0),
)
SHIFTED = {"separation": make_estimate(0), "validation_shift": make_estimate(0.2)}
LEAK = {"accuracy": make_estimate(0.995, 0.004), "strength": make_estimate(0.99, 0.008)}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        pytest.param({}, Assessment.SHORTCUT, id="independent_of_other_inputs"),
        pytest.param(
            {"residual": make_estimate(0, 0.3)}, Assessment.POSSIBLE_SHORTCUT, id="small_sample"
        ),
        pytest.param(
            {"residual": make_estimate(0.3), "strength": make_estimate(0.5)},
            Assessment.FAILING_GROUP,
            id="correlated_with_other_inputs",
        ),
        pytest.param({"recovery": make_estimate(-0.2)}, Assessment.FAILING_GROUP, id="only_cause"),
        pytest.param({"separation": make_estimate(0)}, Assessment.FAILING_GROUP, id="continuous"),
        pytest.param(
            SHIFTED | {"avoidable_shift": make_estimate(0.1)},
            Assessment.SHORTCUT,
            id="fails_on_validation",
        ),
        pytest.param(
            SHIFTED | {"avoidable_shift": make_estimate(0)},
            Assessment.FAILING_GROUP,
            id="harder_validation",
        ),
        pytest.param(
            {"dependence": make_estimate(0), "groups": ()}, Assessment.NO_FAILURE, id="unused"
        ),
        pytest.param(
            {"dependence": make_estimate(0.1, 0.2), "sensitivity": make_estimate(0.3)},
            Assessment.POSSIBLE_SHORTCUT,
            id="few_conflicts",
        ),
        pytest.param(
            {"dependence": make_estimate(0.06), "residual": make_estimate(0.05), "groups": ()},
            Assessment.NO_FAILURE,
            id="same_dependence_without_it",
        ),
        pytest.param(LEAK, Assessment.LEAKAGE, id="leak"),
        pytest.param(
            LEAK | {"accuracy": Estimate(1, 0.8, 1), "dependence": None, "groups": ()},
            Assessment.NO_FAILURE,
            id="exact_on_few_samples",
        ),
        pytest.param(
            LEAK | {"strength": make_estimate(0.05), "groups": ()},
            Assessment.NO_FAILURE,
            id="exact_but_rare",
        ),
    ],
)
def test_assess_evidence_of_column(changes, expected):
    assert assess_evidence(replace(SHORTCUT, **changes), is_localized=True) == expected


def test_assess_evidence_never_calls_spread_feature_leak():
    assert assess_evidence(replace(SHORTCUT, **LEAK), is_localized=False) != Assessment.LEAKAGE


@pytest.mark.parametrize("is_localized", [True, False])
@pytest.mark.parametrize("name", ["dependence", "separation", "residual", "recovery", "accuracy"])
def test_assess_evidence_never_strengthens_with_wider_interval(name, is_localized):
    value = getattr(SHORTCUT, name).value
    assessments = [
        assess_evidence(replace(SHORTCUT, **{name: make_estimate(value, margin)}), is_localized)
        for margin in (0.01, 0.1, 0.3, 1)
    ]
    assert assessments == sorted(assessments, reverse=True)


def test_find_failing_group_ignores_small_group():
    assert find_failing_group(SHORTCUT) == FAILING_GROUP
    assert find_failing_group(replace(SHORTCUT, groups=(FAILING_GROUP._replace(size=2),))) is None


@pytest.mark.parametrize(
    ("assessments", "expected"),
    [
        ([], "no_shortcut"),
        ([Assessment.NO_FAILURE], "no_shortcut"),
        ([Assessment.NO_FAILURE, Assessment.FAILING_GROUP], "inconclusive"),
        ([Assessment.POSSIBLE_SHORTCUT], "inconclusive"),
        ([Assessment.FAILING_GROUP, Assessment.SHORTCUT], "shortcut"),
        ([Assessment.SHORTCUT, Assessment.LEAKAGE], "leakage"),
    ],
)
def test_compute_verdict_follows_strongest_assessment(assessments, expected):
    assert compute_verdict(assessments) == expected


def test_format_reason_names_failing_group_of_lower_rank():
    group = {"class": "cat", "size": 40, "conflict_accuracy": {"value": 0.25}}
    entries = [
        {"assessment": "no_failure", "description": "First.", "failing_group": None},
        {"assessment": "failing_group", "description": "Second.", "failing_group": group},
    ]
    assert format_reason(entries).startswith("Second. The model is correct on 25% of the 40")


def test_evidence_is_immutable():
    with pytest.raises(FrozenInstanceError):
        SHORTCUT.priority = 0


def test_rank_by_priority_orders_ties_by_strength_within_tier():
    items = {"weak": (10, 0.3), "tied": (9, 0.6), "strong": (5, 0.9), "leak": (0, 0.2)}
    evidence = {
        name: replace(SHORTCUT, priority=priority, strength=make_estimate(strength))
        for name, (priority, strength) in items.items()
    }
    ranked = rank_by_priority(items, evidence.get, lambda name: (name == "leak",))
    assert ranked == ["leak", "tied", "weak", "strong"]


@pytest.mark.parametrize(("avoidable_shift", "expected"), [(0.07, True), (0.03, False)])
def test_is_proxy_requires_significantly_larger_avoidable_shift(avoidable_shift, expected):
    color = replace(SHORTCUT, **SHIFTED, avoidable_shift=make_estimate(0.02))
    assert (
        is_proxy(color, replace(color, avoidable_shift=make_estimate(avoidable_shift))) == expected
    )
