"""LayerNorm and RMSNorm."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from .arithmetic import accumulator, fma, lane_sum, load, pad_to, store, tree_sum, without_tail
from .base import Case, Draw, with_bugs

SMALL = (16, 200)
SHAPES = [(128, 768), (32, 4096), (100, 1000), (12, 12300), (512, 136)]
OFFSETS = [0.0, 30.0, 4.0]  # Of all-positive rows: a large mean is what breaks one-pass variance.


def moments(x: Tensor, acc: torch.dtype = torch.float32, bug: str = "") -> tuple[Tensor, Tensor]:
    """The mean and variance of each row, in two passes by one warp."""
    n = x.shape[-1]
    if bug == "tail left out of the sums":
        x = x[..., : without_tail(n, 32)]
    mean = lane_sum(x, acc=acc) / n
    if bug == "one-pass variance":
        return mean, (lane_sum(x * x) / n - mean * mean).clamp(min=0)
    if bug == "unmasked padding":
        x = pad_to(x, 128)
    return mean, lane_sum((x - mean).square(), acc=acc) / (
        n - 1 if bug == "divides by n - 1" else n
    )


def welford(x: Tensor) -> tuple[Tensor, Tensor]:
    """The same moments by Welford's update in 64 lanes, merged pairwise by Chan's formula."""
    count = torch.zeros(64)
    mean = m2 = torch.zeros(*x.shape[:-1], 64)
    present = pad_to(torch.ones(x.shape[-1]), 64)
    for step, live in zip(pad_to(x, 64).split(64, -1), present.split(64), strict=True):
        count = count + live
        delta = (step - mean) * live
        mean = mean + delta / count
        m2 = m2 + delta * (step - mean)
    while len(count) > 1:
        (na, nb), (ma, mb), (sa, sb) = (t.chunk(2, -1) for t in (count, mean, m2))
        count, delta = na + nb, mb - ma
        share = nb / count
        mean, m2 = ma + delta * share, sa + sb + delta * delta * na * share
    return mean, m2 / count


def inverse_root(variance: Tensor, eps: float, bug: str = "") -> Tensor:
    if bug == "eps outside the root":
        return 1 / (variance.sqrt() + eps)
    return torch.rsqrt(variance + (10 * eps if bug == "eps ten times too large" else eps))


def layernorm(x: Tensor, w: Tensor, b: Tensor, *, eps: float, bug: str = "") -> Tensor:
    wide = load(x, bug)
    mean, variance = moments(wide, accumulator(x.dtype, bug), bug)
    rstd = inverse_root(variance, eps, bug)
    if bug == "last row reuses a stale rstd":
        rstd[-1] = rstd[-2]
    return store((wide - mean) * rstd * w.float() + b.float(), x.dtype, bug)


def layernorm_welford(x: Tensor, w: Tensor, b: Tensor, *, eps: float) -> Tensor:
    mean, variance = welford(x.float())
    return fma((x.float() - mean) / (variance + eps).sqrt(), w, b).to(x.dtype)


def build_layernorm(draw: Draw) -> Case:
    rows, n = draw.shape(SMALL, SHAPES)
    eps = draw.pick([1e-5, 1e-6])

    def reference(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return F.layer_norm(x, (n,), w, b, eps)

    kernel = partial(layernorm, eps=eps)
    bugs = [
        "tail left out of the sums",
        "one-pass variance",
        "divides by n - 1",
        "eps ten times too large",
        "unmasked padding" if n % 128 else "eps outside the root",
        "last row reuses a stale rstd",
        *(["16-bit accumulator", "truncating cast"] if draw.narrow else ["inputs staged in f16"]),
    ]
    return Case(
        "layernorm",
        draw.label(rows, n),
        reference,
        (draw.values(rows, n, offset=draw.pick(OFFSETS)), draw.gain(n), draw.bias(n)),
        {"eps": eps},
        {"eager": reference, "two-pass": kernel, "Welford": partial(layernorm_welford, eps=eps)},
        with_bugs(kernel, bugs),
    )


def rmsnorm(x: Tensor, w: Tensor, *, eps: float, bug: str = "") -> Tensor:
    wide, gain, n = load(x, bug), w.float().clone(), x.shape[-1]
    used = without_tail(n, 32) if bug == "tail left out of the sum" else n
    total = lane_sum(wide[:, :used].square(), acc=accumulator(x.dtype, bug))
    divisor = {"divides by n - 1": n - 1, "divides by the padded width": n + -n % 128}.get(bug, n)
    if bug == "last weight off by one":
        gain[-1] = gain[-2]
    out = wide * inverse_root(total * (1 / divisor), eps, bug) * gain
    return store(out * 1.002 if bug == "scale 0.2% high" else out, x.dtype, bug)


def rmsnorm_tree(x: Tensor, w: Tensor, *, eps: float) -> Tensor:
    rms = (tree_sum(x.float().square()) / x.shape[-1] + eps).sqrt()
    return (x.float() * w.float() / rms).to(x.dtype)


def build_rmsnorm(draw: Draw) -> Case:
    rows, n = draw.shape(SMALL, SHAPES)
    eps = draw.pick([1e-6, 1e-5])

    def reference(x: Tensor, w: Tensor) -> Tensor:
        return (
            x.float() * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + eps) * w.float()
        ).to(x.dtype)

    kernel = partial(rmsnorm, eps=eps)
    bugs = [
        "tail left out of the sum",
        "divides by the padded width" if n % 128 else "divides by n - 1",
        "eps ten times too large",
        "eps outside the root",
        "last weight off by one",
        "scale 0.2% high",
        *(["16-bit accumulator", "truncating cast"] if draw.narrow else ["inputs staged in f16"]),
    ]
    return Case(
        "rmsnorm",
        draw.label(rows, n),
        reference,
        (draw.values(rows, n), draw.gain(n)),
        {"eps": eps},
        {"eager": reference, "one warp": kernel, "tree": partial(rmsnorm_tree, eps=eps)},
        with_bugs(kernel, bugs),
    )
