"""Normalisations, losses and other reductions along a row."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from blind.base import BF16, F16, F32, Case, build, randn
from torch import Tensor

from .launch import bounded, floats, indices, need, next_pow2, packed


def softmax() -> Case:
    def reference(x: Tensor) -> Tensor:
        return torch.softmax(x, -1)

    def kernel(name: str, x: Tensor) -> Tensor:
        floats(x)
        need(x.ndim >= 1, "a row")
        rows = x.float()
        if name in ("one_block", "block_capped"):
            block = next_pow2(x.shape[-1])
            if name == "block_capped":
                # Exposed by rows longer than 8192: the block is capped and there is no loop.
                block = min(block, 8192)
            e = (rows[..., :block] - rows[..., :block].amax(-1, keepdim=True)).exp()
            out = torch.zeros_like(x)
            out[..., :block] = e / e.sum(-1, keepdim=True)
            return out
        top = torch.full_like(rows[..., :1], -math.inf)
        total = torch.zeros_like(top)
        for tile in torch.split(rows, 128, -1):
            new = torch.maximum(top, tile.amax(-1, keepdim=True))
            shift = new.masked_fill(new == -math.inf, 0.0)
            if name == "masked_first_tile":
                # Exposed by a row whose first 128 entries are -inf, as after left padding.
                shift = new
            total = total * (top - shift).exp() + (tile - shift).exp().sum(-1, keepdim=True)
            top = new
        return ((rows - top).exp() / total).to(x.dtype)

    inputs = (randn(F32, 16, 512),)
    return build(reference, kernel, inputs, "online one_block", "masked_first_tile block_capped")


def rms_norm() -> Case:
    def reference(x: Tensor, weight: Tensor) -> Tensor:
        return F.rms_norm(x, x.shape[-1:], weight, 1e-6)

    def kernel(name: str, x: Tensor, weight: Tensor) -> Tensor:
        bounded(x, weight)
        need(weight.shape == x.shape[-1:], "one weight per column")
        if name == "row_stride_is_width":
            # Exposed by x that is a column slice, such as q split from a fused qkv.
            x = packed(x)
        rows = x.float()
        squares = rows * rows
        if name == "square_before_upcast":
            # Exposed by an f16 activation of magnitude 256 or more.
            squares = (x * x).float()
        total = torch.stack([t.sum(-1, keepdim=True) for t in torch.split(squares, 256, -1)]).sum(0)
        mean = total / x.shape[-1]
        scale = (mean + 1e-6).rsqrt()
        if name == "eps_outside_root":
            # Exposed by rows with an RMS near or below 1e-3.
            scale = 1 / (mean.sqrt() + 1e-6)
        return (rows * scale * weight.float()).to(x.dtype)

    inputs = (randn(F16, 2, 16, 512), 1 + randn(F16, 512, std=0.1))
    bad = "row_stride_is_width square_before_upcast eps_outside_root"
    return build(reference, kernel, inputs, "tiled", bad)


def layer_norm() -> Case:
    def reference(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], weight, bias, 1e-5)

    def kernel(name: str, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        bounded(x, weight, bias)
        n = x.shape[-1]
        need(weight.shape == bias.shape == (n,), "one weight and bias per column")
        block = F.pad(x.float(), (0, next_pow2(n) - n))
        mean = block.sum(-1, keepdim=True) / n
        # Exposed (padding_in_variance) by a width that is no power of two and a non-zero mean.
        live = block.shape[-1] if name == "padding_in_variance" else n
        centred = (block - mean)[..., :live]
        if name == "two_pass":
            centred = centred - centred.mean(-1, keepdim=True)  # Cancels the mean's rounding.
        var = centred.square().sum(-1, keepdim=True) / n
        if name == "raw_moments":
            # Exposed by rows whose mean is 1000 or more times their standard deviation.
            var = (block.square().sum(-1, keepdim=True) / n - mean * mean).clamp_min(0)
        out = centred[..., :n] * (var + 1e-5).rsqrt() * weight.float() + bias.float()
        return out.to(x.dtype)

    inputs = (randn(F32, 32, 256), 1 + randn(F32, 256, std=0.1), randn(F32, 256, std=0.1))
    return build(reference, kernel, inputs, "two_pass", "padding_in_variance raw_moments")


def cross_entropy() -> Case:
    def reference(logits: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(logits, target)

    def kernel(name: str, logits: Tensor, target: Tensor) -> Tensor:
        floats(logits)
        need(logits.ndim == 2 and target.shape == logits.shape[:1], "one target per row")
        live = target != -100
        safe = target.masked_fill(~live, 0)
        indices(safe, 0, logits.shape[1])
        rows = logits.float()
        rows = rows - rows.amax(1, keepdim=True)
        if name == "unmasked_vocab_tail":
            # Exposed by a vocabulary that is no multiple of 128: the last tile reads the next row.
            width = rows.shape[1] + -rows.shape[1] % 128
            rows = F.pad(rows.flatten(), (0, width)).unfold(0, width, rows.shape[1])[: len(safe)]
        total = torch.stack([t.exp().sum(1) for t in torch.split(rows, 128, 1)]).sum(0)
        loss = total.log() - rows.gather(1, safe.long()[:, None])[:, 0]
        # Exposed (mean_counts_ignored) by targets of -100, the default ignore_index.
        count = len(target) if name == "mean_counts_ignored" else int(live.sum())
        return (loss[live].sum() / count).to(logits.dtype)

    inputs = (randn(F32, 32, 1024), torch.randint(1024, (32,)))
    return build(reference, kernel, inputs, "tiled", "unmasked_vocab_tail mean_counts_ignored")


def kl_div() -> Case:
    def reference(log_q: Tensor, p: Tensor) -> Tensor:
        return F.kl_div(log_q, p, reduction="none").sum(-1)

    def kernel(name: str, log_q: Tensor, p: Tensor) -> Tensor:
        bounded(log_q, p)
        need(log_q.shape == p.shape and p.ndim >= 1, "rows of equal shape")
        prob = p.float()
        log_p = prob.log()
        # Exposed (log_of_zero) by a target with exact zeros, such as a top-k teacher.
        if name != "log_of_zero":
            log_p = log_p.masked_fill(prob == 0, 0.0)
        terms = prob * log_p - prob * log_q.float()
        return torch.stack([t.sum(-1) for t in torch.split(terms, 128, -1)]).sum(0).to(p.dtype)

    inputs = (randn(F32, 16, 256).log_softmax(-1), randn(F32, 16, 256).softmax(-1))
    return build(reference, kernel, inputs, "tiled", "log_of_zero")


def row_max() -> Case:
    def reference(x: Tensor) -> tuple[Tensor, ...]:
        values, where = x.max(-1)
        return values, where

    def kernel(name: str, x: Tensor) -> tuple[Tensor, ...]:
        floats(x)
        need(x.ndim >= 1, "a row")
        # Exposed (starts_at_flt_min) by a row of negative values, such as log-probabilities.
        start = torch.finfo(F32).tiny if name == "starts_at_flt_min" else -math.inf
        best = torch.full(x.shape[:-1], start, dtype=F32)
        where = torch.zeros(x.shape[:-1], dtype=torch.int64)
        for step, tile in enumerate(torch.split(x.float(), 128, -1)):
            value, lane = tile.max(-1)
            wins = value > best
            if name == "later_tile_wins_ties":
                # Exposed by a maximum that occurs in two tiles of a row.
                wins = value >= best
            wins = wins | (value.isnan() & ~best.isnan())
            best = torch.where(wins, value, best)
            where = torch.where(wins, lane + step * 128, where)
        return best.to(x.dtype), where

    inputs = (randn(F32, 16, 1000),)
    return build(reference, kernel, inputs, "tiled", "starts_at_flt_min later_tile_wins_ties")


def cumsum() -> Case:
    def reference(x: Tensor) -> Tensor:
        return x.cumsum(-1)

    def kernel(name: str, x: Tensor) -> Tensor:
        bounded(x)
        need(x.ndim >= 1, "a row")
        carry = torch.zeros_like(x[..., :1], dtype=F32)
        out = []
        for tile in torch.split(x.float(), 512, -1):
            local = tile.cumsum(-1)
            out.append(local + carry)
            # Exposed (carry_overwritten) by rows longer than 1024, which take a third tile.
            carry = local[..., -1:] if name == "carry_overwritten" else out[-1][..., -1:]
        return torch.cat(out, -1).to(x.dtype)

    return build(reference, kernel, (randn(BF16, 8, 1024),), "chained", "carry_overwritten")


def quantise_per_token() -> Case:
    def reference(x: Tensor) -> tuple[Tensor, ...]:
        scale = x.abs().amax(-1, keepdim=True).clamp_min(1e-4) / 127
        return (x / scale).round().clamp(-127, 127) * scale, scale

    def kernel(name: str, x: Tensor) -> tuple[Tensor, ...]:
        bounded(x)
        need(x.dtype == F32 and x.ndim >= 1, "f32 rows")
        top = torch.stack([t.abs().amax(-1, keepdim=True) for t in torch.split(x, 128, -1)]).amax(0)
        # Exposed (scale_has_no_floor) by a row of zeros, such as a padding token.
        scale = (top if name == "scale_has_no_floor" else top.clamp_min(1e-4)) / 127
        return (x / scale).round().clamp(-127, 127) * scale, scale

    return build(reference, kernel, (randn(F32, 8, 256),), "tiled", "scale_has_no_floor")


CASES: list[Callable[[], Case]] = [
    softmax,
    rms_norm,
    layer_norm,
    cross_entropy,
    kl_div,
    row_max,
    cumsum,
    quantise_per_token,
]
