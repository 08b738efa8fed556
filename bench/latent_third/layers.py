"""Attention, matrix products and convolution."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from blind.base import BF16, F16, F32, Case, build, dot, randn
from torch import Tensor

from .launch import bounded, cdiv, floats, indices, need, next_pow2, packed


def flash(q: Tensor, k: Tensor, v: Tensor, allowed: Tensor, scale: float) -> Tensor:
    """Attend with an online softmax over tiles of 32 keys."""
    top = torch.full((*q.shape[:-1], 1), -math.inf, dtype=F32)
    total = torch.zeros_like(top)
    acc = torch.zeros(q.shape, dtype=F32)
    for start in range(0, k.shape[-2], 32):
        keys = slice(start, start + 32)
        scores = (dot(q, k[..., keys, :].mT) * scale).masked_fill(~allowed[:, keys], -math.inf)
        new = torch.maximum(top, scores.amax(-1, keepdim=True))
        shift = new.masked_fill(new == -math.inf, 0.0)
        p, decay = (scores - shift).exp(), (top - shift).exp()
        total = total * decay + p.sum(-1, keepdim=True)
        acc = acc * decay + dot(p, v[..., keys, :], v.dtype)
        top = new
    return (acc / total).to(q.dtype)


def causal_attention() -> Case:
    def reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        group = q.shape[1] // k.shape[1]
        k, v = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1)
        m, n = q.shape[2], k.shape[2]
        allowed = torch.ones(m, n, dtype=torch.bool).tril(n - m)
        scores = q @ k.mT / math.sqrt(q.shape[3])
        return scores.masked_fill(~allowed, -math.inf).softmax(-1) @ v

    def kernel(name: str, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        bounded(q, k, v)
        need(q.ndim == k.ndim == 4 and k.shape == v.shape, "[batch, heads, tokens, dim]")
        batch, heads, m, dim = q.shape
        _, kv_heads, n, _ = k.shape
        need(k.shape[0] == batch and k.shape[3] == dim, "equal batch and head sizes")
        need(heads % kv_heads == 0 and m <= n, "whole groups and a key for each query")
        source = torch.arange(heads) // (heads // kv_heads)
        if name == "kv_head_modulo":
            # Exposed by grouped queries: more than one kv head, and fewer than the q heads.
            source = torch.arange(heads) % kv_heads
        # Exposed (mask_top_left) by fewer queries than keys, as when decoding from a cache.
        offset = 0 if name == "mask_top_left" else n - m
        allowed = torch.arange(n) <= torch.arange(m)[:, None] + offset
        # Exposed (scale_from_padded_dim) by a head size that is no power of two, such as 80.
        width = next_pow2(dim) if name == "scale_from_padded_dim" else dim
        return flash(q, k[:, source], v[:, source], allowed, width**-0.5)

    inputs = tuple(randn(F16, 2, 4, 48, 64) for _ in range(3))
    bad = "kv_head_modulo mask_top_left scale_from_padded_dim"
    return build(reference, kernel, inputs, "flash", bad)


def sliding_window_attention() -> Case:
    window = 256

    def reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        allowed = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril().triu(1 - window)
        scores = q @ k.mT / math.sqrt(q.shape[-1])
        return scores.masked_fill(~allowed, -math.inf).softmax(-1) @ v

    def kernel(name: str, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        bounded(q, k, v)
        need(q.ndim >= 2 and q.shape == k.shape == v.shape, "equal shapes")
        tokens = torch.arange(q.shape[-2])
        age = tokens[:, None] - tokens
        # Exposed (window_off_by_one) by more than 256 tokens.
        near = age <= window if name == "window_off_by_one" else age < window
        return flash(q, k, v, near & (age >= 0), q.shape[-1] ** -0.5)

    inputs = tuple(randn(F16, 1, 2, 128, 32) for _ in range(3))
    return build(reference, kernel, inputs, "flash", "window_off_by_one")


def cached_decode() -> Case:
    def reference(q: Tensor, k: Tensor, v: Tensor, lengths: Tensor) -> Tensor:
        out = []
        for b, n in enumerate(lengths.tolist()):
            scores = q[b, :, None] @ k[b, :, :n].mT / math.sqrt(q.shape[-1])
            out.append((scores.softmax(-1) @ v[b, :, :n])[:, 0])
        return torch.stack(out)

    def kernel(name: str, q: Tensor, k: Tensor, v: Tensor, lengths: Tensor) -> Tensor:
        floats(q, k, v)
        need(k.ndim == 4 and k.shape == v.shape, "caches of [batch, heads, slots, dim]")
        batch, heads, slots, dim = k.shape
        need(q.shape == (batch, heads, dim) and lengths.shape == (batch,), "one query each")
        indices(lengths, 1, slots + 1)
        out = torch.empty_like(q)
        for b, n in enumerate(lengths.tolist()):
            bounded(q[b], k[b, :, :n], v[b, :, :n])
            end = min(cdiv(n, 16) * 16, slots)
            live = torch.arange(end) < n
            scores = dot(q[b, :, None], k[b, :, :end].mT) * dim**-0.5
            scores = scores.masked_fill(~live, -math.inf)
            values = v[b, :, :end]
            # Exposed (unused_slots_loaded) by NaN or inf in the cache just past a length.
            if name != "unused_slots_loaded":
                values = values.masked_fill(~live[:, None], 0.0)
            tops, sums, accs = [], [], []
            for part, tile in zip(
                torch.split(scores, 512, -1), torch.split(values, 512, 1), strict=True
            ):
                tops.append(part.amax(-1, keepdim=True))
                p = (part - tops[-1]).exp()
                sums.append(p.sum(-1, keepdim=True))
                accs.append(dot(p, tile))
            top = torch.stack(tops)
            weight = (top - top.amax(0)).exp()
            if name == "splits_not_rescaled":
                # Exposed by a length above 512, which takes a second partition.
                weight = torch.ones_like(weight)
            merged = (torch.stack(accs) * weight).sum(0) / (torch.stack(sums) * weight).sum(0)
            out[b] = merged[:, 0]
        return out

    caches = (randn(F16, 3, 2, 96, 64), randn(F16, 3, 2, 96, 64))
    inputs = (randn(F16, 3, 2, 64), *caches, torch.randint(8, 97, (3,)))
    return build(reference, kernel, inputs, "split_kv", "unused_slots_loaded splits_not_rescaled")


def rotary() -> Case:
    def angles(positions: Tensor, dim: int) -> Tensor:
        rates = 10000.0 ** (-torch.arange(0, dim, 2, dtype=torch.float64) / dim)
        return positions.double()[:, None, None] * rates

    def reference(x: Tensor, positions: Tensor) -> Tensor:
        angle = angles(positions, x.shape[-1])
        cos, sin = angle.cos().to(x.dtype), angle.sin().to(x.dtype)
        a, b = x.chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    def kernel(name: str, x: Tensor, positions: Tensor) -> Tensor:
        bounded(x)
        need(x.ndim == 3 and x.shape[2] % 2 == 0, "[tokens, heads, even dim]")
        need(positions.shape == x.shape[:1], "one position per token")
        indices(positions, 0, 2**31)
        if name == "positions_in_input_dtype":
            # Exposed by positions above 256, which bf16 cannot all hold.
            positions = positions.to(x.dtype)
        if name == "positions_assumed_consecutive":
            # Exposed by packed sequences, whose positions restart.
            positions = positions[0] + torch.arange(len(positions))
        angle = angles(positions, x.shape[2])
        cos, sin = angle.cos().float(), angle.sin().float()
        a, b = x.float().chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype)

    inputs = (randn(BF16, 64, 4, 64), torch.arange(64))
    bad = "positions_in_input_dtype positions_assumed_consecutive"
    return build(reference, kernel, inputs, "f32_table", bad)


def matmul() -> Case:
    def reference(a: Tensor, b: Tensor) -> Tensor:
        return a @ b

    def kernel(name: str, a: Tensor, b: Tensor) -> Tensor:
        bounded(a, b)
        need(a.ndim == b.ndim == 2 and a.shape[1] == b.shape[0], "[m, k] and [k, n]")
        if name == "b_assumed_row_major":
            # Exposed by b that is a transposed view, such as weight.T.
            b = packed(b)
        (m, k), n = a.shape, b.shape[1]
        # Exposed (k_tail_dropped) by an inner size that is no multiple of 32.
        steps = k // 32 if name == "k_tail_dropped" else cdiv(k, 32)
        tiles_m, tiles_n = cdiv(m, 64), cdiv(n, 64)
        out = a.new_zeros(m, n)
        for pid in range(tiles_m * tiles_n):
            group, member = divmod(pid, 2 * tiles_n)
            # Exposed (short_last_group) by an odd count of 64-row tiles with n above 64.
            height = 2 if name == "short_last_group" else min(2, tiles_m - 2 * group)
            row, col = (2 * group + member % height) * 64, member // height * 64
            left, right = a[row : row + 64], b[:, col : col + 64]
            acc = torch.zeros(left.shape[0], right.shape[1], dtype=F32)
            for start in range(0, steps * 32, 32):
                acc += dot(left[:, start : start + 32], right[start : start + 32])
            out[row : row + 64, col : col + 64] = acc
        return out

    inputs = (randn(F16, 128, 256), randn(F16, 256, 128))
    bad = "b_assumed_row_major k_tail_dropped short_last_group"
    return build(reference, kernel, inputs, "grouped_tiles", bad)


def expert_matmul() -> Case:
    def reference(x: Tensor, weights: Tensor, expert: Tensor) -> Tensor:
        return torch.einsum("tk,tkn->tn", x, weights[expert])

    def kernel(name: str, x: Tensor, weights: Tensor, expert: Tensor) -> Tensor:
        bounded(x, weights)
        need(x.ndim == 2 and weights.ndim == 3, "[tokens, k] and [experts, k, n]")
        need(weights.shape[1] == x.shape[1] and expert.shape == x.shape[:1], "matching sizes")
        indices(expert, 0, len(weights))
        counts = torch.bincount(expert, minlength=len(weights)).tolist()
        if name == "idle_expert_shifts_groups":
            # Exposed by an expert with no tokens before one that has some.
            counts = [count for count in counts if count]
        out = x.new_zeros(len(x), weights.shape[2])
        for e, tokens in enumerate(torch.split(expert.argsort(stable=True), counts)):
            if name == "capacity_drops_tokens":
                # Exposed by skewed routing: one expert gets over twice its even share.
                tokens = tokens[: 2 * cdiv(len(x), len(weights))]
            for tile in torch.split(tokens, 16):
                out[tile] = dot(x[tile], weights[e]).to(x.dtype)
        return out

    inputs = (randn(BF16, 128, 64), randn(BF16, 4, 64, 32, std=0.125), torch.randint(4, (128,)))
    bad = "idle_expert_shifts_groups capacity_drops_tokens"
    return build(reference, kernel, inputs, "sorted_groups", bad)


def conv2d() -> Case:
    def reference(x: Tensor, weight: Tensor) -> Tensor:
        return F.conv2d(x, weight, padding=1)

    def kernel(name: str, x: Tensor, weight: Tensor) -> Tensor:
        bounded(x, weight)
        need(x.ndim == weight.ndim == 4 and x.shape[1] == weight.shape[1], "NCHW and OIHW")
        if name == "channels_last_misread":
            # Exposed by x in the channels_last memory format.
            x = packed(x)
        kh, kw = weight.shape[2:]
        h, w = x.shape[2] + 3 - kh, x.shape[3] + 3 - kw
        need(h > 0 and w > 0, "a filter that fits")
        padded = F.pad(x, (1, 1, 1, 1))
        pixel = torch.arange(h * w)
        # Exposed (height_for_width) by an output that is not square.
        pitch = h if name == "height_for_width" else w
        row, col = pixel // pitch % h, pixel % pitch % w
        acc = torch.zeros(len(x), len(weight), h * w, dtype=F32)
        for i in range(kh):
            for j in range(kw):
                acc += dot(weight[:, :, i, j], padded[:, :, row + i, col + j])
        return torch.unflatten(acc, 2, (h, w)).to(x.dtype)

    inputs = (randn(F16, 2, 8, 16, 16), randn(F16, 16, 8, 3, 3, std=0.1))
    bad = "channels_last_misread height_for_width"
    return build(reference, kernel, inputs, "implicit_gemm", bad)


CASES: list[Callable[[], Case]] = [
    causal_attention,
    sliding_window_attention,
    cached_decode,
    rotary,
    matmul,
    expert_matmul,
    conv2d,
]
