"""The samples that the report shows, with highlighted tokens and embedded images."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from feedlight.audit.findings import Finding, FindingBuilder
from feedlight.audit.modalities.table_inputs import compile_token_pattern

EXAMPLE_COUNT, FLAGGED_EXAMPLE_COUNT = 3, 12
COLD_COLOR, HOT_COLOR = (245.0, 245.0, 245.0), (180.0, 40.0, 20.0)


class ExampleBuilder:
    """Selects samples, and describes each as a card for the templates.

    Args:
        builder: Provides the data, the pool and the audited model's errors.
        roles: The role of each column, by name.
    """

    def __init__(self, builder: FindingBuilder, roles: Mapping[str, str]) -> None:
        self.modality = builder.modality
        self.samples = builder.modality.data.samples
        self.roles = roles
        self.labels = builder.pool.labels
        self.is_correct = builder.context.is_correct
        self.rows = builder.pool.collect(
            lambda split, indices: self.samples.split_indices[split][indices]
        )

    def describe_finding(self, finding: Finding, names: Sequence[str]) -> dict[str, Any]:
        """Return cards of `conflicting` and `aligned` samples, and `has_failures`.

        Args:
            finding: The finding.
            names: Its columns and tokens, which are highlighted.
        """
        is_failure = finding.is_conflicting & ~self.is_correct
        has_failures = bool(is_failure.any())
        conflicting = self._select_indices(
            finding, is_failure if has_failures else finding.is_conflicting
        )
        is_aligned = (finding.suggestions == self.labels) & self.is_correct
        # Within one class, the two sides differ in the feature and not in the label.
        is_paired = is_aligned & torch.isin(self.labels, self.labels[conflicting])
        aligned = self._select_indices(finding, is_paired if is_paired.any() else is_aligned)

        def build_card(index: int) -> dict[str, Any]:
            return self._build_card(int(self.rows[index]), finding, names) | {
                "label": self.samples.classes[int(self.labels[index])],
                "suggestion": self.samples.classes[int(finding.suggestions[index])],
            }

        return {
            "has_failures": has_failures,
            "conflicting": [*map(build_card, conflicting)],
            "aligned": [*map(build_card, aligned)],
        }

    def describe_flagged(
        self, flagged: pd.DataFrame, highlighted: tuple[Finding, Sequence[str]] | None = None
    ) -> dict[str, Any]:
        """Return the `count` of flagged samples, and `cards` of the first ones.

        Args:
            flagged: Rows of `flagged.csv`.
            highlighted: A finding and the names of its columns and tokens.
        """
        finding, names = highlighted or (None, ())
        cards = [
            self._build_card(self.samples.table.index.get_loc(record["row"]), finding, names)
            | {"label": record["label"], "record": record}
            for record in flagged.head(FLAGGED_EXAMPLE_COUNT).to_dict("records")
        ]
        return {"count": len(flagged), "cards": cards}

    def _select_indices(self, finding: Finding, mask: Tensor) -> list[int]:
        """Return the pool indices with typical margins, alternating between the classes."""
        indices = mask.nonzero()[:, 0]
        margins = finding.outputs[indices, 1]
        # The largest margins often belong to outliers, which misrepresent the feature.
        indices = indices[(margins - margins.median()).abs().argsort(stable=True)]
        labels = pd.Series(self.labels[indices].numpy())
        order = labels.groupby(labels).cumcount().to_numpy().argsort(kind="stable")
        selected = indices[order[:EXAMPLE_COUNT]]
        return selected[self.labels[selected].argsort(stable=True)].tolist()

    def _build_card(
        self, row: int, finding: Finding | None, names: Sequence[str]
    ) -> dict[str, Any]:
        sample = self.modality.describe_sample(row, finding.feature_indices if finding else ())
        # A token can have the name of a column.
        is_token = finding is not None and finding.candidate.kind == "token"
        tokens = [name for name in names if is_token or name not in self.roles]
        fields = []
        for name, text in sample["fields"].items():
            is_text = self.roles.get(name) == "text"
            parts = split_tokens(text, tokens) if is_text else [(text or "missing", name in names)]
            fields.append({"name": name, "parts": parts, "is_text": is_text})
        image = None if sample["image"] is None else _encode_data_uri(sample["image"], "jpeg")
        return {"name": sample["name"], "fields": fields, "image": image}


def split_tokens(text: str, tokens: Sequence[str]) -> list[tuple[str, bool]]:
    """Return the parts of a text, each with whether it is one of the tokens.

    The parts contain no markup, so the templates escape them like any other text.

    Args:
        text: The raw text.
        tokens: The tokens to find.
    """
    if not tokens:
        return [(text, False)]
    pattern = compile_token_pattern(tokens)
    parts = re.split(f"({pattern.pattern})", text, flags=pattern.flags)
    return [(part, index % 2 == 1) for index, part in enumerate(parts) if part]


def encode_heat_map(heat_map: Tensor) -> str:
    """Return a heat map as a PNG data URI.

    Args:
        heat_map: Non-negative values of shape `(H, W)`.
    """
    intensity = (heat_map / heat_map.max()).nan_to_num().float()[..., None]
    colors = torch.lerp(torch.tensor(COLD_COLOR), torch.tensor(HOT_COLOR), intensity)
    return _encode_data_uri(colors.byte().numpy(), "png")


def _encode_data_uri(pixels: np.ndarray, image_format: str) -> str:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), image_format, quality=85)
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"
