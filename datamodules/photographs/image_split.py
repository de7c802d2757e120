"""A split whose inputs are decoded from image files, or read from a feature cache."""

import zlib
from functools import cached_property

import torch
from torch import Tensor

from feedlight.backbones.feature_cache import FeatureCache
from feedlight.data import Split
from feedlight.data.images import LazyImages
from feedlight.preprocessing.standalone.images import Preprocessing
from feedlight.utilities.checksums import compute_checksum

PREVIEW_PREPROCESSING = Preprocessing(size=112, crop_share=1.0)

# (image ID, path relative to the image directory, label, attribute or None if unknown)
Entry = tuple[int, str, int, int | None]


class ImageSplit(Split):
    """A split of image files. Its `inputs` are row indices into `source`.

    Args:
        images: The image files, one per entry.
        entries: The ID, path, label and attribute of each image.
        rows: Indices of the entries that belong to this split, of shape `(N,)`.

    Attributes:
        source: Provides the inputs of a batch: `uint8` pixels or cached features.
    """

    def __init__(self, images: LazyImages, entries: list[Entry], rows: Tensor) -> None:
        ids, _, labels, attributes = zip(*(entries[row] for row in rows.tolist()), strict=True)
        attribute_tensor = None if None in attributes else torch.tensor(attributes)
        super().__init__(rows, torch.tensor(labels), attribute_tensor, ids=ids)
        self.images = images
        self.source: LazyImages | FeatureCache = images

    def get_inputs(self, indices: Tensor) -> Tensor:
        return self.source[self.inputs[indices]]

    def get_preview_images(self, indices: Tensor) -> Tensor:
        return self.images.with_preprocessing(PREVIEW_PREPROCESSING)[self.inputs[indices]]

    @cached_property
    def fingerprint(self) -> int:
        """A checksum of the labels and file names only, so a partition suits any backbone."""
        names = "\n".join(self.images.names[row] for row in self.inputs.tolist())
        return zlib.crc32(names.encode(), compute_checksum(self.labels))
