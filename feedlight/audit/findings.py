"""From candidates to a ranked list of findings, in which copies of a feature are merged."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from feedlight.audit import verdict
from feedlight.audit.audited_models.base import AuditedModel, measure_sensitivity
from feedlight.audit.copies import MIN_CONFLICT_OVERLAP, CopyFinder, compute_overlap
from feedlight.audit.detectors.base import Candidate, SearchContext
from feedlight.audit.evidence import (
    Evidence,
    find_conflicts,
    measure_dependence,
    measure_feature,
    measure_validation_loss,
    rescale_above_chance,
)
from feedlight.audit.modalities.base import Modality
from feedlight.audit.probes import Probes, ProbeSpec
from feedlight.audit.ranking import rank_by_priority
from feedlight.audit.statistics import estimate_mean
from feedlight.audit.verdict import Assessment

MAX_FINDINGS = 25
MAX_PROBES = 12
MIN_LISTED_STRENGTH = 0.05


@dataclass(frozen=True, eq=False)
class Finding:
    """A measured candidate.

    Attributes:
        candidate: Its rule.
        evidence: Its measurements.
        feature_indices: The input features that hold it or a copy of it. Empty if it is spread
            over many of them.
        outputs: Its suggestions and margins for the pool, of shape `(N, 2)`.
        is_conflicting: Whether each sample of the pool conflicts with it, of shape `(N,)`.
    """

    candidate: Candidate
    evidence: Evidence
    feature_indices: tuple[int, ...]
    outputs: Tensor
    is_conflicting: Tensor

    @cached_property
    def assessment(self) -> Assessment:
        """The strongest claim that the evidence supports."""
        if self.candidate.kind == "token" and verdict.is_leak(self.evidence):
            return Assessment.LEAKAGE  # Also in an embedding, where it has no `feature_indices`.
        # A classifier of an entire text column can be accurate without being a leak.
        is_localized = bool(self.feature_indices) and self.candidate.kind != "text_column"
        return verdict.assess_evidence(
            self.evidence, is_localized, self.candidate.kind == "direction"
        )

    @property
    def suggestions(self) -> Tensor:
        """The class that it suggests for each sample of the pool, or `ABSTAIN`."""
        return self.outputs[:, 0].long()


class FindingBuilder:
    """Measures candidates against one audited model.

    Args:
        modality: The data.
        context: The pool and the audited model's errors.
        model: The audited model.
    """

    def __init__(self, modality: Modality, context: SearchContext, model: AuditedModel) -> None:
        self.modality = modality
        self.context = context
        self.model = model
        self.pool = context.pool
        self.copy_finder = CopyFinder(context.pool)

    def detect_findings(self) -> list[Finding]:
        """Return the findings of all detectors, the most important first."""
        detectors = self.modality.create_detectors(self.pool)
        candidates = [candidate for detect in detectors for candidate in detect(self.context)]
        findings = [finding for finding in map(self.measure, candidates) if _is_predictive(finding)]
        findings = [
            finding
            for finding in self._add_probe_evidence([*map(self.add_copies, findings)])
            if finding.assessment.is_recommended or self.modality.is_listed(finding.candidate)
        ]
        findings = _merge_copies(sorted(self._rank(findings), key=_get_merge_key, reverse=True))
        return self._rank(map(self._add_sensitivity, self._rank(findings)[:MAX_FINDINGS]))

    def measure(self, candidate: Candidate) -> Finding:
        """Return a candidate with the evidence that needs no further model.

        Args:
            candidate: The rule to measure.
        """
        pool, outputs = self.pool, self.pool.collect(candidate.apply)
        evidence = measure_feature(self.context, outputs, candidate.suggested_class)
        is_conflicting = find_conflicts(outputs[:, 0], pool.labels)
        return Finding(candidate, evidence, candidate.feature_indices, outputs, is_conflicting)

    def add_copies(self, finding: Finding) -> Finding:
        """Return a finding whose `feature_indices` include the copies of its feature.

        Args:
            finding: The result of `measure`.
        """
        finder, is_leak = self.copy_finder, verdict.is_leak(finding.evidence)
        is_copy = finder.find_features(finding.suggestions, is_leak)
        if finding.candidate.kind == "column" and len(finding.feature_indices) == 1:
            is_copy |= finder.find_correlated(*finding.feature_indices)
        feature_indices = self.modality.localize(finding.candidate, is_copy, finder.variances)
        return replace(finding, feature_indices=feature_indices)

    def _add_probe_evidence(self, findings: list[Finding]) -> list[Finding]:
        """Fit a linear model without each strong feature."""
        strong = [finding for finding in findings if verdict.needs_probe(finding.evidence)]
        strong = sorted(strong, key=_get_probe_key, reverse=True)[:MAX_PROBES]
        if not strong:
            return findings
        labels, updated = self.pool.labels, {}
        probe_scores = self.context.is_probe_correct.float()
        probe_loss = measure_validation_loss(self.pool, probe_scores)
        probes = Probes(self.pool, [create_probe_spec([finding]) for finding in strong])
        for finding, predictions in zip(strong, probes.predict_pool().T, strict=True):
            is_correct, is_aligned = predictions == labels, ~finding.is_conflicting
            if (label := finding.candidate.suggested_class) is not None:
                # Its absence from that class counts as a conflict too.
                is_aligned &= (labels != label) | (finding.suggestions == label)
            recovery = estimate_mean(is_correct[~is_aligned], labels[~is_aligned])
            feature_loss = measure_validation_loss(self.pool, is_aligned.float())
            evidence = replace(
                finding.evidence,
                residual=measure_dependence(labels, ~is_aligned, is_correct),
                recovery=recovery and rescale_above_chance(recovery, self.pool),
                validation_shift=min(feature_loss, probe_loss, key=lambda loss: loss.low),
                avoidable_shift=measure_validation_loss(
                    self.pool, probe_scores - is_correct.float()
                ),
            )
            updated[finding] = self._add_sensitivity(replace(finding, evidence=evidence))
        return [updated.get(finding, finding) for finding in findings]

    def _add_sensitivity(self, finding: Finding) -> Finding:
        if finding.evidence.sensitivity:
            return finding
        is_covered = finding.suggestions[self.pool.train_count :] >= 0
        indices = self.pool.indices["val"]
        sensitivity = measure_sensitivity(self.model, finding.feature_indices, indices, is_covered)
        return replace(finding, evidence=replace(finding.evidence, sensitivity=sensitivity))

    def _rank(self, findings: Iterable[Finding]) -> list[Finding]:
        return rank_by_priority(findings, lambda finding: finding.evidence, self._get_tier)

    def _get_tier(self, finding: Finding) -> tuple[bool, bool]:
        evidence, is_leak = finding.evidence, finding.assessment == Assessment.LEAKAGE
        if not self.model.is_external:
            return is_leak, finding.assessment.is_recommended
        # A leak has too few conflicts to measure dependence, but a model that uses it is as exact.
        accuracy = float(self.context.is_correct.double().mean())
        is_used = evidence.sensitivity is None or evidence.sensitivity.value > 0
        return is_used, is_leak and accuracy >= verdict.MIN_LEAK_ACCURACY


def create_probe_spec(findings: Sequence[Finding]) -> ProbeSpec:
    """Return the linear model that gains nothing from any of the findings.

    Args:
        findings: The findings. Localized ones are masked, and the logits are adjusted for others.
    """
    masked_features = {index for finding in findings for index in finding.feature_indices}
    suggestions = [finding.suggestions for finding in findings if not finding.feature_indices]
    groups = combine_suggestions([torch.zeros_like(findings[0].suggestions), *suggestions])
    return ProbeSpec(sorted(masked_features), groups)


def combine_suggestions(suggestions: Sequence[Tensor]) -> Tensor:
    """Return one group index per combination of suggestions, of shape `(N,)`.

    Args:
        suggestions: The suggestions of one or more findings, each of shape `(N,)`.
    """
    groups = torch.zeros_like(suggestions[0])
    for values in suggestions:
        groups = (groups * (values.max() + 2) + values + 1).unique(return_inverse=True)[1]
    return groups


def _is_predictive(finding: Finding) -> bool:
    # One-sided features are rare, and their detectors have tested them.
    is_one_sided = finding.candidate.suggested_class is not None
    return is_one_sided or finding.evidence.strength.low > MIN_LISTED_STRENGTH


def _get_quality(finding: Finding) -> float:
    """A mixture of a shortcut and the real feature is stronger, but less separated."""
    separation = finding.evidence.separation
    return finding.evidence.strength.value * (separation.value if separation else 1)


def _get_probe_key(finding: Finding) -> tuple[bool, float]:
    """The few rules that are not about one input come first."""
    return finding.candidate.kind in ("direction", "pixels"), _get_quality(finding)


def _get_merge_key(finding: Finding) -> tuple[float, ...]:
    """Order copies, so that the cleanest rule represents the feature."""
    if finding.assessment.is_recommended:
        is_simple = finding.candidate.kind not in ("direction", "combination")
        return finding.assessment, _get_quality(finding) + 0.05 * is_simple
    return (0,)


def _merge_copies(findings: list[Finding]) -> list[Finding]:
    """Merge each finding into an earlier one that has its features or its conflicts."""
    merged: list[Finding] = []
    for finding in findings:
        for index, other in enumerate(merged):
            is_copy = _is_copy(finding, other)
            if is_copy and finding.feature_indices and other.feature_indices:
                feature_indices = dict.fromkeys(other.feature_indices + finding.feature_indices)
                merged[index] = replace(other, feature_indices=tuple(feature_indices))
            elif is_copy and verdict.is_proxy(other.evidence, finding.evidence):
                merged[index] = finding
            if is_copy or _is_part(finding, other):
                break
        else:
            merged.append(finding)
    return merged


def _is_copy(first: Finding, second: Finding) -> bool:
    if "text_column" in (first.candidate.kind, second.candidate.kind):
        return False
    if first.assessment == second.assessment == Assessment.LEAKAGE:
        return True
    is_one_sided = first.candidate.suggested_class is not None
    if is_one_sided or second.candidate.suggested_class is not None:
        return compute_overlap(first.suggestions >= 0, second.suggestions >= 0) >= 0.9
    overlap = compute_overlap(first.is_conflicting, second.is_conflicting)
    # A rule on the pixels and one on the features are both noisy estimates of what they share.
    is_exact = bool(first.feature_indices and second.feature_indices)
    return overlap >= (0.75 if is_exact else MIN_CONFLICT_OVERLAP / 2)


def _is_part(finding: Finding, other: Finding) -> bool:
    """Return whether `other` covers the features of `finding`, other than a token's column."""
    if "slice" in (finding.candidate.kind, other.candidate.kind):
        return False  # It describes the model's errors, and not what its columns predict.
    features = set(finding.candidate.feature_indices or finding.feature_indices)
    is_covered = bool(features) and features <= set(other.feature_indices)
    return is_covered and other.candidate.kind != "text_column"
