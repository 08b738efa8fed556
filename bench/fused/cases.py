"""Every family in every type on every kind of data, as recipes that build cases on demand."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import torch

from . import attention, backward, block, conv, mlp, norms, rope, scan, softmax
from .base import DATA, DTYPES, Case, Draw

__all__ = ["Case", "Recipe", "recipes"]

FAMILIES: dict[str, Callable[[Draw], Case]] = {
    "attention": attention.build,
    "swiglu": mlp.build_swiglu,
    "linear_gelu": mlp.build_linear_gelu,
    "layernorm": norms.build_layernorm,
    "rmsnorm": norms.build_rmsnorm,
    "softmax": softmax.build_softmax,
    "layernorm_backward": backward.build,
    "conv2d": conv.build,
    "cross_entropy": softmax.build_cross_entropy,
    "cumsum": scan.build,
    "rope": rope.build,
    "block": block.build,
}
VARIANTS = {
    "attention": list(attention.SHAPES),
    "linear_gelu": ["erf", "tanh"],
    "conv2d": list(conv.SHAPES),
}


@dataclass(frozen=True)
class Recipe:
    family: str
    dtype: torch.dtype
    data: str
    variant: str = ""

    def build(self, seed: int, small: bool = False) -> Case:
        """The seed changes only the inputs' values. `small` gives a few thousand outputs."""
        generator = torch.Generator().manual_seed(zlib.crc32(f"{self} {seed}".encode()))
        return FAMILIES[self.family](Draw(self.dtype, self.data, self.variant, small, generator))


def recipes() -> list[Recipe]:
    return [
        Recipe(family, dtype, data, variant)
        for family in FAMILIES
        for variant in VARIANTS.get(family, [""])
        for dtype in DTYPES
        for data in DATA
    ]
