"""Matrix products with fused activations: a SwiGLU MLP, and a linear layer with GELU."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from .arithmetic import LOG2E, accumulator, gelu, load, matmul, rounded, store, without_tail
from .base import Case, Draw, with_bugs


def swiglu_reference(x: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)


def swiglu(
    x: Tensor,
    gate: Tensor,
    up: Tensor,
    down: Tensor,
    *,
    order: str = "tiled",
    stores: str = "hidden",
    bug: str = "",
) -> Tensor:
    """`stores` is what gets rounded: "nothing", "hidden", or that and the "projections"."""
    dtype, acc = x.dtype, accumulator(x.dtype, bug)
    g, u = (matmul(load(x, bug), load(w, bug).T, order, acc) for w in (gate, up))
    if stores == "projections":
        g, u = rounded(g, dtype), rounded(u, dtype)
    if bug == "gate and up swapped":
        g, u = u, g
    if bug == "gelu for silu":
        hidden = gelu(g, "tanh") * u
    elif order == "tiled":
        hidden = g * (1 + torch.exp2(g * -LOG2E)).reciprocal() * u
    else:
        hidden = g / (1 + torch.exp(-g)) * u
    if stores != "nothing":
        hidden = rounded(hidden, dtype)
    if bug == "last hidden tile dropped":
        hidden[:, without_tail(hidden.shape[1], 32) :] = 0
    if bug == "last hidden unit dropped":
        hidden[:, -1] = 0
    if bug == "stale hidden tile":
        hidden[-1, 32:64] = hidden[-1, :32]
    out = matmul(load(hidden, bug), load(down, bug).T, order, acc)
    return store(out * 1.005 if bug == "scale 0.5% high" else out, dtype, bug)


def build_swiglu(draw: Draw) -> Case:
    rows, width, hidden = draw.shape(
        (32, 64, 104), [(64, 256, 688), (4, 512, 1376), (100, 200, 520), (16, 128, 4096)]
    )
    inputs = (
        draw.values(rows, width),
        draw.weight(hidden, width),
        draw.weight(hidden, width),
        draw.weight(width, hidden),
    )
    bugs = [
        "gate and up swapped",
        "gelu for silu",
        "last hidden tile dropped",
        "last hidden unit dropped",
        "stale hidden tile",
        "scale 0.5% high",
        *(["16-bit accumulator", "truncating cast"] if draw.narrow else ["tf32 inputs"]),
    ]
    return Case(
        "swiglu",
        draw.label(rows, width, hidden),
        swiglu_reference,
        inputs,
        {},
        {
            "eager": swiglu_reference,
            "tiled": swiglu,
            "split-K": partial(swiglu, order="split-K", stores="projections"),
            "serial, all f32": partial(swiglu, order="serial", stores="nothing"),
        },
        with_bugs(swiglu, bugs),
    )


def linear_gelu(
    x: Tensor,
    w: Tensor,
    b: Tensor,
    *,
    approximate: str,
    order: str = "tiled",
    fused: bool = True,
    bug: str = "",
) -> Tensor:
    dtype, depth = x.dtype, x.shape[1]
    if bug == "last K tile dropped":
        depth = without_tail(depth, 32)
    bias = b.float().clone()
    if bug == "no bias in the last columns":
        bias[-8:] = 0
    if bug == "bias added by two splits":
        bias *= 2
    left, right = load(x, bug)[:, :depth], load(w, bug)[:, :depth].T
    z = matmul(left, right, order, accumulator(dtype, bug)) + bias
    if not fused:
        z = rounded(z, dtype)
    if bug == "the other gelu":
        approximate = "tanh" if approximate == "none" else "none"
    out = z * torch.sigmoid(1.702 * z) if bug == "sigmoid gelu" else gelu(z, approximate)
    return store(out * 0.999 if bug == "scale 0.1% low" else out, dtype, bug)


def build_linear_gelu(draw: Draw) -> Case:
    rows, depth, columns = draw.shape(
        (32, 72, 64), [(128, 256, 384), (16, 4096, 128), (50, 1000, 200), (256, 80, 320)]
    )
    approximate = {"erf": "none", "tanh": "tanh"}[draw.variant]

    def reference(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return F.gelu(F.linear(x, w, b), approximate=approximate)

    kernel = partial(linear_gelu, approximate=approximate)
    bugs = [
        "last K tile dropped",
        "no bias in the last columns",
        "bias added by two splits",
        "the other gelu",
        "sigmoid gelu",
        "scale 0.1% low",
        *(["16-bit accumulator", "truncating cast"] if draw.narrow else ["tf32 inputs"]),
    ]
    return Case(
        "linear_gelu",
        draw.label(rows, depth, columns),
        reference,
        (draw.values(rows, depth), draw.weight(columns, depth), draw.bias(columns)),
        {"approximate": approximate},
        {
            "eager": reference,
            "tiled": kernel,
            "split-K, unfused": partial(kernel, order="split-K", fused=False),
            "serial": partial(kernel, order="serial"),
        },
        with_bugs(kernel, bugs),
    )
