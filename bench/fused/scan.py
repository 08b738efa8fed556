"""Cumulative sums."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .arithmetic import accumulator, load, pad_to, rounded, store
from .base import Case, Draw, with_bugs

BLOCK = 64


def reference(x: Tensor) -> Tensor:
    return x.cumsum(-1)


def doubling_scan(x: Tensor) -> Tensor:
    """Hillis and Steele's scan, as a warp does it with shuffles."""
    step = 1
    while step < x.shape[-1]:
        x = x + F.pad(x[..., :-step], (step, 0))
        step *= 2
    return x


def serial_scan(x: Tensor, acc: torch.dtype = torch.float32) -> Tensor:
    """Spelled out because PyTorch's CPU cumsum accumulates f32 in f64."""
    total, totals = torch.zeros(()), []
    for column in x.unbind(-1):
        total = rounded(total + column, acc)
        totals.append(total)
    return torch.stack(totals, -1)


def serial(x: Tensor) -> Tensor:
    return serial_scan(x.float()).to(x.dtype)


def doubling(x: Tensor) -> Tensor:
    return doubling_scan(x.float()).to(x.dtype)


def blocked(x: Tensor, *, bug: str = "") -> Tensor:
    """Scan each block, then add the total that is carried from the blocks before it."""
    blocks = pad_to(load(x, bug), BLOCK).unflatten(-1, (-1, BLOCK))
    local = doubling_scan(blocks)
    totals = local[..., -2 if bug == "carry misses a block's last item" else -1]
    if bug == "block totals stored in f16":
        totals = rounded(totals, torch.float16)
    carry = F.pad(serial_scan(totals, accumulator(x.dtype, bug))[..., :-1], (1, 0))
    if bug == "last block has no carry":
        carry[:, -1] = 0
    if bug == "one stale carry":
        carry[-1, -1] = carry[-1, -2]
    if bug == "carry 0.1% low":
        carry *= 0.999
    if bug == "exclusive scan":
        local = local - blocks
    return store((local + carry[..., None]).flatten(-2)[:, : x.shape[-1]], x.dtype, bug)


def build(draw: Draw) -> Case:
    rows, n = draw.shape((16, 200), [(64, 1000), (8, 8192), (256, 300), (24, 4097)])
    narrow = ["16-bit accumulator", "truncating cast"]
    bugs = [
        "exclusive scan",
        "carry misses a block's last item",
        "last block has no carry",
        "one stale carry",
        "carry 0.1% low",
        *(narrow if draw.narrow else ["inputs staged in f16", "block totals stored in f16"]),
    ]
    return Case(
        "cumsum",
        draw.label(rows, n),
        reference,
        (draw.values(rows, n, outliers="entries"),),
        {},
        {"eager": reference, "serial": serial, "doubling": doubling, "blocked": blocked},
        with_bugs(blocked, bugs),
    )
