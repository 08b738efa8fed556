"""scaled_dot_product_attention as one op, whichever kernel PyTorch picks for it."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._rerun.rule import Rule
from . import private
from .recorder import Recorder
from .rules import attention
from .rules.table import expanded

FORWARD = expanded(attention.forward, needs_no_values=True)
BACKWARD = expanded(attention.backward, needs_no_values=True)


def as_one_op(native: Any, rule: Rule, *args: Any) -> Any:
    recorder = next(m for m in private.dispatch_modes() if isinstance(m, Recorder))
    no_autocast = torch.autocast(args[0].device.type, enabled=False)
    with private.unwatched(), no_autocast:
        return recorder.expand(native, rule, args, {})


def _by_pytorch(q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: float) -> Tensor:
    """Its fused kernels want four axes, and its other one holds all the scores."""
    leading = (None,) * max(4 - q.ndim, 0)
    try:
        y = F.scaled_dot_product_attention(
            q[leading], k[leading], v[leading], mask, is_causal=causal, scale=scale
        )
    except RuntimeError as error:  # as for fp8; if the shapes are wrong, the meaning fails too
        raise NotImplementedError from error
    return y[(0,) * len(leading)]


def attention_forward(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    """PyTorch keeps its log-sum-exp to itself, and only the meaning needs it."""
    y = _by_pytorch(q, k, v, *rest[:-1])
    wide = torch.float64 if q.dtype == torch.float64 else torch.float32
    return y, y.new_full((*y.shape[:-1], 1), math.nan, dtype=wide)


def attention_backward(dy: Tensor, q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> tuple[Any, ...]:
    *_, mask, causal, scale, of_mask = rest
    with torch.enable_grad():
        leaves = [x.detach().requires_grad_() for x in (q, k, v, mask)[: 3 + of_mask]]
        q, k, v, mask = (*leaves, mask)[:4]
        gradients = torch.autograd.grad(_by_pytorch(q, k, v, mask, causal, scale), leaves, dy)
    return (*gradients, None)[:4]


def _under_vmap(function: Any, info: Any, in_dims: Any, args: Any) -> tuple[Any, Any]:
    """Attention takes any number of batch axes, so the new one goes in front of them all."""
    rank = args[0].ndim - (in_dims[0] is not None)

    def in_front(x: Any, dim: int | None) -> Any:
        if not isinstance(x, Tensor):
            return x
        x = x.expand(info.batch_size, *x.shape) if dim is None else x.movedim(dim, 0)
        return x[(slice(None), *[None] * (rank + 1 - x.ndim))]

    results = function.apply(*map(in_front, args, in_dims))
    return results, tuple(None if y is None else 0 for y in results)


class _Backward(torch.autograd.Function):
    """A function of its own, so that torch.func's transforms are taken off its operands."""

    @staticmethod
    def forward(*args: Any) -> Any:
        return as_one_op(attention_backward, BACKWARD, *args)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise NotImplementedError("fused attention has no second derivative: write it in plain ops")

    @staticmethod
    def vmap(info: Any, in_dims: Any, *args: Any) -> Any:
        return _under_vmap(_Backward, info, in_dims, args)


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: float) -> Any:
        with private.without_modes():
            is_small = attention.has_small_scores(q, k, mask, scale)
        return as_one_op(attention_forward, FORWARD, q, k, v, mask, causal, scale, is_small)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        q, k, v, mask, *ctx.settings = inputs
        ctx.save_for_backward(q, k, v, *output, mask)
        ctx.mark_non_differentiable(output[1])

    @staticmethod
    def backward(ctx: Any, *dy: Any) -> Any:
        apply: Any = _Backward.apply
        return *apply(dy[0], *ctx.saved_tensors, *ctx.settings, ctx.needs_input_grad[3]), None, None

    @staticmethod
    def vmap(info: Any, in_dims: Any, *args: Any) -> Any:
        return _under_vmap(_Forward, info, in_dims, args)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    attention.refuse_dropout(dropout_p)
    if enable_gqa:
        key, value = (attention.for_each_query_head(x, query) for x in (key, value))
    operands = [query, key, value]
    batch = torch.broadcast_shapes(*(x.shape[:-2] for x in operands))
    operands = [x.expand(*batch, *x.shape[-2:]) for x in operands]
    device = query.device.type
    if torch.is_autocast_enabled(device) and query.dtype != torch.float64:
        operands = [x.to(torch.get_autocast_dtype(device)) for x in operands]
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    apply: Any = _Forward.apply
    y: Tensor = apply(*operands, attn_mask, is_causal, scale)[0]
    return y
