"""The types that a kernel computes in, and their grids."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

import torch
from torch import Tensor

from .rule import Arguments
from .tape import parts_of, with_parts

# For each working type: the integers of its width, and the bits of its exponent.
_EXPONENTS = {
    torch.float64: (torch.int64, 0x7FF0_0000_0000_0000),
    torch.float32: (torch.int32, 0x7F80_0000),
}


def computed_in(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype == torch.float64 else torch.float32


def widened(x: Tensor) -> Tensor:
    """As a kernel loads it."""
    return x.to(computed_in(x.dtype))


def binade(x: Tensor) -> Tensor:
    """The largest power of two that is no larger in size."""
    integers, exponent_bits = _EXPONENTS[x.dtype]
    return (x.view(integers) & exponent_bits).view(x.dtype)


def spacing(x: Tensor, dtype: torch.dtype) -> Tensor:
    """The distance between the type's values around each of x."""
    limits = torch.finfo(dtype)
    return binade(x).clamp_min_(limits.tiny).mul_(limits.eps)


def overflow(x: Tensor, dtype: torch.dtype) -> None:
    """Makes what is too large for the type what it becomes there."""
    largest = torch.finfo(dtype).max
    if not x.numel() or largest > torch.finfo(x.dtype).max / 2:
        return
    low, high = torch.aminmax(x)
    if not (-largest <= low.item() and high.item() <= largest):
        x.copy_(torch.where(x.abs() > largest, x.to(dtype).to(x.dtype), x))


def in_tf32(x: Tensor, truncates: bool) -> Tensor:
    """Without the last 13 of f32's bits."""
    bits = x.float().contiguous().view(torch.int32) + (0 if truncates else 1 << 12)
    return (bits & -(1 << 13)).view(torch.float32)


@lru_cache(maxsize=4096)
def _rounded(constant: float, dtype: torch.dtype) -> float:
    return torch.tensor(constant, dtype=torch.float64, device="cpu").to(dtype).item()


def with_constants_in(dtype: torch.dtype, arguments: Arguments) -> Arguments:
    """A kernel has to round a constant to compute with it. The same dict if none changes."""
    if all(_rounded(c, dtype) == c for c in parts_of(arguments, float)):
        return arguments
    return with_parts(arguments, float, lambda c: _rounded(c, dtype))


@contextmanager
def without_autocast(device: torch.device) -> Iterator[None]:
    with ExitStack() as stack:
        for kind in filter(torch.amp.is_autocast_available, {"cpu", device.type}):
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        yield
