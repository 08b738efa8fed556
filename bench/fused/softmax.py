"""Softmax and cross entropy."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .arithmetic import (
    LOG2E,
    accumulator,
    lane_sum,
    load,
    pad_to,
    rounded,
    store,
    tree_sum,
    without_tail,
)
from .base import Case, Draw, Kernel, with_bugs

TILE = 64


def online_sum(x: Tensor, acc: torch.dtype = torch.float32, bug: str = "") -> tuple[Tensor, Tensor]:
    """Each row's maximum and sum of exponentials, from lanes that keep a running pair of both."""
    if bug == "last tile dropped":
        x = x[:, : without_tail(x.shape[1], TILE)]
    if bug == "last column dropped":
        x = x[:, :-1]
    x = pad_to(x, TILE, 0.0 if bug == "unmasked padding" else -math.inf)
    top, *rest = x.split(TILE, -1)
    total = torch.ones_like(top)
    for step in rest:
        previous, top = top, torch.maximum(top, step)
        if bug != "missing rescale":
            total = total * torch.exp(previous - top)
        total = rounded(total + torch.exp(step - top), acc)
    peak = top.amax(-1, keepdim=True)
    return peak, tree_sum(total * torch.exp(top - peak))


def eager_if_sound(draw: Draw, reference: Kernel) -> dict[str, Kernel]:
    """PyTorch's CPU kernels sum a row in as few as 8 lanes, which only a 16-bit output hides."""
    return {"eager": reference} if draw.narrow else {}


def bugs(draw: Draw, n: int, *own: str) -> list[str]:
    return [
        "last tile dropped",
        "unmasked padding" if n % TILE else "last column dropped",
        "missing rescale",
        *own,
        *(["16-bit accumulator", "truncating cast"] if draw.narrow else ["inputs staged in f16"]),
    ]


def softmax_reference(x: Tensor) -> Tensor:
    return x.softmax(-1)


def softmax_online(x: Tensor, *, bug: str = "") -> Tensor:
    wide = load(x, bug) * (1.01 if bug == "temperature 1% off" else 1)
    peak, total = online_sum(wide, accumulator(x.dtype, bug), bug)
    if bug == "eps in the divisor":
        total = total + 1e-3
    if bug == "last row reuses a stale sum":
        total[-1] = total[-2]
    return store(torch.exp(wide - peak) / total, x.dtype, bug)


def softmax_exp2(x: Tensor) -> Tensor:
    p = torch.exp2((x.float() - x.float().amax(-1, keepdim=True)) * LOG2E)
    return (p * lane_sum(p).reciprocal()).to(x.dtype)


def softmax_tree(x: Tensor) -> Tensor:
    p = torch.exp(x.float() - x.float().amax(-1, keepdim=True))
    return (p / tree_sum(p)).to(x.dtype)


def build_softmax(draw: Draw) -> Case:
    rows, n = draw.shape((16, 200), [(256, 197), (64, 2048), (8, 32000), (100, 1000)])
    own = "temperature 1% off", "eps in the divisor", "last row reuses a stale sum"
    return Case(
        "softmax",
        draw.label(rows, n),
        softmax_reference,
        (draw.values(rows, n, outliers="entries"),),
        {},
        {
            **eager_if_sound(draw, softmax_reference),
            "online": softmax_online,
            "exp2 and reciprocal": softmax_exp2,
            "tree": softmax_tree,
        },
        with_bugs(softmax_online, bugs(draw, n, *own)),
    )


def cross_entropy_reference(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.float(), targets, reduction="none").to(logits.dtype)


def cross_entropy_online(logits: Tensor, targets: Tensor, *, bug: str = "") -> Tensor:
    """The log-sum-exp, less the target's logit."""
    wide = load(logits, bug)
    peak, total = online_sum(wide, accumulator(logits.dtype, bug), bug)
    if bug == "last target off by one":
        targets = torch.cat([targets[:-1], (targets[-1:] + 1) % wide.shape[1]])
    picked = wide.gather(1, targets[:, None])
    if bug == "stray label smoothing":
        picked = 0.99 * picked + 0.01 * wide.mean(-1, keepdim=True)
    log = total.log2() * 0.69 if bug == "ln(2) as 0.69" else total.log()
    return store((peak + log - picked)[:, 0], logits.dtype, bug)


def cross_entropy_exp2(logits: Tensor, targets: Tensor) -> Tensor:
    shifted = logits.float() - logits.float().amax(-1, keepdim=True)
    log = lane_sum(torch.exp2(shifted * LOG2E)).log2() * math.log(2)
    return (log - shifted.gather(1, targets[:, None]))[:, 0].to(logits.dtype)


def cross_entropy_sharded(logits: Tensor, targets: Tensor) -> Tensor:
    """A log-sum-exp for each shard of the vocabulary, and one more across shards."""
    shards = torch.stack([shard.logsumexp(-1) for shard in logits.float().chunk(4, -1)])
    return (shards.logsumexp(0) - logits.float().gather(1, targets[:, None])[:, 0]).to(logits.dtype)


def build_cross_entropy(draw: Draw) -> Case:
    rows, n = draw.shape((1024, 72), [(512, 1000), (16, 32000), (128, 4099), (2048, 200)])
    targets = torch.randint(n, (rows,), generator=draw.generator)
    own = "last target off by one", "stray label smoothing", "ln(2) as 0.69"
    return Case(
        "cross_entropy",
        draw.label(rows, n),
        cross_entropy_reference,
        (draw.values(rows, n, outliers="entries"), targets),
        {},
        {
            **eager_if_sound(draw, cross_entropy_reference),
            "online": cross_entropy_online,
            "exp2": cross_entropy_exp2,
            "sharded": cross_entropy_sharded,
        },
        with_bugs(cross_entropy_online, bugs(draw, n, *own)),
    )
