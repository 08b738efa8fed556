"""The case record, and helpers that the families share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

Kernel = Callable[..., Tensor | tuple[Tensor, ...]]
F32, F16, BF16, FP8 = torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn
LOG2E = 1.4426950408889634


@dataclass(frozen=True)
class Case:
    """A reference, its inputs, and named kernels that are called as `kernel(*inputs)`."""

    reference: Kernel
    inputs: tuple[Tensor, ...]
    correct: dict[str, Kernel]
    broken: dict[str, Kernel]


def build(ref: Kernel, kernel: Kernel, inputs: tuple[Tensor, ...], good: str, bad: str) -> Case:
    """Bind each space-separated name in `good` and `bad` as the kernel's first argument."""
    correct: dict[str, Kernel] = {name: partial(kernel, name) for name in good.split()}
    broken: dict[str, Kernel] = {name: partial(kernel, name) for name in bad.split()}
    return Case(ref, inputs, correct, broken)


def randn(dtype: torch.dtype, *shape: int, std: float = 1.0) -> Tensor:
    """Draw normal values and round them to `dtype`."""
    return (torch.randn(shape) * std).to(dtype)


def dot(a: Tensor, b: Tensor, dtype: torch.dtype = F32) -> Tensor:
    """Multiply as a tensor core does: operands rounded to `dtype`, sums in f32."""
    return a.to(dtype).float() @ b.to(dtype).float()


def running_sum(parts: Tensor, dtype: torch.dtype) -> Tensor:
    """Add along the first axis in order, in an accumulator of type `dtype`."""
    total = torch.zeros_like(parts[0], dtype=dtype)
    for part in parts:
        total = (total.float() + part).to(dtype)
    return total.float()
