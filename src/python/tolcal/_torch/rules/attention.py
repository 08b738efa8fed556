"""Attention as fused kernels compute it.

Scores stay in f32. Their exponentials are rounded to the inputs' type, as attention_weight_scale()
in src/lib/noise/rounding.h explains. So are the probabilities and the scores' gradients on the way
back.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..._rerun.formats import widened
from ..._rerun.rule import Arguments, Kind, Rule
from . import axes
from .settings import setting
from .table import add, expanded

# An error of this share of a rounding adds a thousandth to its variance.
NEGLIGIBLE = 1 / 32
PADDED_ROWS = 32  # the efficient kernel's log-sum-exp has a multiple of them


def has_small_scores(q: Tensor, k: Tensor, mask: Tensor | None, scale: float) -> bool:
    """Unless scores are large, their own errors vanish beside the weights' rounding. Reruns can
    then leave out most of their work."""
    if q.itemsize > 2 or not min(q.numel(), k.numel()):
        return False
    largest = abs(scale) * math.prod(float(widened(x).norm(dim=-1).max()) for x in (q, k))
    if mask is not None and mask.is_floating_point():
        largest += float(widened(mask).nan_to_num(0, 0, 0).abs().max())
    error = largest * math.sqrt(q.shape[-1]) * torch.finfo(torch.float32).eps
    return error < NEGLIGIBLE * torch.finfo(q.dtype).eps


def _is_short(keys: int, dtype: torch.dtype) -> bool:
    """Whether the weights' sum has a negligible error too: a serial one loses at most 1/8 of a
    unit roundoff for each term."""
    return keys * torch.finfo(torch.float32).eps / 8 < NEGLIGIBLE * torch.finfo(dtype).eps


def normaliser(total: Tensor) -> Tensor:
    """1 / total, times the power of two that is next below it. It cancels, so it has no error."""
    with setting(is_negligible=True):
        return 0.5 / torch.frexp(total).mantissa


def _scores(q: Tensor, k: Tensor, mask: Tensor | None, causal: bool, scale: float) -> Tensor:
    later = None
    if causal:
        queries, keys = (torch.arange(x.shape[-2], device=q.device) for x in (q, k))
        later = keys > queries[:, None]
    scores = widened(q) @ widened(k).mT * scale
    if later is not None:
        scores = scores.masked_fill(later, -math.inf)
    if mask is None:
        return scores
    return scores.masked_fill(~mask, -math.inf) if mask.dtype == torch.bool else scores + mask


def forward(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float, is_small: bool
) -> tuple[Tensor, Tensor]:
    """The result, and each row's log-sum-exp. A row with nothing to attend to gives zeros."""
    with setting(factors=q.dtype):
        with setting(is_negligible=is_small):
            scores = _scores(q, k, mask, causal, scale)
            limits = torch.finfo(scores.dtype)
            top = scores.amax(-1, keepdim=True).clamp_min(limits.min)
            weights = (scores - top).exp()
        with setting(is_negligible=is_small and _is_short(k.shape[-2], v.dtype)):
            divisor = total = weights.sum(-1, keepdim=True).clamp_min(limits.tiny)
        if v.itemsize == 2:  # fp8 has too little range for weights that are normalised
            factor = normaliser(total)
            divisor = total * factor
            with setting(is_negligible=is_small):
                weights = weights * factor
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
    of_mask: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """The gradients of q, k and v; and of the mask, if that is asked for."""
    with setting(factors=q.dtype):
        p = (_scores(q, k, mask, causal, scale) - log_total).exp()
        ds = p * (widened(dy) @ widened(v).mT - (widened(dy) * widened(y)).sum(-1, keepdim=True))
        narrow = widened(ds.to(q.dtype))
        dq, dk = narrow @ widened(k) * scale, narrow.mT @ widened(q) * scale
        dv = widened(p.to(q.dtype)).mT @ widened(dy)
        dmask = ds.sum_to_size(mask.shape).to(mask.dtype) if mask is not None and of_mask else None
        return dq.to(q.dtype), dk.to(k.dtype), dv.to(v.dtype), dmask


def for_each_query_head(x: Tensor, q: Tensor) -> Tensor:
    return x if x.shape[-3] == q.shape[-3] else x.repeat_interleave(q.shape[-3] // x.shape[-3], -3)


def refuse_dropout(chance: float) -> None:
    if chance:
        raise NotImplementedError("tolcal cannot know which weights a kernel's dropout kept")


# ---- The ops of PyTorch's own fused kernels, whose schemas name the same things alike ----


def _common(a: Arguments) -> tuple[Tensor, Tensor, Tensor, Tensor | None, bool, float]:
    refuse_dropout(a.get("dropout_p", 0))
    q, scale = a["query"], a.get("scale")
    k, v = (for_each_query_head(a[name], q) for name in ("key", "value"))
    scale = 1 / math.sqrt(q.shape[-1]) if scale is None else scale
    return q, k, v, a.get("attn_mask", a.get("attn_bias")), a.get("is_causal", False), scale


def _kernel_forward(padding: int) -> Callable[[Arguments], Rule]:
    def variant(a: Arguments) -> Rule:
        scale = a.get("scale") or 1 / math.sqrt(a["query"].shape[-1])
        is_small = has_small_scores(
            a["query"], a["key"], a.get("attn_mask", a.get("attn_bias")), scale
        )

        def meaning(*args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
            y, log_total = forward(*_common(dict(zip(a, args, strict=False)) | kwargs), is_small)
            return y, F.pad(log_total[..., 0], (0, -y.shape[-2] % padding))

        return expanded(meaning, needs_no_values=True)

    return variant


def _kernel_backward(a: Arguments) -> Rule:
    def meaning(*args: Any, **kwargs: Any) -> tuple[Tensor | None, ...]:
        own = dict(zip(a, args, strict=False)) | kwargs
        q, k, v, mask, causal, scale = _common(own)
        log_total = own["logsumexp"].flatten(2)[..., : q.shape[-2], None]
        of_mask = own.get("grad_input_mask", [False])[-1]
        dq, dk, dv, dmask = backward(
            args[0], q, k, v, own["out"], log_total, mask, causal, scale, of_mask
        )
        if dk.shape != own["key"].shape:
            dk, dv = (x.unflatten(1, (own["key"].shape[1], -1)).sum(2) for x in (dk, dv))
        return (dq, dk, dv, dmask) if "grad_input_mask" in own else (dq, dk, dv)

    return expanded(meaning, needs_no_values=True)


KERNELS = {
    "_scaled_dot_product_flash_attention_for_cpu": 1,
    "_scaled_dot_product_flash_attention": 1,
    "_scaled_dot_product_cudnn_attention": 1,
    "_scaled_dot_product_efficient_attention": PADDED_ROWS,
}
for name, padding in KERNELS.items():
    add(expanded(variant=_kernel_forward(padding)), f"{name}.default")
    add(expanded(variant=_kernel_backward), f"{name}_backward.default")
# These draw random numbers, but their results are no random numbers.
add(
    expanded(runs_natively=False),
    """_flash_attention_forward _efficient_attention_forward _cudnn_attention_forward
    _scaled_dot_product_fused_attention_overrideable _scaled_dot_product_attention_math_for_mps
    _fused_dropout _cudnn_rnn miopen_rnn""",
)
add(Rule(Kind.FIXED, axes=axes.by_broadcasting), "frexp.Tensor")
