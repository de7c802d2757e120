"""Flag likely label errors, and samples that conflict with a finding."""

import pandas as pd
import torch
from torch import Tensor

from feedlight.audit.evidence import find_conflicts
from feedlight.audit.modalities.base import Modality
from feedlight.audit.probes import Probes

LABEL_ERROR, CONFLICT = "likely label error", "conflicts with the easy feature"
MIN_ERM_CONFIDENCE, MIN_ROBUST_CONFIDENCE = 0.95, 0.85
BATCH_SIZE = 4096


def flag_samples(
    modality: Modality, probes: tuple[Probes, Probes], suggestions: dict[str, Tensor] | None
) -> pd.DataFrame:
    """List the training and validation samples to review.

    A feature disagrees with the label of both a conflicting and a mislabeled sample. The rest of
    the input supports the label of the former, and contradicts that of the latter.

    Args:
        modality: The data.
        probes: A linear model on all features, and one that cannot use the removed features.
        suggestions: The suggestions of the first removed feature by split, if there is one.

    Returns:
        The rows of `flagged.csv`: label errors, then conflicts, by descending confidence.
    """
    data, pool, tables = modality.data, probes[0].pool, []
    classes = pd.Index([*data.samples.classes, ""])  # The last entry is for `ABSTAIN`.
    for name, split in data.partitioned_splits.items():
        maxima = []
        for indices in torch.arange(len(split)).split(BATCH_SIZE):
            features = pool.normalize(modality.read_features(name, indices))
            maxima.append(torch.cat([p.predict(features, indices) for p in probes], 1).max(2))
        confidence, predictions = map(torch.cat, zip(*maxima, strict=True))
        erm_predictions, robust_predictions = predictions.T
        suggested = suggestions[name] if suggestions else torch.full_like(split.labels, -1)
        is_conflict = find_conflicts(suggested, split.labels)
        is_error = (robust_predictions != split.labels) & (erm_predictions == robust_predictions)
        is_error &= confidence[:, 0] > MIN_ERM_CONFIDENCE
        is_error &= confidence[:, 1] > MIN_ROBUST_CONFIDENCE
        table = pd.DataFrame(
            {
                "row": split.ids,
                **modality.get_sample_keys(name),
                "split": name,
                "finding": pd.Index([CONFLICT, LABEL_ERROR])[is_error.long().numpy()],
                "label": classes[split.labels.numpy()],
                "easy_feature_says": classes[suggested.numpy()],
                "rest_says": classes[robust_predictions.numpy()],
                "confidence": confidence[:, 1].double().numpy(),
            }
        )
        is_supported = robust_predictions == split.labels
        tables.append(table[(is_error | (is_conflict & is_supported)).numpy()])
    return pd.concat(tables).sort_values(["finding", "confidence"], ascending=False, kind="stable")
