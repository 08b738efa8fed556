"""Resampling images and volumes.

Linear interpolation is weights on each output's nearest inputs. PyTorch's decomposition finds an
index and a weight apart. Each has a jump, which a rerun would cross in one but not in the other;
the weights here are continuous.
"""

from typing import Any

import torch
from torch import Tensor

from ..._rerun.formats import widened
from . import narrow
from .table import add, expanded


def _along(x: Tensor, axis: int, size: int, align_corners: bool, scale: float | None) -> Tensor:
    extent = x.shape[axis]
    if size == extent and x.is_cpu:  # whose kernel copies such an axis, whatever the scale
        return x
    if align_corners:
        step, shift = (extent - 1) / max(size - 1, 1), 0.0
    else:
        step, shift = 1 / scale if scale else extent / size, 0.5
    counts = torch.arange(size, device=x.device)
    places = ((counts.to(x.dtype) + shift) * step - shift).clamp(0, extent - 1)
    # In Python's floats, so that every rerun takes the same three neighbours.
    nearest = [round(min(max((i + shift) * step - shift, 0), extent - 1)) for i in range(size)]
    neighbours = torch.tensor([[i - 1, i, i + 1] for i in nearest], device=x.device)
    weights = (1 - (places[:, None] - neighbours).abs()).relu()
    taken = x.movedim(axis, -1)[..., neighbours.clamp(0, extent - 1)]
    return (taken * weights).where(weights != 0, 0).sum(-1).movedim(-1, axis)


def linear(x: Tensor, sizes: list[int], align_corners: bool, *scales: Any) -> Tensor:
    y = widened(x)
    for axis, size in enumerate(sizes):
        y = _along(y, 2 + axis, size, align_corners, scales[axis] if axis < len(scales) else None)
    return y.to(x.dtype)


def _sampled_by_cudnn(x: Tensor, grid: Tensor) -> Tensor:
    """cuDNN takes over when it is bilinear, pads with zeros, and aligns the corners."""
    return torch.grid_sampler_2d(x, grid, 0, 0, True)


add(expanded(linear), "upsample_bilinear2d.default")
add(
    expanded(linear, rounds_inside=narrow.on_a_cpu),
    "upsample_linear1d.default upsample_trilinear3d.default",
)
add(expanded(rounds_inside=narrow.on_a_cpu), "grid_sampler_2d upsample_bicubic2d")
add(expanded(_sampled_by_cudnn), "cudnn_grid_sampler.default")
