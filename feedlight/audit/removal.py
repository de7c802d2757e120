"""Resolve the `remove` option, and train the robust model without the chosen features."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from feedlight.audit.detectors.base import Candidate
from feedlight.audit.evidence import find_conflicts
from feedlight.audit.findings import Finding, FindingBuilder, combine_suggestions
from feedlight.audit.modalities.base import Modality
from feedlight.audit.sample_pool import SamplePool
from feedlight.audit.statistics import compute_selection_score
from feedlight.audit.training import CandidateTrainer, TrainedCandidate
from feedlight.errors import require
from feedlight.storage.partition_file import save_partition

# Erasure usually performs best, and scores on the few conflicting validation samples are noisy.
ERASURE_SCORE_BONUS = 0.04


@dataclass(frozen=True)
class RemovalRequest:
    """The values of `remove`.

    Attributes:
        values: The values as text.
        ranks: The ranks among them, from 1.
        candidates: The columns and tokens among them.
    """

    values: tuple[str, ...]
    ranks: tuple[int, ...]
    candidates: tuple[Candidate, ...]

    def select_findings(self, findings: list[Finding], builder: FindingBuilder) -> list[Finding]:
        """Return the findings to remove, each with its copies.

        Args:
            findings: The ranked findings.
            builder: Measures the named columns and tokens that are not among them.
        """
        require(
            max(self.ranks, default=0) <= len(findings),
            f"Expected a rank of at most {len(findings)} in `remove`, got {list(self.ranks)}.",
        )
        selected = [findings[rank - 1] for rank in self.ranks]
        if "auto" in self.values:
            selected += [finding for finding in findings if finding.assessment.is_recommended]
        for candidate in self.candidates:
            named = builder.measure(candidate)
            listed = [finding for finding in findings if _includes_feature(finding, named)]
            selected += listed[:1] or [builder.add_copies(named)]
        return list(dict.fromkeys(selected))


def _includes_feature(finding: Finding, named: Finding) -> bool:
    if not named.feature_indices:  # A token in an embedding.
        return torch.equal(finding.suggestions, named.suggestions)
    is_column = [item.candidate.kind == "text_column" for item in (finding, named)]
    is_subset = set(named.feature_indices) <= set(finding.feature_indices)
    return is_subset and is_column[0] == is_column[1]


def parse_removal(values: Sequence[str], modality: Modality, pool: SamplePool) -> RemovalRequest:
    """Return the request, after checking every name against the data.

    Args:
        values: Ranks, `"auto"`, columns and tokens. A prefix `rank:`, `column:` or `token:`
            resolves an ambiguous value.
        modality: The data.
        pool: The samples on which the rule of a named feature is fitted.
    """
    ranks, candidates = [], []
    for value in values:
        if (digits := value.removeprefix("rank:")).isdecimal():
            require(int(digits) > 0, f"Expected a rank of at least 1 in `remove`, got {value}.")
            require(
                value not in modality.data.samples.table,
                f"`remove` got {value}, which is a rank and a column. Write rank:{value} or "
                f"column:{value}.",
            )
            ranks.append(int(digits))
        elif value != "auto":
            if candidate := modality.create_named_candidate(value, pool):
                candidates.append(candidate)
            else:
                modality.data.notes.append(f"{value} is not removed, because no model reads it.")
    return RemovalRequest(tuple(values), tuple(ranks), tuple(candidates))


def suggest_classes(finding: Finding, modality: Modality) -> dict[str, Tensor]:
    """Return a finding's suggestion for every sample of every split.

    Args:
        finding: The finding.
        modality: The data.
    """
    return {
        name: finding.candidate.suggest_classes(name, len(split))
        for name, split in modality.data.splits.items()
    }


def train_robust_model(
    trainer: CandidateTrainer, targets: Sequence[Finding], suggestions: list[dict[str, Tensor]]
) -> tuple[TrainedCandidate | None, dict[str, float]]:
    """Assign the samples that conflict with any target to e2, and train without the targets.

    Args:
        trainer: Trains the models.
        targets: The findings to remove.
        suggestions: The result of `suggest_classes` for each target.

    Returns:
        The robust model, or `None` if none can be trained, and each objective's validation score.
    """
    data = trainer.modality.data
    for name, split in data.partitioned_splits.items():
        values = torch.stack([by_split[name] for by_split in suggestions])
        is_conflicting = find_conflicts(values, split.labels).any(0)
        groups = (
            values[0] if len(values) == 1 and values.min() >= 0 else combine_suggestions([*values])
        )
        split.partition.assign(is_conflicting.long(), 2, predictions=groups)
    kinds = dict.fromkeys(target.candidate.kind for target in targets)
    data.provenance = {"source": "discovered", "method": f"audit: {', '.join(kinds)}"}
    save_partition(data, path := trainer.run.output_directory / "partition.csv")
    environments, models = {"partition": str(path)}, []
    masked = sorted({index for target in targets for index in target.feature_indices})
    has_conflicts = data.splits["train"].partition.count_cells().sum(1).all()
    if all(target.feature_indices for target in targets):
        if len(masked) < data.input_shape[0]:
            models.append(trainer.train("Erasure", environments, features=masked))
    elif masked and any(t.candidate.kind == "token" and not t.feature_indices for t in targets):
        # A token in an embedding cannot be masked, but the columns that are removed with it can.
        if has_conflicts and len(masked) < data.input_shape[0]:
            options = {"features": masked, "adjusts_for_attribute": True}
            models.append(trainer.train("Erasure", environments, **options))
    elif has_conflicts:
        # Without evidence of a shortcut, one model is enough to show the trade-off.
        if any(target.assessment.is_recommended for target in targets):
            models.append(trainer.train("Erasure", environments))
        models.append(trainer.train("LogitAdjustment", environments))
    val = data.splits["val"]
    scores = {
        model.objective: compute_selection_score(
            model.predictions["val"] == val.labels, val.labels, val.partition.environments
        )
        for model in models
    }
    totals = scores | {"Erasure": scores.get("Erasure", 0) + ERASURE_SCORE_BONUS}
    return max(models, key=lambda model: totals[model.objective], default=None), scores
