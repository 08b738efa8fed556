"""Scans, linear attention and state-space models."""

import torch
from torch import Tensor
from torch.nn import functional as fn

from .base import BF16, F16, F32, Case, build, dot, randn


def gated_recurrence(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Tensor:
    """Run gated linear attention one token at a time, in f32."""
    state, out = torch.zeros(k.shape[1], v.shape[1]), []
    for t in range(len(q)):
        state = state * g[t].float().exp()[:, None] + k[t].float()[:, None] * v[t].float()
        out.append(q[t].float() @ state)
    return torch.stack(out).to(q.dtype)


def ssd_bf16() -> Case:
    """Mamba-2's chunked scan, with one decay for each token."""

    def kernel(mode: str, *args: Tensor) -> Tensor:
        state, out = torch.zeros(32, 48), []
        size = 32 if mode == "chunk32" else 64
        for q, k, v, g in zip(*(t.split(size) for t in args), strict=True):
            c = g.cumsum(0)
            c = c.to(BF16).float() if mode == "bf16_cumsum" else c
            scores = (dot(q, k.T) * (c - c.T).exp()).tril()
            carry = (c - g if mode == "exclusive_carry" else c).exp()
            out.append(dot(scores, v, BF16) + dot(q, state, BF16) * carry)
            state = state * c[-1].exp() + dot((k * (c[-1] - c).exp()).T, v, BF16)
        return torch.cat(out).to(BF16)

    inputs = (*randn(BF16, 2, 200, 32), randn(BF16, 200, 48), -torch.rand(200, 1))
    bad = "bf16_cumsum exclusive_carry"
    return build(gated_recurrence, kernel, inputs, "chunk32 chunk64", bad)


def gla_f16() -> Case:
    """Chunked gated linear attention, with one decay for each channel."""

    def kernel(mode: str, *args: Tensor) -> Tensor:
        state, out = torch.zeros(32, 32), []
        size = 16 if mode == "chunk16" else 64
        for q, k, v, g in zip(*(t.split(size) for t in args), strict=True):
            c = g.cumsum(0)
            scores = dot(q * c.exp(), (k * (-c).exp()).T, F16).tril()
            out.append(dot(scores, v, F16) + dot(q * c.exp(), state, F16))
            update = dot((k * (c[-1] - c).exp()).T, v, F16)
            keep = c[-2 if mode == "decay_one_short" else -1].exp()[:, None]
            state = update if mode == "state_overwritten" else state * keep + update
        return torch.cat(out).half()

    inputs = (*randn(F16, 3, 200, 32), fn.logsigmoid(torch.randn(200, 32) + 1) / 16)
    bad = "decay_one_short state_overwritten"
    return build(gated_recurrence, kernel, inputs, "chunk16 chunk64", bad)


def delta_rule_bf16() -> Case:
    """DeltaNet in its chunked form, which inverts a triangular matrix."""

    def ref(*args: Tensor) -> Tensor:
        state, out = torch.zeros(32, 32), []
        for q, k, v, b in zip(*(t.float() for t in args), strict=True):
            state = state + torch.outer(k, b * (v - k @ state))
            out.append(q @ state)
        return torch.stack(out).to(args[0].dtype)

    def kernel(mode: str, *args: Tensor) -> Tensor:
        state, out = torch.zeros(32, 32), []
        size = 16 if mode == "chunk16" else 32
        for q, k, v, b in zip(*(t.float().split(size) for t in args), strict=True):
            a, eye = dot(k * b, k.T, BF16).tril(-1), torch.eye(len(k))
            inv = eye - a + a @ a if mode == "series_cut_short" else torch.linalg.inv(eye + a)
            u = dot(inv, v * b, BF16) - dot(dot(inv, k * b, BF16), state, BF16)
            scores = (q @ k.T).tril(-1 if mode == "no_diagonal" else 0)
            out.append(dot(q, state, BF16) + dot(scores, u, BF16))
            state = state + dot(k.T, u, BF16)
        return torch.cat(out).to(BF16)

    q, k = fn.normalize(torch.randn(2, 128, 32), dim=-1).to(BF16)
    inputs = (q, k, randn(BF16, 128, 32), randn(BF16, 128, 1).sigmoid())
    return build(ref, kernel, inputs, "chunk16 chunk32", "series_cut_short no_diagonal")


def rg_lru_f32() -> Case:
    """Griffin's linear recurrence as a parallel scan, from an initial state."""

    def ref(x: Tensor, g: Tensor, h: Tensor) -> Tensor:
        out = []
        for xt, a in zip(x, g.exp(), strict=True):
            h = a * h + torch.sqrt(1 - a * a) * xt
            out.append(h)
        return torch.stack(out)

    def kernel(mode: str, x: Tensor, g: Tensor, h: Tensor) -> Tensor:
        a = g.exp().half().float() if mode == "f16_gates" else g.exp()
        b = x * (-torch.expm1(2 * g) if mode == "expm1" else 1 - (2 * g).exp()).sqrt()
        b[0] += a[0] * h
        for level in range(7 if mode == "one_level_short" else 8):
            n = 1 << level
            b = torch.cat([b[:n], b[n:] + a[n:] * b[:-n]])
            a = torch.cat([a[:n], a[n:] * a[:-n]])
        return b

    inputs = (randn(F32, 200, 64), -0.005 - 0.1 * torch.rand(200, 64), randn(F32, 64))
    return build(ref, kernel, inputs, "doubling expm1", "f16_gates one_level_short")


def cumsum_f16() -> Case:
    """A prefix sum of long rows, in blocks with a carry."""

    def ref(x: Tensor) -> Tensor:
        return x.float().cumsum(-1).to(x.dtype)

    def kernel(mode: str, x: Tensor) -> Tensor:
        carry, out = torch.zeros(8, 1), []
        for block in x.float().split(256 if mode == "block256" else 16, -1):
            upper = torch.ones(block.shape[1], block.shape[1]).triu()
            out.append(block @ upper + carry)
            carry = out[-1][:, -1:].to(F16 if mode == "f16_carry" else F32)
        y = torch.cat(out, -1)
        return (y - x if mode == "exclusive" else y).half()

    return build(ref, kernel, (randn(F16, 8, 4000),), "block16 block256", "f16_carry exclusive")


def selective_scan_f16() -> Case:
    """Mamba's selective scan, which returns its output and its last state."""

    def ref(*args: Tensor) -> tuple[Tensor, ...]:
        x, dt, a, b, c = (t.float() for t in args)
        h, out, dt = torch.zeros_like(a), [], fn.softplus(dt - 3)
        for t in range(len(x)):
            h = (dt[t, :, None] * a).exp() * h + torch.outer(dt[t] * x[t], b[t])
            out.append(h @ c[t])
        return (torch.stack(out) + x).to(args[0].dtype), h

    def kernel(mode: str, *args: Tensor) -> tuple[Tensor, ...]:
        x, dt, a, b, c = (t.float() for t in args)
        dt = (1 + (dt - 3).exp()).log() if mode == "log_one_plus" else (dt - 3).exp().log1p()
        decay, drive = (dt[..., None] * a).exp(), (dt * x)[..., None] * b[:, None]
        states = [torch.zeros_like(a)]
        for d, u in zip(decay, drive, strict=True):
            states.append((d * states[-1] + u).to(BF16 if mode == "bf16_state" else F32).float())
        y = (torch.stack(states[1:]) * c[:, None]).sum(-1) + x
        pad = (0.0486 * a).exp() if mode == "padding_decays_state" else 1.0
        return y.half(), states[-1] * pad

    inputs = (*randn(F16, 2, 127, 48), -0.05 - torch.rand(48, 16), *randn(F16, 2, 127, 16))
    return build(ref, kernel, inputs, "log1p log_one_plus", "bf16_state padding_decays_state")


CASES = [ssd_bf16, gla_f16, delta_rule_bf16, rg_lru_f32, cumsum_f16, selective_scan_f16]
