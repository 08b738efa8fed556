"""Attention as fused kernels compute it.

Scores stay in f32. Their exponentials are rounded to the inputs' type, as weighted_mean() in
src/lib/graph/fusions.c explains. So are the probabilities and the scores' gradients on the way
back.
"""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from ..precision import widened

# The type that the operands of products really have, while a fused kernel is being recorded.
factors: ContextVar[torch.dtype | None] = ContextVar("factors", default=None)
# Whether the errors of the ops being recorded are lost in the 16-bit rounding that follows them.
is_negligible: ContextVar[bool] = ContextVar("is_negligible", default=False)

NEGLIGIBLE = 1 / 32  # of that rounding


@contextmanager
def _setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def products_of(dtype: torch.dtype) -> AbstractContextManager[None]:
    return _setting(factors, dtype)


def _has_small_scores(q: Tensor, k: Tensor, mask: Tensor | None, scale: float) -> bool:
    """Unless scores are large, their own errors vanish beside the weights' rounding. Reruns can
    then leave out most of their work."""
    if q.itemsize != 2 or not min(q.numel(), k.numel()):
        return False
    largest = abs(scale) * math.prod(float(widened(x).norm(dim=-1).max()) for x in (q, k))
    if mask is not None and mask.is_floating_point():
        largest += float(mask.nan_to_num(0, 0, 0).abs().max())
    error = largest * math.sqrt(q.shape[-1]) * torch.finfo(torch.float32).eps
    return error < NEGLIGIBLE * torch.finfo(q.dtype).eps


def _normaliser(total: Tensor) -> Tensor:
    """1 / total but for a power of two. It cancels, so reruns take it as a constant."""
    with _disable_current_modes():
        return 0.5 / torch.frexp(total).mantissa


def _scores(q: Tensor, k: Tensor, mask: Tensor | None, causal: bool, scale: float) -> Tensor:
    scores = widened(q) @ widened(k).mT * scale
    if causal:
        later = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).triu(1)
        scores = scores.masked_fill(later, -math.inf)
    if mask is None:
        return scores
    return scores.where(mask, -math.inf) if mask.dtype == torch.bool else scores + mask


def forward(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float
) -> tuple[Tensor, Tensor]:
    """The result, and each row's log-sum-exp. A row with nothing to attend to gives zeros."""
    has_small_scores = _has_small_scores(q, k, mask, scale)
    with products_of(q.dtype), torch.autocast(q.device.type, enabled=False):
        with _setting(is_negligible, has_small_scores):
            scores = _scores(q, k, mask, causal, scale)
            limits = torch.finfo(scores.dtype)
            top = scores.amax(-1, keepdim=True).clamp_min(limits.min)
            weights = (scores - top).exp()
        divisor = total = weights.sum(-1, keepdim=True).clamp_min(limits.tiny)
        if v.itemsize <= 2:
            normaliser = _normaliser(total)
            divisor = total * normaliser
            with _setting(is_negligible, has_small_scores):
                weights = weights * normaliser
        y = widened(weights.to(v.dtype)) @ widened(v) / divisor
        return y.to(q.dtype), top + total.log()


def backward(
    dy: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    y: Tensor,
    log_total: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The gradients of q, k, v and the scores."""
    with products_of(q.dtype), torch.autocast(q.device.type, enabled=False):
        p = (_scores(q, k, mask, causal, scale) - log_total).exp()
        ds = p * (widened(dy) @ widened(v).mT - (widened(dy) * widened(y)).sum(-1, keepdim=True))
        narrow = widened(ds.to(q.dtype))
        dq, dk = narrow @ widened(k) * scale, narrow.mT @ widened(q) * scale
        dv = widened(p.to(q.dtype)).mT @ widened(dy)
        return dq.to(q.dtype), dk.to(k.dtype), dv.to(v.dtype), ds


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: float
    ) -> Tensor:
        y, log_total = forward(q, k, v, mask, causal, scale)
        ctx.save_for_backward(q, k, v, y, log_total, mask)
        ctx.settings = causal, scale
        return y

    @staticmethod
    def backward(ctx: Any, *dy: Tensor) -> tuple[Tensor | None, ...]:
        arguments: list[Any] = [*dy, *ctx.saved_tensors, *ctx.settings]
        dq, dk, dv, ds = backward(*arguments)
        return dq, dk, dv, ds if ctx.needs_input_grad[3] else None, None, None


def fused(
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
    """Takes the place of `scaled_dot_product_attention`."""
    if dropout_p:
        raise NotImplementedError("tolcal cannot know which weights a kernel's dropout kept")
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    device = query.device.type
    if torch.is_autocast_enabled(device) and query.dtype != torch.float64:
        query, key, value = (x.to(torch.get_autocast_dtype(device)) for x in (query, key, value))
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    apply: Any = _Fused.apply
    y: Tensor = apply(query, key, value, attn_mask, is_causal, scale)
    return y
