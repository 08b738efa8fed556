"""flash-linear-attention's scans and norms. A sequence is two chunks and a part of a third.

Tensors are [batch, tokens, heads, size]. Each formula is its recurrence, unrolled into one product
over all pairs of tokens.
"""

import math
from contextlib import nullcontext
from importlib import import_module
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .base import Case, Draw, Family, edits

TOKENS, SIZE = 140, 32
OUTPUT, STATE = "fla.ops.common.chunk_o", "fla.ops.common.chunk_h"


def _scale(q: Tensor) -> float:
    return math.pow(q.shape[-1], -0.5)


def _fla(module: str) -> Any:
    if not torch.cuda.is_available():  # it asks these of a device
        utils = vars(import_module("fla.utils"))
        utils["custom_device_ctx"] = lambda _: nullcontext()
        utils["get_multiprocessor_count"] = lambda _: 2
    return import_module(f"fla.{module}")


def _qkv(draw: Draw, tokens: int = TOKENS) -> list[Tensor]:
    return [draw.normal(1, tokens, 1, SIZE) for _ in range(3)]


def _log_gates(draw: Draw, *shape: int) -> Tensor:
    return (F.logsigmoid(draw.wide(*shape)) / 16).requires_grad_()


def _by_head(*tensors: Tensor) -> list[Tensor]:
    return [x.transpose(1, 2) for x in tensors]


def _decays(g: Tensor) -> Tensor:
    """From token j to token i, at [..., i, j]; and 0 for a j after i."""
    total = g.cumsum(-1)
    return (total[..., :, None] - total[..., None, :]).tril().exp().tril()


def _attend(q: Tensor, k: Tensor, v: Tensor, decays: Tensor) -> Tensor:
    return ((q @ k.mT * _scale(q) * decays.to(q.dtype)) @ v).transpose(1, 2)


def _gated(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Tensor:
    q, k, v, g = _by_head(q, k, v, g)
    return _attend(q, k, v, _decays(g))


def _delta(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> Tensor:
    """Each token writes u = beta (v - what the state gives for its key), a triangular system."""
    q, k, v, g, beta = _by_head(q, k, v, g, beta[..., None])
    decays = _decays(g)
    wide = torch.promote_types(v.dtype, torch.float32)  # there is no 16-bit solver
    system = (beta * k @ k.mT * decays).tril(-1).to(wide)
    u = torch.linalg.solve_triangular(system, (beta * v).to(wide), upper=False, unitriangular=True)
    return _attend(q, k, u.to(v.dtype), decays)


def linear_attention(draw: Draw) -> Case:
    chunked = _fla("ops.linear_attn").chunk_linear_attn
    return Case(
        lambda q, k, v: chunked(q, k, v, normalize=False)[0],
        lambda q, k, v: _gated(q, k, v, torch.zeros_like(q[..., 0])),
        tuple(_qkv(draw)),
        edits(
            OUTPUT,
            (
                "a token misses itself",
                "o_t[:, None] >= o_t[None, :]",
                "o_t[:, None] > o_t[None, :]",
            ),
            ("last token masked", "m_t = o_t < T", "m_t = o_t < T - 1"),
        ),
    )


def retention(draw: Draw) -> Case:
    chunked = _fla("ops.retention").chunk_retention

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return _gated(q, k, v, torch.full(q.shape[:-1], 1 - 2**-5, device=q.device).log())

    return Case(
        lambda q, k, v: chunked(q, k, v)[0],
        formula,
        tuple(_qkv(draw)),
        edits(OUTPUT, ("decay one step short", "(tl.arange(0, BT) + 1)", "tl.arange(0, BT)"))
        + edits(
            STATE, ("state one step young", "min(BT, T - i_t * BT)", "min(BT - 1, T - i_t * BT)")
        ),
    )


def simple_gla(draw: Draw) -> Case:
    chunked = _fla("ops.simple_gla").chunk_simple_gla
    return Case(
        lambda q, k, v, g: chunked(q, k, v, g)[0],
        _gated,
        (*_qkv(draw), _log_gates(draw, 1, TOKENS, 1)),
        edits(STATE, ("chunk's last gate missed", "* BT, T) - 1", "* BT, T) - 2"))
        + edits(
            OUTPUT, ("gate's gradient through the state", "b_dg_last *= exp(b_g_last)", "pass")
        ),
    )


def recurrent_gla(draw: Draw) -> Case:
    recurrent = _fla("ops.simple_gla").fused_recurrent_simple_gla
    return Case(
        lambda q, k, v, g: recurrent(q, k, v, g)[0],
        _gated,
        (*_qkv(draw, 12), _log_gates(draw, 1, 12, 1)),
        edits(
            "fla.ops.common.fused_recurrent",
            ("gate to first order", "b_h = b_h * exp(b_g)", "b_h = b_h * (1 + b_g)"),
            ("backward gate in base 2", "b_dh *= exp(b_g)", "b_dh *= tl.exp2(b_g)"),
        ),
    )


def gla(draw: Draw) -> Case:
    def formula(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Tensor:
        q, k, v, g = _by_head(q, k, v, g)
        total = g.cumsum(-2)
        scores = (q * total.exp().to(q.dtype)) @ (k * (-total).exp().to(q.dtype)).mT
        return ((scores * _scale(q)).tril() @ v).transpose(1, 2)

    chunked, tokens = _fla("ops.gla").chunk_gla, 70
    return Case(
        lambda q, k, v, g: chunked(q, k, v, g)[0],
        formula,
        (*_qkv(draw, tokens), _log_gates(draw, 1, tokens, 1, SIZE)),
        edits(STATE, ("chunk's last gate missed", "* BT, T) - 1", "* BT, T) - 2"))
        + edits(
            "fla.ops.gla.chunk", ("gate's gradient through the state", " + b_dgk[None, :]", "")
        ),
    )


def _delta_inputs(draw: Draw) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    q, k = (draw.trained(F.normalize(draw.wide(1, TOKENS, 1, SIZE), dim=-1)) for _ in range(2))
    return q, k, draw.normal(1, TOKENS, 1, SIZE), draw.trained(draw.wide(1, TOKENS, 1).sigmoid())


def delta_rule(draw: Draw) -> Case:
    chunked = _fla("ops.delta_rule").chunk_delta_rule
    return Case(
        lambda q, k, v, beta: chunked(q, k, v, beta)[0],
        lambda q, k, v, beta: _delta(q, k, v, torch.zeros_like(beta), beta),
        _delta_inputs(draw),
        edits(
            "fla.ops.delta_rule.wy_fast",
            ("keys without beta", "b_kb = (b_k * b_beta[:, None])", "b_kb = (b_k * 0.5)"),
            ("a term of beta's gradient", "b_dbeta += tl.sum(b_dk_beta * b_k, 1)", "pass"),
        ),
    )


def gated_delta_rule(draw: Draw) -> Case:
    chunked = _fla("ops.gated_delta_rule").chunk_gated_delta_rule
    q, k, v, beta = _delta_inputs(draw)
    return Case(
        lambda q, k, v, g, beta: chunked(q, k, v, g, beta)[0],
        _delta,
        (q, k, v, _log_gates(draw, 1, TOKENS, 1), beta),
        edits(
            "fla.ops.gated_delta_rule.wy_fast",
            ("keys not decayed", "b_kb *= b_g[:, None]", "pass"),
            ("a term of the gate's gradient", "b_dg += tl.sum(b_dkbg * b_kbg, 1)", "pass"),
        ),
    )


def flash_attention(draw: Draw) -> Case:
    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k, v = _by_head(q, k, v)
        future = torch.full((TOKENS, TOKENS), -torch.inf, device=q.device).triu(1).to(q.dtype)
        return ((q @ k.mT * _scale(q) + future).softmax(-1) @ v).transpose(1, 2)

    return Case(
        _fla("ops.attn").parallel_attn,
        formula,
        tuple(_qkv(draw)),
        edits(
            "fla.ops.attn.parallel",
            ("log2(e) cut short", "1.4426950216", "1.43"),
            ("last query masked in backward", "m_q = o_q < T", "m_q = o_q < T - 1"),
        ),
    )


def l2_norm(draw: Draw) -> Case:
    return Case(
        _fla("modules.l2norm").l2norm,
        lambda x: x * torch.rsqrt(x.square().sum(-1, keepdim=True) + 1e-6),
        (draw.normal(20, 100, scale=0.02),),
        edits(
            "fla.modules.l2norm",
            ("eps too large", "b_x * b_x, 1) + eps", "b_x * b_x, 1) + 1e-3"),
            ("no projection in backward", "tl.sum(b_dy * b_y, 1)", "tl.sum(b_y * 0, 1)"),
        ),
    )


def gated_rms_norm(draw: Draw) -> Case:
    gated = _fla("modules.fused_norm_gate").rms_norm_gated
    return Case(
        lambda x, g, w: gated(x, g, w, None, eps=1e-6),
        lambda x, g, w: F.rms_norm(x, (100,), w, 1e-6) * F.silu(g),
        (draw.normal(20, 100), draw.normal(20, 100), draw.normal(100, mean=1)),
        edits(
            "fla.modules.fused_norm_gate",
            ("mean over n - 1", "b_xbar, axis=1) / D", "b_xbar, axis=1) / (D - 1)"),
            ("last row out of a sum", "tl.arange(0, BT)) < T", "tl.arange(0, BT)) < T - 1"),
        ),
    )


def log_sigmoid(draw: Draw) -> Case:
    return Case(
        _fla("modules.activations").logsigmoid,
        F.logsigmoid,
        (draw.normal(20, 100, scale=3),),
        edits(
            "fla.modules.activations",
            ("tail cut early", "1. + exp(-tl.abs(b_x))", "1. + exp(-tl.abs(b_x)) * (b_x < 5)"),
            ("last element masked", "m_i = o_i < T", "m_i = o_i < T - 1"),
        ),
    )


FAMILIES: list[Family] = [
    linear_attention,
    retention,
    simple_gla,
    recurrent_gla,
    gla,
    delta_rule,
    gated_delta_rule,
    flash_attention,
    l2_norm,
    gated_rms_norm,
    log_sigmoid,
]
