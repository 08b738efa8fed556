"""Activations, rotary embeddings, quantisers and optimiser steps."""

import torch
from torch import Tensor
from torch.nn import functional as fn

from .base import BF16, F16, F32, FP8, LOG2E, Case, build, randn


def gelu_f32() -> Case:
    """The tanh form of GELU, written through exp."""

    def ref(x: Tensor) -> Tensor:
        return fn.gelu(x, approximate="tanh")

    def kernel(mode: str, x: Tensor) -> Tensor:
        u = 0.7978845608 * x * (1 + (0.0447 if mode == "short_constant" else 0.044715) * x * x)
        if mode == "by_sigmoid":
            return x / (1 + (-2 * LOG2E * u).exp2())
        e = (2 * u).exp()
        return 0.5 * x * (1 + ((e - 1) / (e + 1) if mode == "overflows" else 1 - 2 / (e + 1)))

    inputs = (randn(F32, 64, 512, std=3.5),)
    return build(ref, kernel, inputs, "by_sigmoid by_exp", "short_constant overflows")


def swiglu_backward_bf16() -> Case:
    """SwiGLU's two gradients, against autograd in bf16."""

    def ref(a: Tensor, b: Tensor, g: Tensor) -> tuple[Tensor, ...]:
        with torch.enable_grad():
            a, b = a.detach().requires_grad_(), b.detach().requires_grad_()
            return torch.autograd.grad(fn.silu(a) * b, (a, b), g)

    def kernel(mode: str, *args: Tensor) -> tuple[Tensor, ...]:
        a, b, g = (t.float() for t in args)
        x = a.clamp(-4, 4) if mode == "sigmoid_clamped" else a
        s = 0.5 + 0.5 * (x / 2).tanh() if mode == "by_tanh" else 1 / (1 + (-x).exp())
        slope = s if mode == "term_missing" else s + a * s * (1 - s)
        return (g * b * slope).to(BF16), (g * a * s).to(BF16)

    inputs = (randn(BF16, 32, 512, std=2), *randn(BF16, 2, 32, 512))
    return build(ref, kernel, inputs, "by_exp by_tanh", "sigmoid_clamped term_missing")


def rope_f16() -> Case:
    """Rotary embedding at positions up to 4096."""

    def ref(x: Tensor, pos: Tensor) -> Tensor:
        angle = pos.float()[:, None] / 10000 ** (torch.arange(32).float() / 32)
        a, b = x.float().chunk(2, -1)
        c, s = angle.cos(), angle.sin()
        return torch.cat([a * c - b * s, b * c + a * s], -1).to(x.dtype)

    def kernel(mode: str, x: Tensor, pos: Tensor) -> Tensor:
        freq = 1 / 10000 ** (torch.arange(32) / 32)
        freq = freq.half().float() if mode == "f16_frequencies" else freq
        angle = (pos.half() if mode == "f16_positions" else pos).float()[:, None] * freq
        kind = F16 if mode == "f16_table" else F32
        a, b = x.to(kind).chunk(2, -1)
        c, s = angle.cos().to(kind), angle.sin().to(kind)
        return torch.cat([a * c - b * s, b * c + a * s], -1).half()

    inputs = (randn(F16, 4, 96, 64), torch.randint(4096, (96,)))
    return build(ref, kernel, inputs, "f32_angles f16_table", "f16_frequencies f16_positions")


def adamw_f32() -> Case:
    """The tenth step of AdamW, which returns the weights and both moments."""

    def ref(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> tuple[Tensor, ...]:
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        step = m / (1 - 0.9**10) / ((v / (1 - 0.999**10)).sqrt() + 1e-8)
        return p * (1 - 1e-3 * 0.1) - 1e-3 * step, m, v

    def kernel(mode: str, p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> tuple[Tensor, ...]:
        if mode == "lerp":
            m, v = m.lerp(g, 0.1), v.lerp(g * g, 0.001)
        else:
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * (g * g)
        t = 9 if mode == "stale_step_count" else 10
        root = (1 - 0.999**t) ** 0.5
        eps = 1e-8 if mode == "epsilon_uncorrected" else 1e-8 * root
        return p - (1e-3 * root / (1 - 0.9**t) * m / (v.sqrt() + eps) + 1e-4 * p), m, v

    g, m = randn(F32, 8192, std=1e-4), randn(F32, 8192, std=2e-5)
    inputs = (randn(F32, 8192, std=0.02), g, m, (0.2 + torch.rand(8192)) * 1e-10)
    return build(ref, kernel, inputs, "folded lerp", "stale_step_count epsilon_uncorrected")


def silu_quantise_fp8() -> Case:
    """SwiGLU fused with a cast to fp8 under a static scale."""

    def ref(a: Tensor, b: Tensor) -> Tensor:
        return (fn.silu(a.float()) * b.float() / 0.015).clamp(-448, 448).to(FP8)

    def kernel(mode: str, a: Tensor, b: Tensor) -> Tensor:
        y = a.float() / (1 + (-a.float()).exp()) * b
        y = (y.half().float() if mode == "rounded_first" else y) * (1 / 0.015)
        if mode == "stale_last_row":
            y[-1] = y[-2]
        top = 240 if mode == "fnuz_limit" else 448
        return y.clamp(-top, top).to(FP8)

    inputs = tuple(randn(F16, 2, 32, 512))
    return build(ref, kernel, inputs, "fused rounded_first", "stale_last_row fnuz_limit")


def mish_f16() -> Case:
    """Mish, from softplus or from a single exp."""

    def ref(x: Tensor) -> Tensor:
        return x * torch.tanh(fn.softplus(x))

    def kernel(mode: str, x: Tensor) -> Tensor:
        h = x.float()
        if mode == "one_exp":
            n = h.exp() * (h.exp() + 2)
            return torch.where(h > 20, h, h * n / (n + 2)).half()
        soft = (1 + (x if mode == "f16_one_plus_exp" else h).exp()).float().log()
        return (h * torch.where(h > (2 if mode == "threshold_two" else 20), h, soft).tanh()).half()

    inputs = (randn(F16, 64, 512, std=3),)
    return build(ref, kernel, inputs, "one_exp by_softplus", "f16_one_plus_exp threshold_two")


CASES = [gelu_f32, swiglu_backward_bf16, rope_f16, adamw_f32, silu_quantise_fp8, mish_f16]
