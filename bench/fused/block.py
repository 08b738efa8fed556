"""A pre-norm transformer block with causal attention and no biases in its linear layers."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from .arithmetic import accumulator, gelu, load, matmul, store, without_tail
from .attention import flash, split_kv, two_pass
from .base import Case, Draw, Kernel, with_bugs
from .norms import layernorm


def split_heads(x: Tensor, heads: int) -> Tensor:
    result: Tensor = x.unflatten(-1, (heads, -1)).transpose(1, 2)
    return result


def merge_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def reference(x: Tensor, *weights: Tensor, heads: int, eps: float) -> Tensor:
    w1, b1, wq, wk, wv, wo, w2, b2, up, down = weights
    h = F.layer_norm(x, x.shape[-1:], w1, b1, eps)
    q, k, v = (split_heads(F.linear(h, w), heads) for w in (wq, wk, wv))
    x = x + F.linear(merge_heads(F.scaled_dot_product_attention(q, k, v, is_causal=True)), wo)
    h = F.layer_norm(x, x.shape[-1:], w2, b2, eps)
    return x + F.linear(F.gelu(F.linear(h, up)), down)


def fused(
    x: Tensor,
    *weights: Tensor,
    heads: int,
    eps: float,
    attend: Kernel = flash,
    order: str = "tiled",
    residual: torch.dtype | None = None,
    between: torch.dtype | None = None,
    bug: str = "",
) -> Tensor:
    """Fused epilogues. The residual stream and the tensors between kernels default to x's type."""
    w1, b1, wq, wk, wv, wo, w2, b2, up, down = weights
    dtype = x.dtype
    residual, between = residual or dtype, between or dtype

    def linear(a: Tensor, w: Tensor) -> Tensor:
        return matmul(load(a.to(between), bug), load(w, bug).T, order, accumulator(dtype, bug))

    def norm(a: Tensor, w: Tensor, b: Tensor) -> Tensor:
        inherited = bug in ("divides by n - 1", "eps ten times too large")
        return layernorm(a.float(), w, b, eps=eps, bug=bug if inherited else "")

    h = norm(x, w1, b1)
    q, k, v = (split_heads(linear(h, w).to(between), heads) for w in (wq, wk, wv))
    if bug in ("mask off by one", "scale 2% low"):
        attend = partial(flash, bug=bug)
    x = (x.float() + linear(merge_heads(attend(q, k, v, causal=True)), wo)).to(residual)
    hidden = gelu(linear(norm(x, w2, b2), up), "tanh" if bug == "tanh gelu" else "none")
    if bug == "last hidden tile dropped":
        hidden[..., without_tail(hidden.shape[-1], 32) :] = 0
    return store(x.float() + linear(hidden, down), dtype, bug)


def build(draw: Draw) -> Case:
    batch, length, width, heads = draw.shape(
        (1, 40, 48, 2), [(1, 128, 128, 4), (2, 70, 96, 3), (1, 48, 256, 4)]
    )
    hidden, eps = (2 if draw.small else 4) * width, 1e-5
    weight = partial(draw.weight, signed=True)
    inputs = (
        draw.values(batch, length, width),
        draw.gain(width),
        draw.bias(width),
        *(weight(width, width) for _ in range(4)),
        draw.gain(width),
        draw.bias(width),
        weight(hidden, width),
        weight(width, hidden),
    )
    eager, kernel = partial(reference, heads=heads, eps=eps), partial(fused, heads=heads, eps=eps)
    f32 = torch.float32
    bugs = [
        "mask off by one",
        "scale 2% low",
        "divides by n - 1",
        "eps ten times too large",
        "tanh gelu",
        "last hidden tile dropped",
        *(["16-bit accumulator", "truncating cast"] if draw.narrow else ["tf32 inputs"]),
    ]
    return Case(
        "block",
        draw.label(batch, length, width),
        eager,
        inputs,
        {"heads": heads, "eps": eps},
        {
            "eager": eager,
            "fused epilogues": kernel,
            "f32 residual": partial(kernel, attend=split_kv, order="split-K", residual=f32),
            "all f32": partial(kernel, attend=two_pass, residual=f32, between=f32),
        },
        with_bugs(kernel, bugs),
    )
