"""One rerun's random errors, made on the tensors' own device. The library says how large they are.

These are the rules of src/lib/graph/nodes/errors.h, and the fused scoreboard holds the two together.
"""

import math
import random
from collections.abc import Iterator
from functools import cache

import torch
from torch import Tensor

UNIFORM_TO_DEVIATIONS = math.sqrt(12)
ALL_BUT_EXACT = 1e-3  # of a step
EXPONENT_BITS = 0x7FF0_0000_0000_0000


def _piece_size(device: torch.device) -> int:
    return 1 << (15 if device.type == "cpu" else 22)  # a CPU works on what fits its cache


@cache
def _uniforms(device: torch.device) -> Tensor:
    """Drawing is slower than all the arithmetic, so reruns take stretches of one table."""
    generator = torch.Generator().manual_seed(0)
    size = _piece_size(device) + (1 << 20)
    return (torch.rand(size, generator=generator, dtype=torch.float64, device="cpu") - 0.5).to(
        device
    )


def spacing(x: Tensor, dtype: torch.dtype) -> Tensor:
    """The distance between the type's values around each of x."""
    limits = torch.finfo(dtype)
    binade = (x.view(torch.int64) & EXPONENT_BITS).view(torch.float64)
    return binade.clamp_(limits.tiny, limits.max).mul_(limits.eps)


def overflow(x: Tensor, dtype: torch.dtype) -> None:
    limits = torch.finfo(dtype)
    low, high = torch.aminmax(x) if x.numel() else (0, 0)
    if dtype != torch.float64 and not (-limits.max <= low and high <= limits.max):
        x.copy_(torch.where(x.abs() > limits.max, x.to(dtype).double(), x))


class Noise:
    """Its methods change a contiguous tensor of doubles in place."""

    def __init__(self, seed: int, shared: bool) -> None:
        self.random = random.Random(seed)
        self.shared = shared

    def pieces(self, *tensors: Tensor, alike: bool = False) -> Iterator[tuple[Tensor, ...]]:
        """Stretches of the tensors, after as many values that are uniform from -1/2 to 1/2."""
        table, size = _uniforms(tensors[0].device), _piece_size(tensors[0].device)
        same = table[self.random.randrange(len(table))]
        for parts in zip(*(x.reshape(-1).split(size) for x in tensors), strict=True):
            start = self.random.randrange(len(table) - size)
            yield same if alike else table[start : start + len(parts[0])], *parts

    def add(self, y: Tensor, deviations: Tensor, alike: bool = False) -> None:
        for uniform, part, deviation in self.pieces(y, deviations, alike=alike):
            part.addcmul_(deviation, uniform, value=UNIFORM_TO_DEVIATIONS)

    def scale(self, y: Tensor, relative: float) -> None:
        for uniform, part in self.pieces(y):
            part.mul_(uniform.mul(relative * UNIFORM_TO_DEVIATIONS).add_(1))

    def addition_errors(self, terms: Tensor, sums: Tensor, dtype: torch.dtype) -> Tensor:
        """Those of adding each term to a running sum of that size, in that type."""
        errors = spacing(torch.maximum(sums.abs(), terms.abs()).contiguous(), dtype)
        alike = self.shared and dtype != torch.float64
        for phase, step, term in self.pieces(errors, terms, alike=alike):
            step.copy_(_rounding_error(term, step, phase, 0) if alike else step * phase)
        return errors * 2 if dtype == torch.float64 else errors  # the reference's count too

    def round(self, y: Tensor, dtype: torch.dtype, may_be_scaled: bool = False) -> None:
        """A value that a kernel may have scaled first is not exact just because it is here."""
        if dtype == torch.float64:
            return
        overflow(y, dtype)
        for phase, part in self.pieces(y, alike=self.shared):
            step = spacing(part, dtype)
            if may_be_scaled and not self.shared:
                part.addcmul_(torch.minimum(step, part.abs().mul_(2), out=step), phase)
            else:
                part.add_(_rounding_error(part, step, phase, ALL_BUT_EXACT if self.shared else 0))

    def round_roughly(self, y: Tensor, dtype: torch.dtype) -> None:
        """Errors of a rounding's size, at a quarter of the cost. Zeros stay."""
        for phase, part in self.pieces(y):
            part.addcmul_(spacing(part, dtype).mul_(part.sign()), phase)


def _rounding_error(x: Tensor, step: Tensor, phase: Tensor, kept_within: float) -> Tensor:
    steps = x / step
    real = steps.round().sub_(steps)
    errors = phase - real
    errors = errors.round().sub_(errors)
    # Each mask is 1 or 0, in doubles, which a CPU handles several times faster than `where`.
    has_few_bits = real.mul(16).frac_().eq_(0)
    errors.lerp_(real * phase.sign(), has_few_bits)
    is_real = steps.abs_().lt_(0.5)
    if kept_within:
        torch.maximum(is_real, real.abs().lt_(kept_within), out=is_real)
    return errors.lerp_(real, is_real).mul_(step).nan_to_num_(0, 0, 0)
