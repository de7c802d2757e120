"""Selection of the precision and the device, and dtype conversions."""

import torch
from torch import Tensor


def select_precision(accelerator: object) -> str:
    """Select mixed bfloat16 if the device supports it natively. Emulation is slower than float32.

    Args:
        accelerator: The `accelerator` argument of the Trainer.

    Returns:
        `"bf16-mixed"` or `"32-true"`.
    """
    is_native = False
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif accelerator == "cpu" or (accelerator == "auto" and not torch.mps.is_available()):
        capabilities = torch.cpu.get_capabilities()
        is_native = bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return "bf16-mixed" if is_native else "32-true"


def select_device() -> torch.device:
    """Return the device for computation outside a Trainer: CUDA if available, otherwise CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def upcast_to_float32(values: Tensor) -> Tensor:
    """Return `values` with a precision of at least float32.

    Args:
        values: A tensor of any dtype. float32 and float64 are returned unchanged.
    """
    return values.to(torch.promote_types(values.dtype, torch.float32))


def scale_pixels(pixels: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Scale pixel values from [0, 255] to [0, 1].

    Args:
        pixels: Pixel values of any shape, usually `uint8`. Not modified.
        dtype: Floating-point type of the result.

    Returns:
        A new tensor with the shape of `pixels`.
    """
    # Without `copy`, `div_` would modify an argument that already has `dtype`.
    return pixels.to(dtype, copy=True).div_(255)
