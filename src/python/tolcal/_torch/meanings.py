"""What an op computes, in ops whose errors are known."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import _disable_current_modes

from .precision import widened
from .rules import products, resampling

aten: Any = torch.ops.aten
Meaning = Callable[..., Any]

REGISTERED: dict[Any, Meaning] = {}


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
    with _disable_current_modes():
        mask = aten.native_dropout(x, p, train)[1]
    if train is False:
        return x.clone(), mask
    return (widened(x) * mask * (1 / (1 - p) if p < 1 else 0)).to(x.dtype), mask


def _scatter_reduce(
    x: Tensor, dim: int, index: Tensor, terms: Tensor, reduce: str, *, include_self: bool = True
) -> Any:
    if reduce != "sum":
        return NotImplemented
    return (x if include_self else x.scatter(dim, index, 0)).scatter_add(dim, index, terms)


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
        return decomposition_table[aten.native_batch_norm.default](x, *rest)
    shape = (-1, *[1] * (x.ndim - 2))
    factor = torch.rsqrt(widened(variance) + eps) * (1 if weight is None else widened(weight))
    shift = (0 if bias is None else widened(bias)) - widened(mean) * factor
    y = widened(x) * factor.reshape(shape) + shift.reshape(shape)
    return y.to(x.dtype), x.new_empty(0), x.new_empty(0)


OWN: dict[Any, Meaning] = {
    aten.var.correction: lambda *args, **kwargs: _variance_and_mean(*args, **kwargs)[0],
    aten.var_mean.correction: _variance_and_mean,
    aten.native_dropout.default: _dropout,
    aten.scatter_reduce.two: _scatter_reduce,
    aten.logsumexp.default: _log_sum_exp,
    aten.logcumsumexp.default: _log_cumsum_exp,
    aten.native_batch_norm.default: _batch_norm,
    aten.upsample_linear1d.default: resampling.linear,
    aten.upsample_bilinear2d.default: resampling.linear,
    aten.upsample_trilinear3d.default: resampling.linear,
    **products.MEANINGS,
}


def has_own(op: Any) -> bool:
    return op in REGISTERED or op.overloadpacket in REGISTERED or op in OWN


def meaning_of(op: Any) -> Meaning | None:
    meaning: Meaning | None = REGISTERED.get(op) or REGISTERED.get(op.overloadpacket) or OWN.get(op)
    if op.namespace == "prims":
        meaning = meaning or op.impl_aten
    if op is aten.div.Tensor_mode:
        meaning = meaning or (lambda x, y, rounding_mode: (x / y).trunc())
    meaning = meaning or decomposition_table.get(op)
    return meaning or (op.decompose if op._can_decompose() else None)


def is_foreach(op: Any) -> bool:
    return bool(op.namespace == "aten" and op.overloadpacket.__name__.startswith("_foreach_"))


def one_by_one(op: Any, args: Any, kwargs: dict[str, Any]) -> list[Tensor] | None:
    """An op on lists of tensors, as optimisers use on a GPU."""
    name = op.overloadpacket.__name__.removeprefix("_foreach_")
    name = name.replace("maximum", "clamp_min").replace("minimum", "clamp_max")  # take numbers too
    results = []
    for i in range(len(next(x for x in args if isinstance(x, list)))):
        own = [x[i] if isinstance(x, list) else x for x in args]
        if name.startswith("addc") and len(own) > 3:
            value = own.pop()
            kwargs = {"value": value[i].item() if isinstance(value, Tensor) else value}
        function = aten.linalg_vector_norm if name == "norm" else getattr(aten, name)
        results.append(function(*own, **kwargs))
    return None if op._schema.is_mutable else results


def is_in_place(op: Any) -> bool:
    name = op.overloadpacket.__name__
    if op.namespace != "aten" or name == "copy_" or torch.Tag.inplace_view in op.tags:
        return False
    return bool(name.endswith("_") and op._schema.is_mutable) or any(
        argument.is_out for argument in op._schema.arguments
    )


def fills_at_random(op: Any) -> bool:
    name = op.overloadpacket.__name__
    is_random = torch.Tag.nondeterministic_seeded in op.tags
    return is_random and name.endswith("_") and "dropout" not in name


def through_copy(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """An op that writes into its arguments, as the one that does not, and then a copy."""
    name = op.overloadpacket.__name__
    targets = [kwargs[a.name] for a in op._schema.arguments if a.is_out]
    if not targets:
        name = name[:-1] if not name.startswith("__i") else "__" + name[3:]
        plain = getattr(aten, f"{name}_functional", None) or getattr(aten, name)
        return args[0].copy_(plain(*args, **kwargs))
    outs = {a.name for a in op._schema.arguments if a.is_out}
    results = getattr(aten, name)(*args, **{k: v for k, v in kwargs.items() if k not in outs})
    if len(targets) == 1:
        return targets[0].resize_(results.shape).copy_(results)
    return tuple(t.resize_(y.shape).copy_(y) for t, y in zip(targets, results, strict=True))
