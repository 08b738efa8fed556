"""Matrix products, attention and convolution."""

import math
from collections.abc import Callable

import torch
from blind.base import BF16, F16, F32, Case, build, randn
from torch import Tensor
from torch.nn import functional

from .elements import as_packed, cdiv, require, require_floats, wide


def matmul() -> Case:
    """A product that steps through K in blocks of 32."""

    def reference(a: Tensor, b: Tensor) -> Tensor:
        return (wide(a) @ wide(b)).to(a.dtype)

    def kernel(name: str, a: Tensor, b: Tensor) -> Tensor:
        require_floats(2, a, b)
        k = a.shape[1]
        require(k == len(b))
        # Exposed by a transposed view for b, such as weight.T.
        left, right = wide(a), wide(as_packed(b) if name == "b_assumed_row_major" else b)
        acc = left.new_zeros(len(a), b.shape[1])
        # Exposed by a K that is not a multiple of 32.
        for step in range(k // 32 if name == "k_tail_dropped" else cdiv(k, 32)):
            span = slice(32 * step, 32 * step + 32)
            acc += left[:, span] @ right[span]
        return acc.to(a.dtype)

    inputs = (randn(F16, 64, 128), randn(F16, 128, 96))
    return build(reference, kernel, inputs, "tiled", "b_assumed_row_major k_tail_dropped")


def linear() -> Case:
    """A linear layer whose 32 by 32 tiles are launched in groups of four tile rows."""

    def reference(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.linear(wide(x), wide(weight), wide(bias)).to(x.dtype)

    def kernel(name: str, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        require_floats(2, x, weight)
        require(x.shape[1] == weight.shape[1] and bias.shape == weight.shape[:1])
        tiles_m, tiles_n = cdiv(len(x), 32), cdiv(len(weight), 32)
        out = x.new_zeros(len(x), len(weight))
        for pid in range(tiles_m * tiles_n):
            group, within = divmod(pid, 4 * tiles_n)
            # Exposed by a count of tile rows that is not a multiple of 4, such as M = 160.
            size = 4 if name == "last_group_not_clamped" else min(4, tiles_m - 4 * group)
            m, n = 32 * (4 * group + within % size), 32 * (within // size)
            tile = wide(x[m : m + 32]) @ wide(weight[n : n + 32]).T + wide(bias[n : n + 32])
            out[m : m + 32, n : n + 32] = tile
        return out

    inputs = (randn(BF16, 128, 64), randn(BF16, 96, 64, std=0.125), randn(BF16, 96))
    return build(reference, kernel, inputs, "grouped", "last_group_not_clamped")


def batched_matmul() -> Case:
    """One product for each batch entry."""

    def reference(a: Tensor, b: Tensor) -> Tensor:
        return torch.bmm(a, b)

    def kernel(name: str, a: Tensor, b: Tensor) -> Tensor:
        require_floats(3, a, b)
        batch, m, k = a.shape
        n = b.shape[2]
        require(b.shape[:2] == (batch, k))
        # Exposed by M different from N: b is stepped by the batch stride of a.
        stride = m * k if name == "shared_batch_stride" else k * n
        memory = as_packed(b.contiguous(), batch * max(m, n) * k)
        right = memory.as_strided((batch, k, n), (stride, n, 1))
        return torch.stack([wide(a[i]) @ wide(right[i]) for i in range(batch)]).to(a.dtype)

    inputs = (randn(F32, 4, 32, 48), randn(F32, 4, 48, 32))
    return build(reference, kernel, inputs, "per_batch", "shared_batch_stride")


def causal_attention() -> Case:
    """Causal attention on (heads, tokens, dim), with the queries at the end of the keys."""

    def reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        m, n = q.shape[-2], k.shape[-2]
        require(m <= n)
        scores = wide(q) @ wide(k).mT / math.sqrt(q.shape[-1])
        future = torch.ones(m, n, dtype=torch.bool).triu(n - m + 1)
        return (scores.masked_fill(future, -math.inf).softmax(-1) @ wide(v)).to(q.dtype)

    def kernel(name: str, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        require_floats(3, q, k, v)
        m, n = q.shape[1], k.shape[1]
        require(m <= n and k.shape == v.shape and q.shape[::2] == k.shape[::2])
        # Exposed by a head dimension other than 64.
        scale = 0.125 if name == "scale_fixed_for_64" else q.shape[2] ** -0.5
        # Exposed by fewer queries than keys, as in decoding with a cache.
        last = torch.arange(m) + (0 if name == "mask_ignores_cache" else n - m)
        parts = []
        for block, limit in zip(wide(q).split(32, 1), last.split(32), strict=True):
            s = (block @ wide(k).mT * scale).where(torch.arange(n) <= limit[:, None], -math.inf)
            p = (s - s.amax(2, keepdim=True)).exp()
            parts.append(p @ wide(v) / p.sum(2, keepdim=True))
        return torch.cat(parts, 1).to(q.dtype)

    inputs = tuple(randn(F16, 2, 64, 64) for _ in range(3))
    return build(reference, kernel, inputs, "blocked", "scale_fixed_for_64 mask_ignores_cache")


def grouped_attention() -> Case:
    """Attention on (heads, tokens, dim), where query heads may share a key head."""

    def reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        keys, values = (wide(t).repeat_interleave(len(q) // len(t), 0) for t in (k, v))
        return ((wide(q) @ keys.mT / math.sqrt(q.shape[-1])).softmax(-1) @ values).to(q.dtype)

    def kernel(name: str, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        require_floats(3, q, k, v)
        require(k.shape == v.shape and q.shape[2] == k.shape[2] and len(q) % len(k) == 0)
        n = k.shape[1]
        keys, values = (functional.pad(wide(t), (0, 0, 0, -n % 32)) for t in (k, v))
        heads = []
        for head in range(len(q)):
            # Exposed by more query heads than key heads, with at least two key heads.
            source = head % len(k) if name == "head_modulo" else head // (len(q) // len(k))
            s = wide(q[head]) @ keys[source].T * q.shape[2] ** -0.5
            # Exposed by a key count that is not a multiple of 32.
            if name != "padded_keys_attended":
                s[:, n:] = -math.inf
            p = (s - s.amax(1, keepdim=True)).exp()
            heads.append(p @ values[source] / p.sum(1, keepdim=True))
        return torch.stack(heads).to(q.dtype)

    inputs = tuple(randn(BF16, 4, 64, 32) for _ in range(3))
    return build(reference, kernel, inputs, "per_head", "head_modulo padded_keys_attended")


def decode_attention() -> Case:
    """One query for each sequence, over a cache that is split into chunks of 32 keys."""

    def reference(q: Tensor, k: Tensor, v: Tensor, lengths: Tensor) -> Tensor:
        require(bool(((lengths >= 1) & (lengths <= k.shape[1])).all()))
        s = (wide(k) @ wide(q)[:, :, None])[:, :, 0] / math.sqrt(q.shape[1])
        s = s.masked_fill(torch.arange(k.shape[1]) >= lengths[:, None], -math.inf)
        return (s.softmax(1)[:, None] @ wide(v))[:, 0].to(q.dtype)

    def kernel(name: str, q: Tensor, k: Tensor, v: Tensor, lengths: Tensor) -> Tensor:
        require_floats(3, q[:, None], k, v)
        require(k.shape == v.shape and q.shape == k.shape[::2] and lengths.shape == q.shape[:1])
        s = (wide(k) * wide(q)[:, None]).sum(2) * q.shape[1] ** -0.5
        s = s.where(torch.arange(k.shape[1]) < lengths[:, None], -math.inf)
        tops, sums, outs = [], [], []
        for scores, values in zip(s.split(32, 1), wide(v).split(32, 1), strict=True):
            top = scores.amax(1, keepdim=True)
            # Exposed by a sequence short enough to leave a whole chunk empty (length <= 32).
            shift = top if name == "empty_split" else top.masked_fill(top.isneginf(), 0.0)
            p = (scores - shift).exp()
            tops.append(top)
            sums.append(p.sum(1, keepdim=True))
            outs.append((p[:, None] @ values)[:, 0])
        share = torch.stack(tops).softmax(0)
        return ((share * torch.stack(outs)).sum(0) / (share * torch.stack(sums)).sum(0)).to(q.dtype)

    cache = (randn(F16, 4, 64, 32), randn(F16, 4, 64, 32))
    inputs = (randn(F16, 4, 32), *cache, torch.tensor([64, 48, 57, 40]))
    return build(reference, kernel, inputs, "split_keys", "empty_split")


def conv2d() -> Case:
    """A direct convolution with a padding of one."""

    def reference(x: Tensor, weight: Tensor) -> Tensor:
        return functional.conv2d(x, weight, padding=1)

    def kernel(name: str, x: Tensor, weight: Tensor) -> Tensor:
        require_floats(4, x, weight)
        require(weight.shape[1:] == (x.shape[1], 3, 3) and bool(weight.isfinite().all()))
        batch, _, h, w = x.shape
        # Exposed by an input in channels-last memory format.
        image = functional.pad(wide(as_packed(x) if name == "assumes_nchw" else x), (1, 1, 1, 1))
        if name == "column_bound_is_height":
            # Exposed by an image that is wider than it is tall.
            image[..., h + 1 :] = 0.0
        out = image.new_zeros(batch, len(weight), h, w)
        for i in range(3):
            for j in range(3):
                window = image[:, :, i : i + h, j : j + w]
                out += torch.einsum("nchw,oc->nohw", window, wide(weight[:, :, i, j]))
        return out.to(x.dtype)

    inputs = (randn(F32, 2, 4, 16, 16), randn(F32, 8, 4, 3, 3, std=0.2))
    return build(reference, kernel, inputs, "direct", "assumes_nchw column_bound_is_height")


CASES: list[Callable[[], Case]] = [
    matmul,
    linear,
    batched_matmul,
    causal_attention,
    grouped_attention,
    decode_attention,
    conv2d,
]
