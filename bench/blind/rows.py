"""Norms and losses."""

import torch
from torch import Tensor
from torch.nn import functional as fn

from .base import BF16, F16, F32, Case, build, randn, running_sum


def add_rms_norm_bf16() -> Case:
    """A residual sum fused with RMSNorm, on rows of many sizes."""

    def ref(x: Tensor, r: Tensor, w: Tensor) -> Tensor:
        h = (x + r).float()
        return w * (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-5)).to(x.dtype)

    def kernel(mode: str, x: Tensor, r: Tensor, w: Tensor) -> Tensor:
        h = (x + r).float() if mode == "rounded_sum" else x.float() + r
        parts = h.square().view(24, -1, 4).sum(-1).T
        total = running_sum(parts, BF16 if mode == "bf16_accumulator" else F32)[:, None]
        eps = 1e-6 if mode == "wrong_epsilon" else 1e-5
        return (h * (total / 2048 + eps).rsqrt() * w).to(BF16)

    x, r = (torch.randn(2, 24, 2048) * torch.logspace(-2.3, 1, 24)[:, None]).to(BF16)
    inputs = (x, r, 1 + randn(BF16, 2048, std=0.2))
    return build(ref, kernel, inputs, "f32_sum rounded_sum", "bf16_accumulator wrong_epsilon")


def layer_norm_f32() -> Case:
    """LayerNorm on rows whose length is not a power of two."""

    def ref(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return fn.layer_norm(x, (1000,), w, b)

    def kernel(mode: str, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        mean = x.sum(-1, keepdim=True) * 0.001
        var = (x - mean).square().sum(-1, keepdim=True) / (999 if mode == "unbiased" else 1000)
        if mode == "one_pass":
            var = x.square().mean(-1, keepdim=True) - mean * mean
        inv = 1 / (var.sqrt() + 1e-5) if mode == "epsilon_outside" else (var + 1e-5).rsqrt()
        return (x - mean) * inv * w + b

    inputs = (randn(F32, 32, 1000, std=0.2) + 0.2, randn(F32, 1000), randn(F32, 1000))
    return build(ref, kernel, inputs, "two_pass one_pass", "unbiased epsilon_outside")


def layer_norm_backward_f16() -> Case:
    """LayerNorm's gradients for its input and its weight."""

    def ref(*args: Tensor) -> tuple[Tensor, ...]:
        with torch.enable_grad():
            x, w, g = (t.detach().float().requires_grad_() for t in args)
            grads = torch.autograd.grad(fn.layer_norm(x, (96,), w), (x, w), g)
        return tuple(t.to(args[0].dtype) for t in grads)

    def kernel(mode: str, *args: Tensor) -> tuple[Tensor, ...]:
        x, w, g = (t.float() for t in args)
        inv = (x.var(-1, correction=0, keepdim=True) + 1e-5).rsqrt()
        y = (x - x.mean(-1, keepdim=True)) * inv
        y = y.half().float() if mode == "saved_output" else y
        mean = (g if mode == "mean_without_weight" else g * w).mean(-1, keepdim=True)
        dx = (g * w - y * (y * g * w).mean(-1, keepdim=True) - mean) * inv
        return dx.half(), running_sum(g * y, F16 if mode == "f16_atomics" else F32).half()

    inputs = (randn(F16, 500, 96), 1 + randn(F16, 96, std=0.1), randn(F16, 500, 96, std=0.1))
    return build(ref, kernel, inputs, "recomputed saved_output", "mean_without_weight f16_atomics")


def group_norm_silu_f16() -> Case:
    """GroupNorm and SiLU, with statistics merged from tiles."""

    def ref(x: Tensor) -> Tensor:
        return fn.silu(fn.group_norm(x, 4))

    def kernel(mode: str, x: Tensor) -> Tensor:
        h = x.float().view(2, 4, 8, -1)
        means = h.mean(-1, keepdim=True)
        mean, var = means.mean(2, keepdim=True), (h - means).square().mean((2, 3), keepdim=True)
        if mode != "merge_without_means":
            var = var + (means - mean).square().mean(2, keepdim=True)
        inv = ((var[:1] if mode == "first_sample_variance" else var) + 1e-5).rsqrt()
        y = h * inv - mean * inv if mode == "scale_and_shift" else (h - mean) * inv
        return (y / (1 + (-y).exp())).half().view_as(x)

    inputs = (randn(F16, 2, 32, 16, 16) + randn(F16, 32, 1, 1, std=0.2) + 1,)
    bad = "merge_without_means first_sample_variance"
    return build(ref, kernel, inputs, "welford scale_and_shift", bad)


def cross_entropy_bf16() -> Case:
    """Cross-entropy with label smoothing: bf16 logits, and an f32 loss for each token."""

    def ref(x: Tensor, y: Tensor) -> Tensor:
        return fn.cross_entropy(x.float(), y, reduction="none", label_smoothing=0.1)

    def kernel(mode: str, x: Tensor, y: Tensor) -> Tensor:
        h = fn.pad(x.float(), (0, 96), value=0.0 if mode == "zero_padding" else -torch.inf)
        size = 4096 if mode == "one_block" else 512
        lse = h.view(48, -1, size).logsumexp(-1).logsumexp(-1)
        picked = h.gather(1, y.clamp_min(0)[:, None])[:, 0]
        loss = lse - 0.9 * picked - 0.1 * x.float().mean(-1)
        return loss if mode == "ignored_rows_kept" else loss * (y >= 0)

    y = torch.randint(4000, (48,))
    y[::13] = -100
    inputs = (randn(BF16, 48, 4000, std=2), y)
    return build(ref, kernel, inputs, "one_block split", "zero_padding ignored_rows_kept")


def distillation_f32() -> Case:
    """The KL divergence between a teacher and a student that is close to it."""

    def ref(s: Tensor, t: Tensor) -> Tensor:
        return fn.kl_div(s.log_softmax(-1), t.softmax(-1), reduction="none").sum(-1)

    def kernel(mode: str, s: Tensor, t: Tensor) -> Tensor:
        s, t = (t, s) if mode == "reversed" else (s, t)
        p = t.softmax(-1)
        if mode == "by_logsumexp":
            return (p * (t - s)).sum(-1) - t.logsumexp(-1) + s.logsumexp(-1)
        logp = p.clamp_min(1e-5).log() if mode == "clamp_too_high" else t.log_softmax(-1)
        return (p * (logp - s.log_softmax(-1))).sum(-1)

    t = randn(F32, 32, 2000, std=2)
    inputs = (t + randn(F32, 32, 2000, std=0.5), t)
    return build(ref, kernel, inputs, "log_target by_logsumexp", "reversed clamp_too_high")


CASES = [
    add_rms_norm_bf16,
    layer_norm_f32,
    layer_norm_backward_f16,
    group_norm_silu_f16,
    cross_entropy_bf16,
    distillation_f32,
]
