"""Image files, with the frozen features of a backbone."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageOps
from torch import Tensor, nn
from torchvision.transforms.functional import to_tensor

from feedlight.audit.concepts.naming import ConceptNamer
from feedlight.audit.detectors import marks
from feedlight.audit.detectors.base import Candidate, Detector
from feedlight.audit.detectors.feed import detect_direction
from feedlight.audit.detectors.regions import detect_regions
from feedlight.audit.modalities import base
from feedlight.audit.sample_pool import SamplePool
from feedlight.datamodules import ImageFiles
from feedlight.errors import FeedlightError

PREVIEW_SIZE = 112
MAX_CONTRASTED_CLASSES = 4
MODEL_BATCH_SIZE = 32


class ImagesModality(base.Modality):
    """An `ImageFiles` data module.

    Args:
        data: The data module.
        concept_model: The vision-language model that names findings, or `None` for no names.
        concepts: Words to add to its vocabulary.
    """

    def __init__(
        self, data: ImageFiles, concept_model: str | None, concepts: Sequence[str] = ()
    ) -> None:
        super().__init__(data)
        self.concept_model = concept_model
        self.concepts = concepts

    def select_hyperparameters(self, pool: SamplePool) -> base.Hyperparameters:
        return base.select_linear_probe(pool)

    def create_detectors(self, pool: SamplePool) -> list[Detector]:
        images = self.data.images.resize(marks.IMAGE_SIZE, "box")

        def read_images(split: str, indices: Tensor) -> Tensor:
            return images[self.data.samples.split_indices[split][indices]]

        return [
            partial(detect_direction, read_features=self.read_features),
            partial(detect_regions, read_thumbnails=self.data.get_thumbnails),
            partial(marks.detect_mark, read_images=read_images),
        ]

    def describe(
        self,
        candidate: Candidate,
        feature_indices: Sequence[int],
        pool: SamplePool,
        outputs: Tensor,
    ) -> base.Description:
        phrase = candidate.detail or "a pattern in the images' content"
        label = int(pool.train_labels.bincount().argsort(descending=True, stable=True)[0])
        words, opposite_words = self._name_concepts(pool, outputs, label)
        if words and opposite_words:
            phrase += f": {base.join_names(words)} versus {base.join_names(opposite_words)}"
        elif words or opposite_words:
            phrase += f": {base.join_names(words or opposite_words)}"
        return base.Description(words + opposite_words or [phrase], phrase)

    def _name_concepts(
        self, pool: SamplePool, outputs: Tensor, label: int
    ) -> tuple[list[str], list[str]]:
        """Within each class, contrast images where the rule suggests `label` with the others."""
        rows = pool.collect(lambda name, indices: self.data.samples.split_indices[name][indices])
        order = outputs[:, 1].argsort(descending=True, stable=True)  # The most decisive first.
        rows, labels, is_suggested = rows[order], pool.labels[order], outputs[order, 0] == label
        contrasts = [
            (rows[(labels == other) & is_suggested], rows[(labels == other) & ~is_suggested])
            for other in labels.bincount().argsort(descending=True)[:MAX_CONTRASTED_CLASSES]
        ]
        try:
            return self._namer.describe_difference(contrasts) if self.concept_model else ([], [])
        except FeedlightError as error:  # The audit is still valid without names.
            self.data.notes.append(f"The findings are not named in words. {error}")
            self.concept_model = None
            return [], []

    @cached_property
    def _namer(self) -> ConceptNamer:
        return ConceptNamer(self.data.images, str(self.concept_model), self.concepts)

    def read_model_inputs(self, split: str, indices: Tensor, model: Any) -> list[Any]:
        images, rows = self.data.images, self.data.samples.split_indices[split][indices]
        decoded = [_open_image(images.directory / images.names[row]) for row in rows.tolist()]
        if not isinstance(model, nn.Module):
            return [decoded]
        tensors = [to_tensor(image) for image in decoded]
        if len({tensor.shape for tensor in tensors}) > 1:
            return [tensor[None] for tensor in tensors]
        return list(torch.stack(tensors).split(MODEL_BATCH_SIZE))

    def get_sample_keys(self, split: str) -> dict[str, list[str]]:
        rows = self.data.samples.split_indices[split].tolist()
        return {"path": [self.data.images.names[row] for row in rows]}

    def describe_sample(self, row: int, feature_indices: Sequence[int]) -> dict[str, Any]:
        pixels = self.data.images.resize(PREVIEW_SIZE, "bilinear")[torch.tensor([row])][0]
        name = Path(self.data.images.names[row]).name
        return {"name": name, "fields": {}, "image": pixels.permute(1, 2, 0).numpy()}


def _open_image(path: Path) -> Image.Image:
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image)
    return upright if upright.mode in ("L", "RGB") else upright.convert("RGB")
