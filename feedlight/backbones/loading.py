"""Load pretrained image networks by name, from timm or torchvision."""

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from feedlight.errors import FeedlightError, validate_range
from feedlight.networks.features import find_last_linear
from feedlight.preprocessing.standalone.images import Preprocessing
from feedlight.utilities.checksums import compute_checksum

RESNET_50 = "resnet50.tv_in1k"  # The weights that the papers use.
LOCAL_PREFIX = "local-dir:"
HUB_PREFIX = "hf-hub:"


@dataclass
class Backbone:
    """A pretrained network without its classification head.

    Attributes:
        module: Maps normalized images `(N, 3, H, W)` to features `(N, feature_count)`.
            `load_backbone` caches it, so copy it before modifying it.
        feature_count: Number of output features.
        preprocessing: The resizing, cropping and normalization that the weights expect.
    """

    module: nn.Module
    feature_count: int
    preprocessing: Preprocessing

    @cached_property
    def checksum(self) -> int:
        """A checksum of the weights."""
        return compute_checksum(*(tensor.flatten() for tensor in self.module.state_dict().values()))


def resolve_local_backbones(value: Any) -> Any:
    """Return `value` with absolute `local-dir:` names, which are valid in any directory.

    Args:
        value: A backbone name, or a config with such names at any depth. Not modified.
    """
    if isinstance(value, dict):
        return {key: resolve_local_backbones(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(resolve_local_backbones, value))
    if isinstance(value, str) and value.startswith(LOCAL_PREFIX):
        return f"{LOCAL_PREFIX}{Path(value.removeprefix(LOCAL_PREFIX)).expanduser().absolute()}"
    return value


@lru_cache(maxsize=2)
def load_backbone(name: str, image_size: int | None = None) -> Backbone:
    """Load a pretrained backbone, without changing the global random state.

    Args:
        name: A timm model name, a Hugging Face repository in timm's format,
            `local-dir:DIRECTORY`, or `torchvision/ARCHITECTURE[.WEIGHTS]`.
        image_size: Side length of the images. Defaults to the size used in pretraining.

    Returns:
        The backbone in evaluation mode. Repeated calls may return the same object.

    Raises:
        FeedlightError: If `name` is unknown, or the weights cannot be downloaded.
    """
    validate_range("image_size", image_size, gt=0)
    load = _load_from_torchvision if name.startswith("torchvision/") else _load_from_timm
    try:
        with torch.random.fork_rng(devices=[]):
            return load(name, image_size)
    except Exception as error:  # Each library and model hub raises different exception types.
        raise FeedlightError(
            f"Cannot load the backbone {name}: {error!r}. Expected a timm name such as {RESNET_50} "
            "or a torchvision name such as torchvision/resnet50. First use needs internet access."
        ) from error


def _load_from_timm(name: str, image_size: int | None) -> Backbone:
    import timm  # Imported lazily: it is slow to import, and only image datasets need it.

    source = f"{HUB_PREFIX}{name}" if "/" in name and ":" not in name else name
    source, overlay = _use_downloaded_files(source)
    if image_size:
        overlay["input_size"] = (3, image_size, image_size)
    create_model = partial(timm.create_model, source, True, pretrained_cfg_overlay=overlay)
    module = create_model(num_classes=0).eval()
    # A repository's `model_args` override the overlay. `img_size` resamples position embeddings.
    if image_size and _has_other_fixed_size(module, image_size):
        module = create_model(num_classes=0, img_size=image_size).eval()
    config = timm.data.resolve_model_data_config(module)
    preprocessing = Preprocessing(
        size=config["input_size"][-1],
        crop_share=min(1.0, config["crop_pct"]),
        interpolation=config["interpolation"],
        mean=tuple(config["mean"]),
        std=tuple(config["std"]),
        crop_mode=config["crop_mode"],
    )
    with torch.no_grad():
        feature_count = module(torch.zeros(1, *config["input_size"])).shape[1]
    return Backbone(module, feature_count, preprocessing)


def _has_other_fixed_size(module: nn.Module, image_size: int) -> bool:
    """Return whether a network with patch embeddings rejects images of a size."""
    if not hasattr(module, "patch_embed"):
        return False
    try:
        with torch.no_grad():
            module(torch.zeros(1, 3, image_size, image_size))
    except (AssertionError, RuntimeError):
        return True
    return False


def _use_downloaded_files(source: str) -> tuple[str, dict[str, Any]]:
    """Return a timm source and config overlay that read from the Hub's cache, if it has the files.

    Otherwise timm asks the Hub for updates on every load, which stalls without a network.
    """
    import timm

    if source.startswith(HUB_PREFIX):
        repository = source.removeprefix(HUB_PREFIX)
        weights = _find_downloaded_weights(repository, None)
        if weights and weights.with_name("config.json").is_file():
            return f"{LOCAL_PREFIX}{weights.parent}", {}
    elif ":" not in source:
        config = timm.models.get_pretrained_cfg(source)
        if config and config.hf_hub_id:
            weights = _find_downloaded_weights(config.hf_hub_id, config.hf_hub_filename)
            # `custom_load` describes the file at the config's URL, and not the one on the Hub.
            if weights and weights.suffix != ".npz":
                return source, {"file": str(weights), "custom_load": False}
    return source, {}


def _find_downloaded_weights(repository: str, filename: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    repository, _, revision = repository.partition("@")
    filename = filename or "pytorch_model.bin"
    safe_filename = Path(filename.replace("pytorch_model", "model")).with_suffix(".safetensors")
    for name in (safe_filename.as_posix(), filename):
        path = try_to_load_from_cache(repository, name, revision=revision or None)
        if isinstance(path, str):
            return Path(path)
    return None


def _load_from_torchvision(name: str, image_size: int | None) -> Backbone:
    from torchvision import models

    architecture, _, version = name.removeprefix("torchvision/").partition(".")
    weights = models.get_model_weights(architecture)[version.upper() or "DEFAULT"]
    module = models.get_model(architecture, weights=weights)
    head = find_last_linear(module)
    head_name = next(path for path, layer in module.named_modules() if layer is head)
    module.set_submodule(head_name, nn.Identity())
    transform = weights.transforms()
    preprocessing = Preprocessing(
        size=image_size or transform.crop_size[0],
        crop_share=min(1.0, transform.crop_size[0] / transform.resize_size[0]),
        interpolation=transform.interpolation.value,
        mean=tuple(transform.mean),
        std=tuple(transform.std),
    )
    return Backbone(module.eval(), head.in_features, preprocessing)
