"""Scaled dot-product attention: plain, causal, with an additive mask, and with grouped heads."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from .arithmetic import LOG2E, accumulator, fma, load, rounded, store, tree_sum, without_tail
from .base import Case, Draw, Kernel, with_bugs

TILE = 64
FLOOR = -1e30  # A running maximum starts here, so a wholly masked tile gives zeros and not NaN.

# Query heads, key heads, queries, keys, head size.
SHAPES = {
    "plain": [
        (2, 2, 128, 197, 64),
        (1, 1, 32, 8192, 64),
        (2, 2, 48, 1000, 128),
        (1, 1, 16, 4099, 128),
    ],
    "causal": [(4, 4, 100, 100, 64), (2, 2, 256, 256, 64), (1, 1, 523, 523, 80)],
    "masked": [(4, 4, 77, 109, 40), (2, 2, 64, 1024, 64), (1, 1, 24, 6000, 64)],
    "grouped": [(8, 2, 32, 333, 64), (4, 2, 4, 8192, 32), (8, 2, 1, 2050, 128)],
}
SMALL = {
    "plain": (2, 2, 32, 150, 32),
    "causal": (1, 1, 100, 100, 32),
    "masked": (2, 2, 32, 150, 32),
    "grouped": (4, 2, 16, 150, 32),
}


def reference(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, *, causal: bool
) -> Tensor:
    return F.scaled_dot_product_attention(
        q, k, v, attn_mask=mask, is_causal=causal, enable_gqa=q.shape[1] != k.shape[1]
    )


def operands(q: Tensor, k: Tensor, v: Tensor, bug: str = "") -> tuple[Tensor, Tensor, Tensor]:
    """q, k and v in f32, with a key head for each query head."""
    heads = torch.arange(q.shape[1])
    if bug == "heads mapped by modulo":
        source = heads % k.shape[1]
    else:
        source = heads // (q.shape[1] // k.shape[1])
    return load(q, bug), load(k, bug)[:, source], load(v, bug)[:, source]


def score_bias(queries: int, keys: int, mask: Tensor | None, causal: bool, bug: str = "") -> Tensor:
    if mask is not None:
        return mask.float().roll(1, -1) if bug == "mask off by one" else mask.float()
    if causal:
        return torch.full((queries, keys), -math.inf).triu(2 if bug == "mask off by one" else 1)
    return torch.zeros(1, keys)


def flash(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, *, causal: bool, bug: str = ""
) -> Tensor:
    """Online softmax in base 2; the exponentials are rounded for the second product."""
    dtype, keys = q.dtype, k.shape[-2]
    q, k, v = operands(q, k, v, bug)
    bias = score_bias(q.shape[-2], keys, mask, causal, bug)
    scale = q.shape[-1] ** -0.5 * {"scale 0.3% high": 1.003, "scale 2% low": 0.98}.get(bug, 1)
    log2e = 1.44 if bug == "log2(e) as 1.44" else LOG2E
    if bug == "unmasked padding":
        k, v = (F.pad(x, (0, 0, 0, -keys % TILE)) for x in (k, v))
        bias = F.pad(bias, (0, -keys % TILE))
    end = without_tail(keys, TILE) if bug == "last tile dropped" else keys
    if bug == "last key dropped":
        k, v, bias = k[..., :-1, :], v[..., :-1, :], bias[..., :-1]
        end -= 1

    top = torch.full_like(q[..., :1], FLOOR)
    total, out = torch.zeros_like(top), torch.zeros_like(q)
    for start in range(0, end, TILE):
        tile = slice(start, start + TILE)
        s = q @ k[..., tile, :].mT
        if bug == "16-bit scores":
            s = rounded(s, dtype)
        s = s * (scale * log2e) + bias[..., tile] * log2e
        previous, top = top, torch.maximum(top, s.amax(-1, keepdim=True))
        p, decay = torch.exp2(s - top), torch.exp2(previous - top)
        values = v[..., tile, :]
        if bug == "stale value tile" and start == TILE:
            values = v[..., : values.shape[-2], :]
        total = total * decay + p.sum(-1, keepdim=True)
        if bug != "missing rescale":
            out = out * decay
        out = rounded(out + rounded(p, dtype) @ values, accumulator(dtype, bug))
    out = out * total.reciprocal()
    if bug == "one row unwritten":
        out[:, -1, -1] = 0
    return store(out, dtype, bug)


def split_kv(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, *, causal: bool
) -> Tensor:
    """Flash decoding: each split gives an f32 output and a log-sum-exp, to be merged."""
    dtype = q.dtype
    q, k, v = operands(q, k, v)
    bias = score_bias(q.shape[-2], k.shape[-2], mask, causal)
    splits = min(16, 2 + k.shape[-2] // 256)
    outs, logs = [], []
    chunks = k.chunk(splits, -2), v.chunk(splits, -2), bias.chunk(splits, -1)
    for keys, values, added in zip(*chunks, strict=True):
        s = fma(q @ keys.mT, q.shape[-1] ** -0.5, added)
        top = s.amax(-1, keepdim=True).clamp(min=FLOOR)
        p = (s - top).exp()
        total = p.sum(-1, keepdim=True).clamp(min=1)  # Below 1 only if the split is all masked.
        outs.append(rounded(p, dtype) @ values / total)
        logs.append(top + total.log())
    return (torch.stack(logs).softmax(0) * torch.stack(outs)).sum(0).to(dtype)


def two_pass(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, *, causal: bool
) -> Tensor:
    """Whole rows of scores in f32, from a query that is scaled first."""
    dtype = q.dtype
    q, k, v = operands(q, k, v)
    s = (q * q.shape[-1] ** -0.5) @ k.mT + score_bias(q.shape[-2], k.shape[-2], mask, causal)
    p = (s - s.amax(-1, keepdim=True)).exp()
    result: Tensor = (p / tree_sum(p) @ v).to(dtype)
    return result


def bugs(draw: Draw, keys: int) -> list[str]:
    ragged = "unmasked padding" if keys % TILE else "last key dropped"
    own = {
        "plain": [ragged, "scale 0.3% high", "stale value tile"],
        "causal": ["mask off by one", "log2(e) as 1.44", "one row unwritten"],
        "masked": ["mask off by one", ragged, "scale 2% low"],
        "grouped": ["heads mapped by modulo", ragged, "scale 2% low"],
    }[draw.variant]
    precision = ["16-bit accumulator", "16-bit scores", "truncating cast"]
    return ["last tile dropped", "missing rescale", *own] + (
        precision if draw.narrow else ["tf32 inputs"]
    )


def build(draw: Draw) -> Case:
    heads, key_heads, queries, keys, size = draw.shape(SMALL[draw.variant], SHAPES[draw.variant])
    causal, masked = draw.variant == "causal", draw.variant == "masked"
    inputs = [
        draw.values(1, heads, queries, size, outliers="none"),
        draw.values(1, key_heads, keys, size),
        draw.values(1, key_heads, keys, size),
    ]
    if masked:
        hidden = draw.uniform(1, 1, queries, keys) < 0.2
        hidden[..., 0] = False
        fill = draw.pick([-math.inf, -1e4])
        inputs.append(draw.normal(1, 1, queries, keys).masked_fill(hidden, fill).to(draw.dtype))
    kernels: dict[str, Kernel] = {
        "eager": reference,
        "flash": flash,
        "split-KV": split_kv,
        "two-pass": two_pass,
    }
    correct: dict[str, Kernel] = {name: partial(f, causal=causal) for name, f in kernels.items()}
    return Case(
        "attention",
        draw.label(heads, queries, keys, size),
        correct["eager"],
        tuple(inputs),
        {"causal": causal, "masked": masked},
        correct,
        with_bugs(correct["flash"], bugs(draw, keys)),
    )
