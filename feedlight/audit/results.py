"""The sections of an audit's `results.json`."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from feedlight.audit.evidence import GroupAccuracy, find_conflicts, measure_dependence
from feedlight.audit.findings import Finding
from feedlight.audit.modalities.base import Description
from feedlight.audit.statistics import Estimate, compute_group_accuracies, subtract_estimates
from feedlight.audit.verdict import Assessment, find_failing_group
from feedlight.data import Split

FORMAT_VERSION = 2
# The phrase of a finding can be plural, so it is never the subject.
EXPLANATIONS = {
    Assessment.LEAKAGE: "The label can be read from {}. Unless that is known at prediction time, "
    "remove it.",
    Assessment.SHORTCUT: "The model follows {} like a shortcut: also where that is wrong, "
    "although the rest of the input predicts the label there.",
    Assessment.POSSIBLE_SHORTCUT: "The model follows {}, also where that is wrong. It may be a "
    "shortcut, but the data cannot rule out a real cause.",
    Assessment.FAILING_GROUP: "The model fails on samples that conflict with {}. The data cannot "
    "tell whether that is a real cause or a shortcut.",
    Assessment.NO_FAILURE: "The label correlates with {}. There is no evidence of a shortcut.",
}


def summarize_finding(
    finding: Finding, description: Description, classes: Sequence[str]
) -> dict[str, Any]:
    """Return an entry of `findings`, without its rank.

    Args:
        finding: The finding.
        description: Its names and its phrase.
        classes: The names of the classes.
    """
    label, assessment = finding.candidate.suggested_class, finding.assessment
    phrase = description.phrase
    text = EXPLANATIONS[assessment].format(phrase)
    if label is not None and finding.candidate.kind == "slice":
        text = (
            f"The model makes errors that a linear model avoids on {phrase}. Most of them predict "
            f"the class “{classes[label]}”."
        )
    elif label is not None:
        text += f" It points to the class “{classes[label]}”."
    failing_group = find_failing_group(finding.evidence)
    return {
        "features": description.features,
        "kind": "leakage" if assessment == Assessment.LEAKAGE else finding.candidate.kind,
        "name": phrase,
        "description": text,
        "assessment": assessment.name.lower(),
        "recommended": assessment.is_recommended,
        "suggested_class": None if label is None else classes[label],
        "sample_count": int((finding.suggestions >= 0).sum()),
        "conflict_count": int(finding.is_conflicting.sum()),
        **finding.evidence.to_dict(),
        "groups": [_summarize_group(group, classes) for group in finding.evidence.groups],
        "failing_group": failing_group and _summarize_group(failing_group, classes),
    }


def _summarize_group(group: GroupAccuracy, classes: Sequence[str]) -> dict[str, Any]:
    return {
        "class": classes[group.label],
        "size": group.size,
        "conflict_accuracy": group.conflicting.to_dict(),
        "other_accuracy": group.other and group.other.to_dict(),
    }


def format_reason(entries: Sequence[dict[str, Any]]) -> str:
    """Return the reason for the verdict. It names a failing group if any finding has one.

    Args:
        entries: The `findings` section.
    """
    if not entries:
        return "No single feature predicts the label."
    main = max(entries, key=lambda entry: Assessment[entry["assessment"].upper()])
    if main["assessment"] == "no_failure":
        return "No finding behaves like a shortcut, or marks a group on which the model fails."
    reason = main["description"]
    if group := main["failing_group"]:
        reason += (
            f" The model is correct on {group['conflict_accuracy']['value']:.0%} of the "
            f"{group['size']:,} samples of the class “{group['class']}” that conflict with it."
        )
    return reason


def compare_dependence(
    labels: Tensor, suggestions: Tensor, erm_predictions: Tensor, robust_predictions: Tensor
) -> dict[str, Any]:
    """Return both trained models' dependence on a feature, and whether it has increased.

    Args:
        labels: The classes of samples that neither model was trained on, of shape `(N,)`.
        suggestions: The feature's suggestions for them.
        erm_predictions: The classes that ERM predicts for them.
        robust_predictions: The classes that the robust model predicts for them.
    """
    is_conflicting = find_conflicts(suggestions, labels)
    erm, robust = (
        measure_dependence(labels, is_conflicting, predictions == labels)
        for predictions in (erm_predictions, robust_predictions)
    )
    return {
        "erm_dependence": _to_dict(erm),
        "robust_dependence": _to_dict(robust),
        "has_increased": bool(erm and robust and subtract_estimates(robust, erm).low > 0),
    }


def summarize_test(test: Split, predictions: Tensor, is_conflicting: Tensor) -> dict[str, Any]:
    """Return a model's test metrics, by the true attribute or else by inferred groups.

    Args:
        test: The test split.
        predictions: The model's predicted classes, of shape `(N,)`.
        is_conflicting: The inferred group of each sample, as a boolean of shape `(N,)`.
    """
    groups, group_key, source = test.attributes, "attribute", "true"
    if groups is None:
        groups, group_key, source = is_conflicting.long(), "environment", "inferred"
    metrics = compute_group_accuracies(predictions == test.labels, test.labels, groups, group_key)
    return metrics | {"groups_are": source}


def _to_dict(estimate: Estimate | None) -> dict[str, Any] | None:
    return estimate.to_dict() if estimate else None
