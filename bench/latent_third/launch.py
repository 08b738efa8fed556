"""Wrapper checks and memory access that the kernels share."""

import torch
from blind.base import BF16, F16, F32
from torch import Tensor


def need(ok: bool | Tensor, what: str) -> None:
    """Raise unless `ok` holds everywhere."""
    if not bool(torch.as_tensor(ok).all()):
        raise ValueError(f"unsupported input: need {what}")


def floats(*tensors: Tensor) -> None:
    """Accept only non-empty tensors of one supported float type."""
    dtype = tensors[0].dtype
    need(dtype in (F32, F16, BF16), "f32, f16 or bf16")
    need(all(t.dtype == dtype and t.numel() > 0 for t in tensors), "one dtype, nothing empty")


def bounded(*tensors: Tensor) -> None:
    """Accept only finite values whose products can be summed in f32."""
    floats(*tensors)
    for t in tensors:
        need(t.float().abs() < 1e15, "finite values below 1e15")


def indices(index: Tensor, low: int, high: int) -> None:
    """Accept only a non-empty integer vector with values in [low, high)."""
    need(index.dtype in (torch.int32, torch.int64), "int32 or int64 indices")
    need(index.ndim == 1 and index.numel() > 0, "a non-empty index vector")
    need((index >= low) & (index < high), "indices in range")


def cdiv(a: int, b: int) -> int:
    """Divide and round up."""
    return -(-a // b)


def next_pow2(n: int) -> int:
    """Round up to a power of two."""
    return 1 << (n - 1).bit_length()


def packed(x: Tensor) -> Tensor:
    """Read from x's data pointer as if x were contiguous. Reads past the storage give zero."""
    left = x.untyped_storage().nbytes() // x.element_size() - int(x.storage_offset())
    count = min(left, x.numel())
    out = x.new_zeros(x.numel())
    out[:count] = x.as_strided((count,), (1,))
    return out.view(x.shape)
