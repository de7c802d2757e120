"""Checksums of tensors."""

import zlib

import torch
from torch import Tensor


def compute_checksum(*tensors: Tensor, value: int = 0) -> int:
    """Return the CRC-32 of the concatenated bytes of tensors.

    Args:
        *tensors: Tensors with at least one dimension, on any device.
        value: The checksum of preceding data, as in `zlib.crc32`.
    """
    for tensor in tensors:
        for chunk in tensor.split(4096):
            value = zlib.crc32(chunk.cpu().contiguous().view(torch.uint8).numpy().data, value)
    return value
