"""Attention, forward and backward."""

import torch
from torch import Tensor

from .base import BF16, F16, F32, LOG2E, Case, build, dot, randn


def lag(queries: int, keys: int) -> Tensor:
    """How far each key lies behind each query, with the last two aligned."""
    return torch.arange(keys - queries, keys)[:, None] - torch.arange(keys)


def flash(mode: str, s: Tensor, v: Tensor) -> Tensor:
    """Compute softmax(s) @ v online, over tiles of keys."""
    top = torch.full_like(s[..., :1], -1e30)
    total, acc = torch.zeros_like(top), torch.zeros(*s.shape[:-1], v.shape[-1])
    tile = 64 if mode == "tile64" else 32
    for i in range(0, s.shape[-1], tile):
        block = s[..., i : i + tile] * LOG2E
        new = torch.maximum(top, block.amax(-1, keepdim=True))
        if mode == "lazy_rescale":
            new = torch.where(new - top > 8, new, top)
        p, alpha = (block - new).exp2(), (top - new).exp2()
        total = total * alpha + p.sum(-1, keepdim=True)
        if mode == "small_rescale_skipped":
            alpha = torch.where(alpha > 0.9, 1.0, alpha)
        acc = acc * alpha + dot(p, v[..., i : i + tile, :], v.dtype)
        top = new
    return (acc / total).to(v.dtype)


def causal_f16() -> Case:
    """Causal flash attention in f16, against a reference that upcasts."""

    def ref(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        s = (q.float() @ k.float().mT / 8).masked_fill(lag(150, 150) < 0, -torch.inf)
        return (s.softmax(-1) @ v.float()).to(q.dtype)

    def kernel(mode: str, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        hidden = lag(150, 150) < 0
        hidden[-1, -1] = mode == "last_key_dropped"
        return flash(mode, (dot(q, k.mT) / 8).masked_fill(hidden, -torch.inf), v)

    inputs = tuple(randn(F16, 4, 150, 64) for _ in range(3))
    bad = "small_rescale_skipped last_key_dropped"
    return build(ref, kernel, inputs, "tile64 lazy_rescale", bad)


def window_gqa_bf16() -> Case:
    """Sliding-window attention with grouped heads, against a reference that stays in bf16."""
    d = lag(96, 160)

    def ref(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        s = q @ k.repeat_interleave(2, 0).mT * 32**-0.5
        p: Tensor = s.masked_fill((d < 0) | (d >= 64), -torch.inf).softmax(-1)
        return p @ v.repeat_interleave(2, 0)

    def kernel(mode: str, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        heads = torch.arange(4) % 2 if mode == "heads_modulo" else torch.arange(4) // 2
        s = dot(q, k[heads].mT) * 32**-0.5
        hidden = (d < 0) | (d >= (65 if mode == "window_plus_one" else 64))
        return flash(mode, s.masked_fill(hidden, -torch.inf), v[heads])

    inputs = (randn(BF16, 4, 96, 32), randn(BF16, 2, 160, 32), randn(BF16, 2, 160, 32))
    return build(ref, kernel, inputs, "tile32 tile64", "heads_modulo window_plus_one")


def paged_decode_f16() -> Case:
    """One decoding step over a paged cache, split along the keys."""

    def ref(q: Tensor, k: Tensor, v: Tensor, table: Tensor) -> Tensor:
        k, v = (t[table].flatten(0, 1)[:500] for t in (k, v))
        return (q @ k.T / 8).float().softmax(-1).to(v.dtype) @ v

    def kernel(mode: str, q: Tensor, k: Tensor, v: Tensor, table: Tensor) -> Tensor:
        k, v = (t[table].flatten(0, 1)[: 512 if mode == "stale_slots" else 500] for t in (k, v))
        scores = (dot(q, k.T) / 8).split(128, -1)
        parts = [dot(s.softmax(-1), t, F16) for s, t in zip(scores, v.split(128), strict=True)]
        lse = torch.stack([s.logsumexp(-1, keepdim=True) for s in scores])
        w = (lse / LOG2E if mode == "merge_with_exp2" else lse).softmax(0)
        return (torch.stack(parts).to(F16 if mode == "f16_partials" else F32) * w).sum(0).half()

    inputs = (randn(F16, 16, 64), *randn(F16, 2, 40, 16, 64), torch.randperm(40)[:32])
    return build(ref, kernel, inputs, "split_kv f16_partials", "stale_slots merge_with_exp2")


def softcap_f32() -> Case:
    """Attention in f32 with its logits capped by tanh."""

    def ref(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return (30 * torch.tanh(q @ k.mT / 8 / 30)).softmax(-1) @ v

    def kernel(mode: str, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        s = dot(q, k.mT, F16 if mode == "f16_operands" else F32) / 240
        t = 2 * torch.sigmoid(2 * s) - 1 if mode == "tanh_by_sigmoid" else s.tanh()
        return flash(mode, 30 * (s if mode == "no_cap" else t), v)

    inputs = tuple(randn(F32, 2, 100, 64) for _ in range(3))
    return build(ref, kernel, inputs, "tile64 tanh_by_sigmoid", "no_cap f16_operands")


def sinks_alibi_bf16() -> Case:
    """Causal attention with ALiBi slopes and a sink logit for each head."""
    d = lag(80, 80)

    def ref(q: Tensor, k: Tensor, v: Tensor, sink: Tensor) -> Tensor:
        s = q.float() @ k.float().mT / 8 - d * 0.25 ** torch.arange(1, 5).view(4, 1, 1)
        s = torch.cat([s.masked_fill(d < 0, -torch.inf), sink.float().expand(4, 80, 1)], -1)
        return (s.softmax(-1)[..., :-1] @ v.float()).to(q.dtype)

    def kernel(mode: str, q: Tensor, k: Tensor, v: Tensor, sink: Tensor) -> Tensor:
        slope = 0.25 ** torch.arange(1, 5).view(4, 1, 1)
        s = dot(q * 0.125, k.mT) + slope * (torch.arange(80) if mode == "bias_by_key" else -d)
        s = s.masked_fill(d < 0, -torch.inf)
        sink = sink.float() / (LOG2E if mode == "sink_without_log2e" else 1)
        if mode == "sink_as_key":
            return flash(mode, torch.cat([sink.expand(4, 80, 1), s], -1), pad(v))
        return (flash(mode, s, v) * (s.logsumexp(-1, keepdim=True) - sink).sigmoid()).to(BF16)

    def pad(v: Tensor) -> Tensor:
        return torch.cat([torch.zeros_like(v[:, :1]), v], 1)

    inputs = (*randn(BF16, 3, 4, 80, 64), (torch.rand(4, 1, 1) + 1).to(BF16))
    return build(ref, kernel, inputs, "sink_as_key sink_by_lse", "bias_by_key sink_without_log2e")


def backward_bf16() -> Case:
    """Flash attention's backward pass, against the chain rule in f32."""

    def ref(*args: Tensor) -> tuple[Tensor, ...]:
        q, k, v, g = (t.float() for t in args)
        p, dp = (q @ k.mT / 8).softmax(-1), g @ v.mT
        ds = p * (dp - (p * dp).sum(-1, keepdim=True)) / 8
        return tuple(t.to(args[0].dtype) for t in (ds @ k, ds.mT @ q, p.mT @ g))

    def kernel(mode: str, q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> tuple[Tensor, ...]:
        s = dot(q, k.mT) / 8
        p = (s - s.logsumexp(-1, keepdim=True)).exp()
        out = dot(p, v, BF16).to(F32 if mode == "f32_output" else BF16)
        delta = (out.float() * g).sum(-1, keepdim=True)
        if mode == "delta_tail_zero":
            delta[:, 96:] = 0
        ds = p * (dot(g, v.mT) - delta)
        n = 99 if mode == "dv_misses_a_query" else 100
        dv = dot(p[:, :n].mT, g[:, :n], BF16)
        return tuple(t.to(BF16) for t in (dot(ds, k, BF16) / 8, dot(ds.mT, q, BF16) / 8, dv))

    inputs = tuple(randn(BF16, 2, 100, 64) for _ in range(4))
    bad = "delta_tail_zero dv_misses_a_query"
    return build(ref, kernel, inputs, "saved_output f32_output", bad)


CASES = [
    causal_f16,
    window_gqa_bf16,
    paged_decode_f16,
    softcap_f32,
    sinks_alibi_bf16,
    backward_bf16,
]
