"""A pretrained backbone with a linear head."""

import copy
from collections.abc import Sequence
from itertools import takewhile

import torch
from torch import Tensor, nn

from feedlight.backbones.loading import RESNET_50, load_backbone, resolve_local_backbones
from feedlight.errors import require
from feedlight.networks import LazyNetwork, LinearProbe
from feedlight.networks.default import DefaultNetwork
from feedlight.preprocessing.standalone.images import Preprocessing


class Normalize(nn.Module):
    """Per-channel normalization of pixels in [0, 1], with output in channels-last memory format.

    Inputs and outputs have the shape `(N, 3, H, W)`.

    Args:
        preprocessing: Provides the mean and standard deviation of each channel.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(preprocessing.mean).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(preprocessing.std).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)


class Pretrained(LazyNetwork):
    """A pretrained backbone with a new linear head, for fine-tuning.

    Args:
        name: A timm model name, a Hugging Face repository in timm's format,
            `local-dir:DIRECTORY`, or `torchvision/ARCHITECTURE[.WEIGHTS]`.
        image_size: Side length of the images. Defaults to the size used in pretraining.
        batch_statistics: Use batch statistics in batch normalization during training. If false,
            the pretrained statistics are frozen, so outputs do not depend on how batches are
            sampled or sharded.
        train_from: The name of the backbone's first trainable module, such as `layer4` of a ResNet
            or `blocks.9` of a ViT. All earlier modules are frozen, in evaluation mode.
        fit_head: Whether a run on image files first fits the head on frozen features. That model
            is then a candidate of model selection. If false, the head starts at zero.

    Attributes:
        initial_head: The state dict with which `build` initializes the head, or `None`.
    """

    def __init__(
        self,
        name: str = RESNET_50,
        image_size: int | None = None,
        batch_statistics: bool = True,
        train_from: str | None = None,
        fit_head: bool = True,
    ) -> None:
        super().__init__()
        self.name: str = resolve_local_backbones(name)
        self.image_size = image_size
        self.batch_statistics = batch_statistics
        self.train_from = train_from
        self.fit_head = fit_head
        self.initial_head: dict[str, Tensor] | None = None
        # Names, because `sync_batchnorm` replaces the modules.
        self._frozen_names: list[str] = []

    @property
    def preprocessing(self) -> Preprocessing:
        """The preprocessing that the backbone expects, which `Photographs` applies."""
        return load_backbone(self.name, self.image_size).preprocessing

    def create_layers(self, input_shape: Sequence[int], num_classes: int) -> list[nn.Module]:
        require(
            len(input_shape) == 3 and input_shape[0] == 3,
            f"`Pretrained` expects inputs of shape [3, height, width], got {list(input_shape)}.",
        )
        backbone = load_backbone(self.name, self.image_size)
        module = copy.deepcopy(backbone.module).to(memory_format=torch.channels_last)
        self._frozen_names = self.list_frozen_modules(module)
        for name in self._frozen_names:
            for parameter in module.get_submodule(name).parameters(recurse=False):
                parameter.requires_grad_(False)
        flatten, head = LinearProbe().create_layers([backbone.feature_count], num_classes)
        if self.initial_head:
            head.load_state_dict(self.initial_head)
        return [Normalize(backbone.preprocessing), module.train(self.training), flatten, head]

    def list_frozen_modules(self, backbone: nn.Module) -> list[str]:
        """Return the names of the modules that precede `train_from`, including its parents.

        Args:
            backbone: The backbone's module.

        Raises:
            FeedlightError: If it has no module of that name.
        """
        if not self.train_from:
            return []
        layers = dict(backbone.named_modules())
        require(
            self.train_from in layers,
            f"Expected `train_from` to name a module of {self.name}, got {self.train_from!r}. "
            f"Its top-level modules are {', '.join(dict(backbone.named_children()))}.",
        )
        return list(takewhile(self.train_from.__ne__, layers))

    def forward(self, inputs: Tensor) -> Tensor:
        # Not in `train`: Lightning warns about modules that start training in evaluation mode.
        for name in self._frozen_names:
            self.layers[1].get_submodule(name).training = False
        if not self.batch_statistics:
            for layer in self.modules():
                if isinstance(layer, nn.BatchNorm2d | nn.SyncBatchNorm):
                    layer.training = False
        return super().forward(inputs)


class FrozenHead(DefaultNetwork):
    """The head of a `Pretrained` network. `Photographs` gives it the backbone's cached features.

    Args:
        name: The name of the backbone.
        image_size: Side length of the images.
    """

    def __init__(self, name: str, image_size: int | None) -> None:
        super().__init__()
        self.name = name
        self.image_size = image_size
