"""Reductions, norms, scans and attention."""

from collections.abc import Callable

import torch
from blind.base import BF16, F16, F32, Case, build, dot, randn
from torch import Tensor
from torch.nn import functional as fn


def next_power(n: int) -> int:
    return 1 << (n - 1).bit_length()


def softmax() -> Case:
    def ref(x: Tensor) -> Tensor:
        return x.float().softmax(1).to(x.dtype)

    def kernel(name: str, x: Tensor) -> Tensor:
        v, n = x.float(), x.shape[1]
        if name == "masked_load_zero":
            # Exposed by a width that is not a power of two.
            v = fn.pad(v, (0, next_power(n) - n))
        # no_max is exposed by a logit above 89.
        e = v.exp() if name == "no_max" else (v - v.amax(1, keepdim=True)).exp()
        return (e / e.sum(1, keepdim=True))[:, :n].to(x.dtype)

    return build(ref, kernel, (randn(F16, 16, 128),), "two_pass", "masked_load_zero no_max")


def logsumexp() -> Case:
    def ref(x: Tensor) -> Tensor:
        return x.logsumexp(1)

    def kernel(name: str, x: Tensor) -> Tensor:
        # max_from_zero is exposed by a row with all values below -104.
        top = torch.full((len(x),), 0.0 if name == "max_from_zero" else -torch.inf)
        total = torch.zeros(len(x))
        if name == "unguarded_online":
            # Exposed by a row whose first 64 values are -inf.
            for part in x.split(64, 1):
                new = torch.maximum(top, part.amax(1))
                total = total * (top - new).exp() + (part - new[:, None]).exp().sum(1)
                top = new
            return top + total.log()
        top = torch.maximum(top, x.amax(1)).nan_to_num(0.0, 0.0, 0.0)
        for part in x.split(64, 1):
            total += (part - top[:, None]).exp().sum(1)
        return top + total.log()

    inputs = (randn(F32, 16, 256),)
    return build(ref, kernel, inputs, "blocked", "max_from_zero unguarded_online")


def layer_norm() -> Case:
    def ref(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return fn.layer_norm(x, x.shape[1:], w, b)

    def kernel(name: str, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        n = x.shape[1]
        mean = x.mean(1, keepdim=True)
        d = x - mean
        d = d - d.mean(1, keepdim=True)
        var = d.square().mean(1, keepdim=True)
        if name == "raw_moments":
            # Exposed by a mean thousands of times the spread.
            var = x.square().mean(1, keepdim=True) - mean * mean
        if name == "padding_in_variance":
            # Exposed by a width that is not a power of two, most with a nonzero mean.
            var = (fn.pad(x, (0, next_power(n) - n)) - mean).square().sum(1, keepdim=True) / n
        return d * (var + 1e-5).rsqrt() * w + b

    inputs = randn(F32, 16, 128), randn(F32, 128), randn(F32, 128)
    return build(ref, kernel, inputs, "centred", "raw_moments padding_in_variance")


def rms_norm() -> Case:
    def ref(x: Tensor, w: Tensor) -> Tensor:
        return fn.rms_norm(x.float(), x.shape[1:], w.float(), 1e-6).to(x.dtype)

    def kernel(name: str, x: Tensor, w: Tensor) -> Tensor:
        v = x.float()
        # half_square is exposed by a magnitude of 256 or more.
        squares = (x * x).float() if name == "half_square" else v * v
        if name == "one_block":
            # Exposed by a width above 1024.
            squares = squares[:, :1024]
        mean = squares.sum(1, keepdim=True) / x.shape[1]
        # eps_outside is exposed by a row with an RMS of about 1e-3 or less.
        scale = mean.sqrt() + 1e-6 if name == "eps_outside" else (mean + 1e-6).sqrt()
        return (v / scale * w.float()).to(x.dtype)

    inputs = randn(F16, 8, 256), randn(F16, 256)
    return build(ref, kernel, inputs, "divide", "half_square one_block eps_outside")


def normalize() -> Case:
    def ref(x: Tensor) -> Tensor:
        return fn.normalize(x.float(), dim=1).to(x.dtype)

    def kernel(name: str, x: Tensor) -> Tensor:
        v = x.float()
        norm = (v * v).sum(1, keepdim=True).sqrt()
        # no_floor is exposed by a row of zeros.
        return (v / (norm if name == "no_floor" else norm.clamp(min=1e-12))).to(x.dtype)

    return build(ref, kernel, (randn(BF16, 32, 64),), "floored", "no_floor")


def column_sum() -> Case:
    def ref(x: Tensor) -> Tensor:
        return x.float().sum(0).to(x.dtype)

    def kernel(name: str, x: Tensor) -> Tensor:
        parts = torch.stack([p.sum(0) for p in x.float().split(32)])
        while len(parts) > 1:
            # odd_tree is exposed by 96 rows: halving drops an odd partial sum.
            if len(parts) % 2 and name != "odd_tree":
                parts = fn.pad(parts, (0, 0, 0, 1))
            half = len(parts) // 2
            parts = parts[:half] + parts[half : 2 * half]
        return parts[0].to(x.dtype)

    return build(ref, kernel, (randn(BF16, 128, 64),), "tree", "odd_tree")


def cumsum() -> Case:
    def ref(x: Tensor) -> Tensor:
        return x.cumsum(1)

    def kernel(name: str, x: Tensor) -> Tensor:
        carry, out = torch.zeros(len(x), 1), []
        for part in x.split(128, 1):
            local = part.cumsum(1)
            out.append(local + carry)
            # carry_overwritten is exposed by a width above 256.
            carry = local[:, -1:] + (0 if name == "carry_overwritten" else carry)
        return torch.cat(out, 1)

    return build(ref, kernel, (randn(F32, 8, 256),), "blocked", "carry_overwritten")


def causal_attention() -> Case:
    def ref(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        n, m = q.shape[1], k.shape[1]
        hidden = torch.ones(n, m, dtype=torch.bool).triu(m - n + 1)
        scores = (dot(q, k.mT) / q.shape[2] ** 0.5).masked_fill(hidden, -torch.inf)
        return dot(scores.softmax(2), v).to(q.dtype)

    def kernel(name: str, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        n, m = q.shape[1], k.shape[1]
        # fixed_scale is exposed by a head size other than 64.
        scale = 0.125 if name == "fixed_scale" else q.shape[2] ** -0.5
        # top_left_mask is exposed by fewer queries than keys.
        shift = 0 if name == "top_left_mask" else m - n
        seen = torch.arange(m) <= torch.arange(n)[:, None] + shift
        s = torch.where(seen, dot(q, k.mT) * scale, -torch.inf)
        p = (s - s.amax(2, keepdim=True)).exp()
        return dot(p / p.sum(2, keepdim=True), v).to(q.dtype)

    inputs = randn(F16, 2, 32, 64), randn(F16, 2, 32, 64), randn(F16, 2, 32, 64)
    return build(ref, kernel, inputs, "explicit", "fixed_scale top_left_mask")


def grouped_scores() -> Case:
    def ref(q: Tensor, k: Tensor) -> Tensor:
        return dot(q, k.repeat_interleave(len(q) // len(k), 0).mT).to(q.dtype)

    def kernel(name: str, q: Tensor, k: Tensor) -> Tensor:
        if len(q) % len(k):
            raise ValueError("key heads must divide query heads")
        head = torch.arange(len(q))
        # head_modulo is exposed by 4 query heads with 2 key heads.
        pick = head % len(k) if name == "head_modulo" else head // (len(q) // len(k))
        return torch.einsum("hnd,hmd->hnm", q.float(), k[pick].float()).to(q.dtype)

    inputs = randn(BF16, 4, 16, 32), randn(BF16, 4, 16, 32)
    return build(ref, kernel, inputs, "indexed", "head_modulo")


CASES: list[Callable[[], Case]] = [
    softmax,
    logsumexp,
    layer_norm,
    rms_norm,
    normalize,
    column_sum,
    cumsum,
    causal_attention,
    grouped_scores,
]
