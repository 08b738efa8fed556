"""PyTorch's products of narrow factors into a wider result, in plain ops."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from . import attention

aten: Any = torch.ops.aten

BLOCK = 128  # of Hopper's block scales


def _into_wider(product: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def meaning(*args: Any, **kwargs: Any) -> Tensor:
        *operands, dtype = args
        return product(*(x.float() for x in operands), **kwargs).to(dtype)

    return meaning


def _times_scales(x: Tensor, scales: Tensor) -> Tensor:
    """Along each axis there is one scale in all, or one for each element or for each block."""
    scales = scales.reshape(1, 1) if scales.numel() == 1 else scales
    fits = scales.ndim == 2 and all(
        count in (1, extent, -(-extent // BLOCK))
        for count, extent in zip(scales.shape, x.shape, strict=True)
    )
    if scales.dtype != torch.float32 or not fits:
        raise NotImplementedError(
            "tolcal does not know this layout of _scaled_mm's scales: multiply the operands by "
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
    with attention.products_of(a.dtype) if use_fast_accum else nullcontext():
        y = left @ right
    return (y if bias is None else y + bias).to(out_dtype or a.dtype)


MEANINGS: dict[Any, Callable[..., Tensor]] = {
    aten._scaled_mm.default: _scaled_matmul,
    aten.mm.dtype: _into_wider(torch.mm),
    aten.bmm.dtype: _into_wider(torch.bmm),
    aten.addmm.dtype: _into_wider(torch.addmm),
    aten.baddbmm.dtype: _into_wider(torch.baddbmm),
}
