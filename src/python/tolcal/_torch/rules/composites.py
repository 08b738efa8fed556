"""Norms, losses and other ops of many steps, as ops whose errors are known."""

from typing import Any

import torch
from torch import Tensor

from ..._rerun.formats import widened
from .. import private
from . import narrow
from .table import add, expanded

aten: Any = torch.ops.aten


def _variance_and_mean(
    x: Tensor, dim: Any = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    wide = widened(x)
    dims = dim or None
    mean = wide.mean(dims, keepdim=True)
    centred = wide - mean
    squares = (centred * centred).sum(dims, keepdim=keepdim)
    count = x.numel() // max(squares.numel(), 1)
    variance = squares / max(count - (1 if correction is None else correction), 0)
    return variance.to(x.dtype), mean.reshape(variance.shape).to(x.dtype)


def _dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """With the mask that the op itself draws, which its decomposition does not."""
    with private.without_modes():
        mask = aten.native_dropout(x, p, train)[1]
    if train is False:
        return x.clone(), mask
    return (widened(x) * mask * (1 / (1 - p) if p < 1 else 0)).to(x.dtype), mask


def _log_cumsum_exp(x: Tensor, dim: int) -> Tensor:
    top = widened(x).amax(dim, keepdim=True).nan_to_num(0, 0, 0) if x.numel() else 0
    return ((widened(x) - top).exp().cumsum(dim).log() + top).to(x.dtype)


def _log_sum_exp(x: Tensor, dim: list[int], keepdim: bool = False) -> Tensor:
    """PyTorch's kernel is these ops, each in the input's type."""
    if not x.numel() or not x.is_floating_point():
        return x.exp().sum(dim, keepdim).log()
    top = x.amax(dim, keepdim=True)
    top = top.masked_fill(top.isinf(), 0)
    total = (x - top).exp().sum(dim, keepdim)
    return total.log() + top.reshape(total.shape)


def _batch_norm(x: Tensor, *rest: Any) -> Any:
    """Kernels fold the mean into the bias, which cancels where the mean is large."""
    weight, bias, mean, variance, training, _, eps = rest
    if training:
        return private.decomposition_table[aten.native_batch_norm.default](x, *rest)
    shape = (-1, *[1] * (x.ndim - 2))
    factor = torch.rsqrt(widened(variance) + eps) * (1 if weight is None else widened(weight))
    shift = (0 if bias is None else widened(bias)) - widened(mean) * factor
    y = widened(x) * factor.reshape(shape) + shift.reshape(shape)
    unused = y.new_empty(0)
    return y.to(x.dtype), unused, unused


add(expanded(lambda *args, **kwargs: _variance_and_mean(*args, **kwargs)[0]), "var.correction")
add(expanded(_variance_and_mean), "var_mean.correction")
add(expanded(_dropout, runs_natively=False), "native_dropout.default")
add(expanded(_log_sum_exp, needs_no_values=True), "logsumexp.default")
add(expanded(_log_cumsum_exp), "logcumsumexp.default")
add(
    expanded(needs_no_values=True),
    """_softmax _log_softmax _safe_softmax _softmax_backward_data _log_softmax_backward_data
    nll_loss_backward""",
)

STATISTICS = "running_mean", "running_var"
add(
    expanded(_batch_norm, updates=STATISTICS, rounds_inside=narrow.on_a_cpu),
    "native_batch_norm.default",
)
add(expanded(updates=STATISTICS), "cudnn_batch_norm miopen_batch_norm batch_norm instance_norm")
add(
    expanded(runs_natively=False, rounds_inside=narrow.on_a_cpu),
    "_native_batch_norm_legit _batch_norm_with_update",
)

add(
    expanded(rounds_inside=narrow.everywhere), "mse_loss huber_loss smooth_l1_loss soft_margin_loss"
)
add(
    expanded(rounds_inside=narrow.on_a_cpu),
    """addr linalg_cross xlogy special_xlog1py special_entr logit mvlgamma binary_cross_entropy""",
)
