"""Fast inference with a frozen backbone."""

import copy
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import torch
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse

from feedlight.backbones.loading import Backbone
from feedlight.backbones.pretrained import Normalize
from feedlight.utilities.precision import scale_pixels

# Larger batches do not fit in the CPU cache.
MAX_CPU_BATCH_ELEMENTS = 4 * 3 * 224 * 224


class Embedder:
    """A callable that computes the features of a frozen backbone.

    Args:
        backbone: The backbone, which is copied.
        device: The device to compute on.
        dtype: The dtype of the backbone's weights and activations.
    """

    def __init__(self, backbone: Backbone, device: torch.device, dtype: torch.dtype) -> None:
        self.device = device
        self.dtype = dtype
        self.normalize, self.module = freeze_backbone(backbone).to(device)
        self.module.to(dtype)

    def __call__(self, pixels: Tensor) -> Tensor:
        """Map `uint8` pixels `(N, 3, H, W)` to `float32` features `(N, F)` on `device`."""
        if self.device.type != "cpu":
            return self._embed_batch(pixels.to(self.device, non_blocking=True))
        # One batch per core is faster than one batch on all cores, which wait for each other.
        batches = pixels.split(get_cpu_batch_size(pixels.shape[-1]))
        thread_count = torch.get_num_threads()
        threads_per_batch = max(1, thread_count // len(batches))
        try:
            with ThreadPoolExecutor(
                thread_count, initializer=torch.set_num_threads, initargs=(threads_per_batch,)
            ) as executor:
                return torch.cat(list(executor.map(self._embed_batch, batches)))
        finally:
            torch.set_num_threads(thread_count)

    @torch.no_grad()
    def _embed_batch(self, pixels: Tensor) -> Tensor:
        return self.module(self.normalize(scale_pixels(pixels)).to(self.dtype)).float()


def get_cpu_batch_size(image_size: int) -> int:
    """Return the number of images per forward pass that fit in the CPU cache.

    Args:
        image_size: Side length of the images.
    """
    return max(1, MAX_CPU_BATCH_ELEMENTS // (3 * image_size**2))


def freeze_backbone(backbone: Backbone) -> nn.Sequential:
    """Copy a backbone for inference, with batch normalization fused into its convolutions.

    Args:
        backbone: The backbone, which is not modified.

    Returns:
        A module that maps pixels in [0, 1] of shape `(N, 3, H, W)` to features `(N, F)`.
    """
    module = copy.deepcopy(backbone.module)
    if any(type(layer) is nn.BatchNorm2d for layer in module.modules()):
        # Fusion requires tracing. A network that cannot be traced is used unfused.
        with suppress(torch.fx.proxy.TraceError, RuntimeError, TypeError):
            module = fuse(module)
    module = module.to(memory_format=torch.channels_last)
    return nn.Sequential(Normalize(backbone.preprocessing), module)
