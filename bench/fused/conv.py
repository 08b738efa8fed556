"""2-d convolution with stride, padding, dilation and groups."""

from functools import partial
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from .arithmetic import accumulator, load, matmul, store
from .base import Case, Draw, Kernel, with_bugs

# Input channels, output channels, image side, filter side, stride, padding, dilation, groups.
SHAPES = {
    "dense": [
        (64, 64, 28, 3, 1, 1, 1, 1),
        (3, 32, 65, 7, 2, 3, 1, 1),
        (256, 32, 14, 3, 2, 1, 1, 1),
        (200, 64, 20, 1, 1, 0, 1, 1),
    ],
    "grouped": [
        (64, 64, 24, 3, 1, 2, 2, 4),
        (32, 32, 30, 5, 1, 2, 1, 32),
        (48, 96, 27, 3, 2, 0, 1, 2),
    ],
}
SMALL = {"dense": (8, 16, 12, 3, 1, 1, 1, 1), "grouped": (16, 32, 17, 3, 2, 2, 2, 2)}


def taps(x: Tensor, side: int, stride: int, padding: int, dilation: int, bug: str = "") -> Tensor:
    """What each filter tap sees: batch, channel, tap, output row, output column."""
    mode = "replicate" if bug == "edges clamped" else "constant"
    x = F.pad(x, (padding,) * 4, mode=mode)
    if bug == "columns off by one":
        x = x.roll(1, -1)
    span = dilation * (side - 1) + 1
    windows = x.unfold(2, span, stride).unfold(3, span, stride)[..., ::dilation, ::dilation]
    return windows.permute(0, 1, 4, 5, 2, 3).flatten(2, 3)


def im2col(
    x: Tensor,
    w: Tensor,
    b: Tensor,
    *,
    groups: int,
    order: str = "tiled",
    bug: str = "",
    **window: Any,
) -> Tensor:
    seen, filters = taps(load(x, bug), w.shape[-1], bug=bug, **window), load(w, bug).clone()
    if bug == "last channel dropped":
        filters[:, -1] = 0
    if bug == "one filter misses a tap":
        filters[-1, -1, -1, -1] = 0
    columns = seen.reshape(len(x), groups, w[0].numel(), -1)
    out = matmul(filters.view(groups, -1, w[0].numel()), columns, order, accumulator(x.dtype, bug))
    bias = b.float().roll(1) if bug == "bias off by one" else b.float()
    out = out.reshape(len(x), len(w), *seen.shape[-2:]) + bias[:, None, None]
    if bug == "last pixel stale":
        out[..., -1, -1] = out[..., -1, -2]
    return store(out * 1.004 if bug == "scale 0.4% high" else out, x.dtype, bug)


def tap_by_tap(x: Tensor, w: Tensor, b: Tensor, *, groups: int, **window: Any) -> Tensor:
    """Implicit GEMM: the accumulator starts at the bias, and gains a product for each tap."""
    seen = taps(x.float(), w.shape[-1], **window)
    filters = w.float().view(groups, len(w) // groups, w.shape[1], -1)
    out = b.float().view(groups, -1, 1)
    for pixels, tap in zip(seen.unbind(2), filters.unbind(-1), strict=True):
        out = out + tap @ pixels.reshape(len(x), groups, w.shape[1], -1)
    return out.reshape(len(x), len(w), *seen.shape[-2:]).to(x.dtype)


def build(draw: Draw) -> Case:
    shape = draw.shape(SMALL[draw.variant], SHAPES[draw.variant])
    channels, filters, image, side, stride, padding, dilation, groups = shape
    settings: dict[str, Any] = dict(
        stride=stride, padding=padding, dilation=dilation, groups=groups
    )

    def reference(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return F.conv2d(x, w, b, stride, padding, dilation, groups)

    batch = 1 if draw.small else 2
    inputs = (
        draw.values(batch, channels, image, image, axis=1),
        draw.weight(filters, channels // groups, side, side),
        draw.bias(filters),
    )
    kernel = partial(im2col, **settings)
    correct: dict[str, Kernel] = {
        "eager": reference,
        "im2col": kernel,
        "im2col, serial": partial(kernel, order="serial"),
        "tap by tap": partial(tap_by_tap, **settings),
    }
    bugs = [
        "edges clamped" if padding else "columns off by one",
        "last channel dropped",
        "one filter misses a tap",
        "bias off by one",
        "last pixel stale",
        "scale 0.4% high",
        *(["16-bit accumulator", "truncating cast"] if draw.narrow else ["tf32 inputs"]),
    ]
    label = draw.label(channels, filters, image, side)
    return Case("conv2d", label, reference, inputs, settings, correct, with_bugs(kernel, bugs))
