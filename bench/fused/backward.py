"""The gradient of LayerNorm with respect to its input."""

from functools import partial

import torch
from torch import Tensor

from .arithmetic import accumulator, lane_sum, rounded, store, tree_sum, without_tail
from .base import Case, Draw, with_bugs
from .norms import OFFSETS, SHAPES, SMALL, inverse_root, moments, welford


def reference(dy: Tensor, x: Tensor, w: Tensor, *, eps: float) -> Tensor:
    centred = x.float() - x.float().mean(-1, keepdim=True)
    rstd = torch.rsqrt(centred.square().mean(-1, keepdim=True) + eps)
    xhat, g = centred * rstd, dy.float() * w.float()
    dx = (g - g.mean(-1, keepdim=True) - xhat * (g * xhat).mean(-1, keepdim=True)) * rstd
    return dx.to(x.dtype)


def one_warp(dy: Tensor, x: Tensor, w: Tensor, *, eps: float, bug: str = "") -> Tensor:
    n, acc = x.shape[-1], accumulator(x.dtype, bug)
    mean, variance = moments(x.float(), bug=bug)
    rstd = inverse_root(variance, eps, bug)
    if bug == "statistics saved in 16 bits":
        saved = torch.float16 if x.dtype == torch.float32 else x.dtype
        mean, rstd = rounded(mean, saved), rounded(rstd, saved)
    xhat, g = (x.float() - mean) * rstd, dy.float() * w.float()
    summed = dy.float() if bug == "weight left out of the sums" else g
    used = without_tail(n, 32) if bug == "tail left out of the gradient sums" else n
    shift = lane_sum(summed[:, :used], acc=acc) / n
    slope = lane_sum((summed * xhat)[:, :used], acc=acc) / n
    if bug == "mean term dropped":
        shift.zero_()
    return store((g - (xhat * slope + shift)) * rstd, x.dtype, bug)


def scaled_by_n(dy: Tensor, x: Tensor, w: Tensor, *, eps: float) -> Tensor:
    """Works with sums in place of means, and divides by n last."""
    n = x.shape[-1]
    mean, variance = welford(x.float())
    rstd = 1 / (variance + eps).sqrt()
    centred, g = x.float() - mean, dy.float() * w.float()
    dx = n * g - tree_sum(g) - centred * rstd * tree_sum(g * centred * rstd)
    return (dx * (rstd * (1 / n))).to(x.dtype)


def build(draw: Draw) -> Case:
    rows, n = draw.shape(SMALL, SHAPES)
    eps = 1e-5
    inputs = (
        draw.values(rows, n, outliers="entries"),
        draw.values(rows, n, offset=draw.pick(OFFSETS)),
        draw.gain(n),
    )
    eager, kernel = partial(reference, eps=eps), partial(one_warp, eps=eps)
    bugs = [
        "mean term dropped",
        "weight left out of the sums",
        "tail left out of the gradient sums",
        "divides by n - 1",
        "eps ten times too large",
        "statistics saved in 16 bits",
        *(["16-bit accumulator", "truncating cast"] if draw.narrow else ["one-pass variance"]),
    ]
    return Case(
        "layernorm_backward",
        draw.label(rows, n),
        eager,
        inputs,
        {"eps": eps},
        {"eager": eager, "one warp": kernel, "Welford": partial(scaled_by_n, eps=eps)},
        with_bugs(kernel, bugs),
    )
