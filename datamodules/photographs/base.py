"""Base class of image-file datasets, which yield either pixels or frozen features."""

import os
from collections import Counter
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn

from feedlight.backbones import Pretrained
from feedlight.backbones.embedder import Embedder
from feedlight.backbones.feature_cache import CHUNK_SIZE, FeatureCache
from feedlight.backbones.loading import RESNET_50, Backbone, load_backbone, resolve_local_backbones
from feedlight.backbones.pretrained import FrozenHead
from feedlight.data import Batch, Split
from feedlight.data.images import LazyImages
from feedlight.data.protocols import NetworkProvider
from feedlight.data.value_range import ValueRange
from feedlight.datamodules.base import EnvironmentDataModule
from feedlight.datamodules.loaders import select_worker_options
from feedlight.datamodules.photographs.image_split import Entry as Entry
from feedlight.datamodules.photographs.image_split import ImageSplit
from feedlight.datamodules.sources.directories import get_cache_directory
from feedlight.errors import FeedlightError, require, validate_range
from feedlight.preprocessing.standalone.images import Preprocessing
from feedlight.samplers import create_holdout_mask
from feedlight.seeding import generator
from feedlight.utilities.precision import scale_pixels, select_device, select_precision

SPLITS = ("train", "val", "test")
# Checkpoints with format version 1 were trained with these fields of `Preprocessing`.
VERSION_1_DECODING = {"value_range": None, "crop_mode": "center"}


class Photographs(EnvironmentDataModule):
    """A dataset of image files. Subclasses implement `catalogue`.

    A `Pretrained` network receives pixels, preprocessed as its backbone requires. Any other
    network receives the cached features of a frozen backbone.

    Args:
        root: The directory that contains the dataset. Defaults to $FEEDLIGHT_DATA.
        backbone: The backbone that computes the frozen features, named as for `Pretrained`. With
            None, networks receive pixels in [0, 1].
        reference_backbone: The backbone for discovery. Defaults to `backbone`.
        image_size: Side length of the images. Defaults to the backbone's, or to 224 without one.
        backbone_precision: "auto" computes features in bfloat16 if the device supports it natively.
        validation_share: Fraction of the training split to hold out for validation, in place of
            the published validation split.
        cache: The directory for features and extracted archives. Defaults to the per-user cache.
        batch_size: Maximum number of samples per training step, summed over all devices.
        num_workers: Persistent loader processes per device. By default, on Linux, images are
            decoded by the cores that the model does not use, and cached features need no worker.
        **kwargs: Arguments of `EnvironmentDataModule`.
    """

    feature_kind = "pretrained"

    def __init__(
        self,
        root: str | None = None,
        backbone: str | None = RESNET_50,
        reference_backbone: str | None = None,
        image_size: int | None = None,
        backbone_precision: Literal["auto", "32-true"] = "auto",
        validation_share: float | None = None,
        cache: str | None = None,
        batch_size: int = 128,
        num_workers: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size=batch_size, num_workers=num_workers or 0, **kwargs)
        self._selects_workers = num_workers is None
        validate_range("image_size", image_size, gt=0)
        validate_range("validation_share", validation_share, gt=0, lt=1)
        self.root = root
        self.backbone: str | None = resolve_local_backbones(backbone)
        self.reference_backbone = resolve_local_backbones(reference_backbone) or self.backbone
        self.image_size = image_size
        self.backbone_precision = backbone_precision
        self.validation_share = validation_share
        self.cache = Path(cache).expanduser() if cache else get_cache_directory()
        self._restored_decoding: dict[str, Any] = {}
        self._stage: str | None = None

    def catalogue(self) -> tuple[Path, dict[str, list[Entry]]]:
        """List the dataset's images.

        Returns:
            The image directory, and the entries of `"train"`, `"val"` and `"test"`. An entry is
            a tuple of the image's ID, its path relative to the directory, its label, and its
            attribute (`None` if unknown).
        """
        raise NotImplementedError

    @cached_property
    def _catalogue(self) -> tuple[Path, dict[str, list[Entry]]]:
        return self.catalogue()

    @cached_property
    def value_range(self) -> ValueRange | None:
        """The scale of high-bit-depth images, fitted on the training split. `None` without any."""
        images, _, rows = self._select_entries("train")
        return replace(images, names=[images.names[row] for row in rows.tolist()]).fit_value_range()

    def build(self, split: str) -> Split:
        images, entries, rows = self._select_entries(split)
        self.validate_images(images)
        preprocessing = Preprocessing(value_range=self.value_range)
        return ImageSplit(replace(images, preprocessing=preprocessing), entries, rows)

    def _select_entries(self, split: str) -> tuple[LazyImages, list[Entry], Tensor]:
        """Return the images and entries of the catalog's list for a split, and its rows in it."""
        directory, entries_by_split = self._catalogue
        holdout_fraction = None if split == "test" else self.validation_share
        entries = entries_by_split["train" if holdout_fraction else split]
        require(entries, f"{type(self).__name__} lists no images for its {split} split.")
        ((image_id, count),) = Counter(entry[0] for entry in entries).most_common(1)
        require(count == 1, f"{type(self).__name__} lists the id {image_id} {count} times.")
        images = LazyImages(directory, [name for _, name, _, _ in entries])
        rows = torch.arange(len(entries))
        if holdout_fraction:
            labels = torch.tensor([label for _, _, label, _ in entries])
            rng = generator(self.seed, "validation")
            rows = rows[create_holdout_mask(labels, holdout_fraction, rng) == (split == "val")]
            require(len(rows), f"`validation_share` {holdout_fraction} leaves no {split} samples.")
        return images, entries, rows

    def validate_images(self, images: LazyImages) -> None:
        """Check a split's files before any features are computed.

        Args:
            images: The split's image files.

        Raises:
            FeedlightError: If a file is missing.
        """
        # Strings and `os.path` are faster than pathlib for many files.
        paths = (f"{images.directory}{os.sep}{name}" for name in images.names)
        if missing := [path for path in paths if not os.path.isfile(path)]:  # noqa: PTH113
            total = f" ({len(missing):,} missing images in total)" if len(missing) > 1 else ""
            raise FeedlightError(f"The image {missing[0]} is missing{total}.")

    def setup(self, stage: str | None = None) -> None:
        """Build the splits, and make those of `stage` yield the inputs that the network expects."""
        super().setup(stage)
        if stage is None:
            return
        self._stage = stage
        module = self.trainer.lightning_module if self.trainer else None
        backbone_name, image_size = self.backbone, self.image_size
        preprocessing = Preprocessing(image_size or Preprocessing.size)
        if isinstance(module, NetworkProvider):
            if isinstance(network := module.get_network(), Pretrained):
                backbone_name, preprocessing = None, network.preprocessing
            elif isinstance(network, FrozenHead):
                backbone_name, image_size = network.name, network.image_size
            elif module.role == "reference":
                backbone_name = self.reference_backbone
        backbone = load_backbone(backbone_name, image_size) if backbone_name else None
        preprocessing = backbone.preprocessing if backbone else preprocessing
        preprocessing = replace(preprocessing, value_range=self.value_range)
        preprocessing = replace(self.adapt_preprocessing(preprocessing), **self._restored_decoding)
        names = {"fit": ["train", "val"], "validate": ["val"]}.get(stage, self.test_split_names)
        for name in names:
            split: Any = self.splits[name]
            images = replace(split.images, preprocessing=preprocessing)
            split.source = self._load_features(images, backbone, name) if backbone else images
        self.input_shape = list(split[[0]].inputs.shape[1:])
        self.active_input_schema = {
            "kind": "images",
            "backbone": backbone_name,
            "backbone_checksum": backbone.checksum if backbone else None,
            "image_size": self.image_size,
            "preprocessing": asdict(preprocessing),
        }

    def get_worker_options(self, split: Any) -> dict[str, Any]:
        if not isinstance(split.source, LazyImages):
            return super().get_worker_options(split)
        batch_size = max(self.batch_size, self.evaluation_batch_size)
        options = self._get_decoding_options(split.source, batch_size)
        # Decoding draws no random numbers, so resuming is exact even with persistent workers.
        return options | {"persistent_workers": options["num_workers"] > 0}

    def _get_decoding_options(self, images: LazyImages, batch_size: int) -> dict[str, Any]:
        if self.num_workers or not self._selects_workers:
            return {"num_workers": self.num_workers}
        batch_bytes = batch_size * 3 * images.preprocessing.size**2
        rank_count = self.trainer.num_devices if self.trainer else 1
        return select_worker_options(self._get_device(), rank_count, batch_bytes)

    def _get_device(self) -> torch.device:
        return self.trainer.strategy.root_device if self.trainer else select_device()

    def validate_network(self, network: nn.Module) -> None:
        if isinstance(network, Pretrained):
            network.list_frozen_modules(load_backbone(network.name, network.image_size).module)
        elif self.backbone:
            load_backbone(self.backbone, self.image_size)

    def state_dict(self) -> dict[str, Any]:
        decoding = self._restored_decoding or {"value_range": self.value_range}
        return super().state_dict() | {"decoding": decoding}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Also restore the decoding that the checkpoint's weights were trained with."""
        super().load_state_dict(state_dict)
        self._restored_decoding = state_dict.get("decoding", VERSION_1_DECODING)
        if self._stage:  # Lightning calls `setup` before it restores a checkpoint.
            active = self.active_input_schema["preprocessing"]
            if active | self._restored_decoding != active:
                self.setup(self._stage)

    def adapt_preprocessing(self, preprocessing: Preprocessing) -> Preprocessing:
        """Adapt a network's preprocessing to this dataset. The default leaves it unchanged.

        Args:
            preprocessing: The preprocessing that the network or backbone specifies.

        Returns:
            The preprocessing to apply.
        """
        return preprocessing

    def _load_features(self, images: LazyImages, backbone: Backbone, split: str) -> FeatureCache:
        device = self._get_device()
        use_bf16 = self.backbone_precision == "auto" and select_precision(device.type) != "32-true"
        dtype = torch.bfloat16 if use_bf16 else torch.float32
        key = f"{backbone.checksum} {backbone.module} {images.preprocessing.cache_key} {dtype}"
        features = FeatureCache(self.cache / "features", images, backbone.feature_count, key)
        if features.get_missing_chunks():
            options = self._get_decoding_options(images, CHUNK_SIZE)
            pin_memory = device.type == "cuda"
            embedder = Embedder(backbone, device, dtype)
            features.fill(embedder, f"{split} set", pin_memory=pin_memory, **options)
        return features

    def on_after_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        """Scale pixels on the device: `uint8` needs a quarter of the transfer of `float32`."""
        if batch.inputs.dtype != torch.uint8:
            return batch
        dtype: Any = self.trainer.lightning_module.dtype if self.trainer else torch.float32
        return batch._replace(inputs=scale_pixels(batch.inputs, dtype))
