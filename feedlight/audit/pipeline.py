"""The stages of an audit: ERM, findings, the robust model, and the report."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from feedlight.audit import removal, results
from feedlight.audit.audited_models.base import AuditedModel
from feedlight.audit.audited_models.erm import AuditedERM
from feedlight.audit.audited_models.predictions import StoredPredictions
from feedlight.audit.audited_models.python_model import PythonModel
from feedlight.audit.concepts.naming import DEFAULT_CONCEPT_MODEL
from feedlight.audit.data_loading import create_modality
from feedlight.audit.detectors.base import SearchContext
from feedlight.audit.evidence import find_conflicts
from feedlight.audit.findings import Finding, FindingBuilder, create_probe_spec
from feedlight.audit.flagged import flag_samples
from feedlight.audit.modalities.base import Modality
from feedlight.audit.probes import Probes, ProbeSpec
from feedlight.audit.report.html import write_report
from feedlight.audit.sample_pool import SamplePool
from feedlight.audit.statistics import compute_accuracy_difference
from feedlight.audit.training import LOG_OPTIONS, CandidateTrainer, Config, TrainedCandidate
from feedlight.audit.verdict import compute_verdict
from feedlight.errors import require, validate_range
from feedlight.seeding import seed_temporarily
from feedlight.storage.outputs import create_output_directory, write_csv
from feedlight.storage.run_directories import parse_local_directory
from feedlight.training.run import Run
from feedlight.utilities.precision import select_device
from feedlight.utilities.progress import show_bars
from feedlight.utilities.warning_filters import suppress_lightning_warnings

OUTPUT_NAMES = (
    *("results.json", "report.html", "config.yaml", "model.ckpt", "erm.ckpt", "robust.ckpt"),
    *("flagged.csv", "partition.csv", "partition.json", "tensorboard", "runs", "data"),
)


@suppress_lightning_warnings()
def audit(
    data: Any,
    out: str | Path,
    seed: int = 0,
    progress: bool = True,
    *,
    split_seed: int = 0,
    remove: str | int | Sequence[str | int] | None = None,
    predictions: str | Sequence[str] | None = None,
    model: Any = None,
    concepts: str | Sequence[str] | None = None,
    concept_model: str | None = DEFAULT_CONCEPT_MODEL,
    **options: Any,
) -> dict[str, Any]:
    """Rank the features on which a model depends, and write a report and trained models.

    The caller's random state, warning filters and logger levels are restored on return.

    Args:
        data: A path, a DataFrame, a dict of arrays, a tuple of inputs and labels, or a torch
            `Dataset` of such pairs. In-memory data is copied to `out`.
        out: The output directory. It must be empty or not exist.
        seed: The seed of the training.
        progress: Whether to show progress bars.
        split_seed: The seed of the validation and test splits, unless the data defines them. It
            is separate from `seed`, so that repeated audits hold out the same test samples.
        remove: What the delivered model must not use: findings' ranks, columns, tokens, or
            `"auto"` for all that the audit recommends.
        predictions: The column of a model's predicted classes or probabilities, or one column of
            scores per class. That model is audited in place of ERM.
        model: A scikit-learn estimator, a torch module or a function to audit in place of ERM.
        concepts: Words to add to the vocabulary in which image findings are named.
        concept_model: The vision-language model that names them. `None` disables naming.
        **options: Arguments of the data module: `label`, `attribute`, `id` and
            `group_duplicates`; for a table also `drop`, `decimal`, `types` and a text
            `backbone`; for images also `backbone`, `image_size` and `root`.

    Returns:
        The contents of `results.json`.

    Raises:
        FeedlightError: If the data or an option is invalid, or `out` is not empty.
    """
    for name, value in {"seed": seed, "split_seed": split_seed}.items():
        validate_range(name, value, ge=0, le=2**32 - 1)
    require(model is None or predictions is None, "Expected `model` or `predictions`, got both.")
    out = parse_local_directory(out, "`out`").absolute()
    prediction_columns = _to_strings(predictions)
    accelerator = select_device().type
    trainer_options = {"enable_progress_bar": progress, "accelerator": accelerator, "devices": 1}
    with create_output_directory(out, OUTPUT_NAMES), seed_temporarily(seed), show_bars(progress):
        run = Run(trainer_options | LOG_OPTIONS, {}, output_directory=out)
        with run.measure_stage("data"):
            naming = {"concept_model": concept_model, "concepts": _to_strings(concepts)}
            options |= {"seed": split_seed}
            modality, config = create_modality(
                data, out / "data", options, prediction_columns, naming
            )
        external: AuditedModel | None = None
        if prediction_columns:
            external = StoredPredictions(modality.data, prediction_columns)
        elif model is not None:
            external = PythonModel(model, modality)
        base_config = {"seed_everything": seed, "data": config}
        return _Audit(modality, base_config, run).run_stages(_to_strings(remove), external)


def _to_strings(values: str | int | Sequence[str | int] | None) -> list[str]:
    return [str(values)] if isinstance(values, str | int) else list(map(str, values or []))


class _Audit:
    def __init__(self, modality: Modality, base_config: Config, run: Run) -> None:
        self.modality, self.data, self.run = modality, modality.data, run
        with run.measure_stage("features"):
            self.data.setup("fit")
            self.pool = SamplePool.from_splits(self.data.splits, modality.read_features)
        hyperparameters = modality.select_hyperparameters(self.pool)
        self.trainer = CandidateTrainer(modality, hyperparameters, base_config, run)

    def run_stages(self, remove: list[str], external: AuditedModel | None) -> dict[str, Any]:
        modality, pool, run = self.modality, self.pool, self.run
        request = removal.parse_removal(remove, modality, pool)
        with run.measure_stage("erm"):
            erm = self.trainer.train("ERM", {"environments": "none"})
        with run.measure_stage("discovery"):
            probe = Probes(pool, [ProbeSpec()])
            audited = external or AuditedERM(erm, probe, modality)
            is_probe_correct = probe.predict_pool()[:, 0] == pool.labels
            predictions = pool.collect(audited.predict)
            context = SearchContext(pool, predictions, is_probe_correct, run, audited.is_external)
            builder = FindingBuilder(modality, context, audited)
            findings = builder.detect_findings()
            removed = request.select_findings(findings, builder)
        recommended = [finding for finding in findings if finding.assessment.is_recommended]
        targets = removed or recommended or findings[:1]
        with run.measure_stage("robust"):
            suggestions = [removal.suggest_classes(target, modality) for target in targets]
            robust, scores = None, dict[str, float]()
            if targets:
                robust, scores = removal.train_robust_model(self.trainer, targets, suggestions)
        require(
            robust or not removed,
            f"Cannot remove {remove}: no input remains, or no training sample conflicts with it.",
        )
        verdict = compute_verdict(finding.assessment for finding in findings)
        is_harmless = verdict == "shortcut" and robust and self._is_as_accurate(robust, erm)
        selected = robust if robust and (removed or is_harmless) else erm
        self._save_models(selected, erm, robust)
        with run.measure_stage("report"):
            models = {"test": selected, "erm": erm, "robust": robust or erm}
            sections = {
                "format_version": results.FORMAT_VERSION,
                "verdict": verdict,
                **self._summarize_findings(findings, targets, request, models),
                "audited_model": audited.name,
                "objective": selected.objective,
                "candidates": scores,
                **self._summarize_tests(models, external, [*targets, *recommended]),
                "data": self._describe_data(),
                "true_labels_used": {"training": [], "selection": []},
            }
            robust_probe = Probes(pool, [create_probe_spec(targets)]) if targets else probe
            flagged = flag_samples(modality, (probe, robust_probe), next(iter(suggestions), None))
            path = run.output_directory / "flagged.csv"
            with path.open("x", encoding="utf-8", newline="") as file:
                write_csv(flagged, file)
            write_report(run.output_directory / "report.html", sections, findings, builder, flagged)
        return run.save_results(**sections)

    def _is_as_accurate(self, robust: TrainedCandidate, erm: TrainedCandidate) -> bool:
        labels = self.data.splits["val"].labels
        robust_count, erm_count = ((m.predictions["val"] == labels).sum() for m in (robust, erm))
        return bool(robust_count >= erm_count)

    def _save_models(
        self, selected: TrainedCandidate, erm: TrainedCandidate, robust: TrainedCandidate | None
    ) -> None:
        self.run.save_config(selected.config)
        for name, model in {"model": selected, "erm": erm, "robust": robust}.items():
            if model:
                shutil.copyfile(model.checkpoint_path, self.run.output_directory / f"{name}.ckpt")

    def _summarize_findings(
        self,
        findings: list[Finding],
        targets: list[Finding],
        request: removal.RemovalRequest,
        models: dict[str, TrainedCandidate],
    ) -> dict[str, Any]:
        """Only `removal` reads the test split, after everything has been decided."""
        splits = {name: self.data.splits[name] for name in ("val", "test")}
        labels = torch.cat([split.labels for split in splits.values()])
        predictions = [torch.cat([*models[key].predictions.values()]) for key in ("erm", "robust")]
        entries, changes = [], []
        for finding in dict.fromkeys([*findings, *targets]):
            rank = findings.index(finding) + 1 if finding in findings else None
            description = self.modality.describe(
                finding.candidate, finding.feature_indices, self.pool, finding.outputs
            )
            if rank:
                entry = results.summarize_finding(finding, description, self.data.samples.classes)
                entries.append({"rank": rank, **entry})
            outputs = [finding.candidate.suggest_classes(n, len(s)) for n, s in splits.items()]
            change = results.compare_dependence(labels, torch.cat(outputs), *predictions)
            keys = {"rank": rank, "features": description.features, "name": description.phrase}
            changes.append(keys | {"is_removed": finding in targets} | change)
        first = entries[0] if entries else {}
        return {
            "reason": results.format_reason(entries),
            "findings": entries,
            "easy_feature": first.get("name", "none"),
            "evidence": findings[0].evidence.to_dict() if findings else {},
            "removal": {"requested": list(request.values), "findings": changes},
        }

    def _summarize_tests(
        self,
        models: dict[str, TrainedCandidate],
        external: AuditedModel | None,
        findings: list[Finding],
    ) -> dict[str, Any]:
        """The groups cover all `findings`, so that removing only one cannot hide another."""
        test = self.data.splits["test"]
        groups = torch.zeros(len(test), dtype=torch.bool)
        for finding in dict.fromkeys(findings):
            suggestions = finding.candidate.suggest_classes("test", len(test))
            groups |= find_conflicts(suggestions, test.labels)
        sections = {
            key: results.summarize_test(test, model.predictions["test"], groups)
            | {"objective": model.objective}
            for key, model in models.items()
        }
        if external:
            predictions = external.predict("test", torch.arange(len(test)))
            sections["external"] = results.summarize_test(test, predictions, groups)
        is_correct = (models[key].predictions["test"] == test.labels for key in ("erm", "robust"))
        return sections | {"cost": compute_accuracy_difference(*is_correct)}

    def _describe_data(self) -> dict[str, Any]:
        return {
            "name": self.data.path.name,
            "kind": self.data.input_schema["kind"],
            "attribute": self.data.attribute,
            "attribute_values": self.data.samples.attribute_values,
            "sizes": {name: len(split) for name, split in self.data.splits.items()},
            **self.data.describe_data(),
        }
