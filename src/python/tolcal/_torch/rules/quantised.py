"""Products of fp8 and fp4 factors that have scales."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from .. import private
from .settings import setting
from .table import add, expanded

BLOCK = 128  # of Hopper's block scales


def _times_scales(x: Tensor, scales: Tensor) -> Tensor:
    """Along each axis there is one scale in all, or one for each element or for each block."""
    scales = scales.reshape(1, 1) if scales.numel() == 1 else scales
    fits = scales.ndim == 2 and all(
        count in (1, extent, -(-extent // BLOCK))
        for count, extent in zip(scales.shape, x.shape, strict=True)
    )
    if scales.dtype != torch.float32 or not fits:
        raise NotImplementedError(
            "tolcal does not know this layout of the scales: multiply the operands by "
            "them in the reference"
        )
    for axis, extent in enumerate(x.shape):
        if scales.shape[axis] not in (1, extent):
            scales = scales.repeat_interleave(BLOCK, axis).narrow(axis, 0, extent)
    return x.float() * scales


def _scaled_matmul(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Tensor:
    """Fast accumulation leaves the whole sum in the core."""
    left, right = _times_scales(a, scale_a), _times_scales(b, scale_b)
    with setting(factors=a.dtype) if use_fast_accum else nullcontext():
        y = left @ right
    return (y if bias is None else y + bias).to(out_dtype or a.dtype)


# F.ScalingType, by its values.
TENSOR, ROWS, OF_16, OF_32, OF_128, TILES = range(6)
GROUP_SIZES = {OF_16: 16, OF_32: 32, OF_128: BLOCK, TILES: BLOCK}


def _unswizzled(scales: Tensor, rows: int, groups: int) -> Tensor:
    """cuBLAS keeps block scales in tiles of 128 rows by 4 groups, each laid out as [32, 4, 4]."""
    tiles = scales.reshape(-(-rows // 128), -(-groups // 4), 32, 4, 4)
    return tiles.permute(0, 3, 2, 1, 4).flatten(0, 2).flatten(1)[:rows, :groups]


def _by_recipe(x: Tensor, scales: Tensor, recipe: int, is_swizzled: bool) -> Tensor:
    """The scale of each element of x, which is [rows, terms], or what broadcasts to that."""
    scales = scales.float()
    if recipe in (TENSOR, ROWS):
        return scales.reshape(-1, 1)
    rows, terms = x.shape
    groups = -(-terms // GROUP_SIZES[recipe])
    if recipe == TILES:  # its first axis runs along the terms, and is padded
        scales = scales[:groups].T.repeat_interleave(BLOCK, 0)[:rows]
    elif is_swizzled:
        scales = _unswizzled(scales, rows, groups)
    return scales.reshape(rows, groups).repeat_interleave(GROUP_SIZES[recipe], 1)[:, :terms]


def _unpacked(x: Tensor) -> Tensor:
    """[rows, terms] in f32. A byte of fp4 holds two terms, the first in its low bits."""
    if x.dtype != getattr(torch, "float4_e2m1fn_x2", None):
        return x.float()
    sizes = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
    values = torch.tensor(sizes + [-size for size in sizes], device=x.device)
    with private.without_modes():
        codes = x.view(torch.uint8)
        return values[torch.stack([codes & 15, codes >> 4], -1).flatten(1).long()].bfloat16()


def _scaled(x: Tensor, scales: list[Tensor], recipes: list[int], swizzles: list[int]) -> Tensor:
    y = _unpacked(x).float()
    for i, (each, recipe) in enumerate(zip(scales, recipes, strict=True)):
        y = y * _by_recipe(y, each, recipe, any(swizzles[i : i + 1]))
    return y


def _scaled_matmul_by_recipe(
    a: Tensor,
    b: Tensor,
    scale_a: list[Tensor],
    recipe_a: list[int],
    swizzle_a: list[int],
    scale_b: list[Tensor],
    recipe_b: list[int],
    swizzle_b: list[int],
    bias: Tensor | None,
    out_dtype: torch.dtype | None,
    contraction_dim: Any = (),
    use_fast_accum: bool = False,
) -> Tensor:
    if contraction_dim and [dim % 2 for dim in contraction_dim] != [1, 0]:
        return NotImplemented  # type: ignore[no-any-return]
    left, right = (
        _scaled(a, scale_a, recipe_a, swizzle_a),
        _scaled(b.T, scale_b, recipe_b, swizzle_b),
    )
    with setting(factors=a.dtype) if use_fast_accum else nullcontext():
        y = left @ right.T
    return (y if bias is None else y + bias).to(out_dtype or a.dtype)


add(expanded(_scaled_matmul, runs_natively=False), "_scaled_mm.default")
add(expanded(_scaled_matmul_by_recipe, runs_natively=False), "_scaled_mm_v2.default")
