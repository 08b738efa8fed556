"""Rotary position embedding."""

import torch
from torch import Tensor

from .arithmetic import fma, load, rounded, store
from .base import Case, Draw, with_bugs


def rotate_half(x: Tensor) -> Tensor:
    low, high = x.chunk(2, -1)
    return torch.cat([-high, low], -1)


def reference(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return x * cos + rotate_half(x) * sin


def multiply_add(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """A multiply and a fused multiply-add, both in the inputs' type."""
    return fma(x, cos, rotate_half(x) * sin).to(x.dtype)


def pairwise(x: Tensor, cos: Tensor, sin: Tensor, *, bug: str = "") -> Tensor:
    """A thread rotates one pair in f32."""
    wide, half = load(x, bug), x.shape[-1] // 2
    c, s = cos.float()[:, :half], sin.float()[:, :half]
    if bug == "position off by one":
        c, s = c.roll(1, 0), s.roll(1, 0)
    if bug == "tables in bf16":
        c, s = rounded(c, torch.bfloat16), rounded(s, torch.bfloat16)
    if bug == "sine 1% high":
        s = s * 1.01
    if bug == "slowest pair not rotated":
        c, s = c.clone(), s.clone()
        c[:, -1], s[:, -1] = 1, 0
    interleaved = bug == "interleaved pairs"
    a, b = (wide[..., 0::2], wide[..., 1::2]) if interleaved else wide.chunk(2, -1)
    first = a * c - b * s
    second = b * c + (first if bug == "updated in place" else a) * s
    out = torch.stack([first, second], -1 if interleaved else -2).flatten(-2)
    if bug == "one row not rotated":
        out[:, -1, -1] = wide[:, -1, -1]
    return store(out, x.dtype, bug)


def build(draw: Draw) -> Case:
    heads, length, size = draw.shape((2, 40, 32), [(8, 256, 64), (4, 333, 128), (32, 17, 80)])
    positions = torch.arange(length, dtype=torch.float64) + draw.pick([0, 4000])
    angles = positions[:, None] * 1e4 ** (-torch.arange(0, size, 2, dtype=torch.float64) / size)
    cos, sin = (table.repeat(1, 2).to(draw.dtype) for table in (angles.cos(), angles.sin()))
    bugs = [
        "interleaved pairs",
        "position off by one",
        "updated in place",
        "slowest pair not rotated",
        "one row not rotated",
        "sine 1% high",
        "truncating cast" if draw.narrow else "inputs staged in f16",
        *([] if draw.dtype == torch.bfloat16 else ["tables in bf16"]),
    ]
    return Case(
        "rope",
        draw.label(heads, length, size),
        reference,
        (draw.values(1, heads, length, size), cos, sin),
        {},
        {"eager": reference, "pairwise": pairwise, "multiply-add": multiply_add},
        with_bugs(pairwise, bugs),
    )
