"""Ops that add up terms: their values in double, and the size of each output's error."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .. import _c
from .kinds import Kind
from .record import Place, Step

BLOCK = 1 << 17  # elements of a large weight that are widened at a time

Change = Callable[[Tensor], Tensor]


def evaluate(step: Step, args: Any, kwargs: dict[str, Any], change: Change = lambda x: x) -> Any:
    """The op in double, with `change` made to each operand."""

    def prepared(x: Tensor) -> Tensor:
        return change(x.double()) if x.is_floating_point() or step.name == "sum" else x

    if step.name in ("mm", "addmm") and args[-1].is_floating_point() and len(args[-2]) < 64:
        *added, a, b = args
        a, width = prepared(a), max(BLOCK // max(len(b), 1), 1)
        y = torch.cat([a @ prepared(part) for part in b.split(width, 1)], 1)
        if not added:
            return y
        beta = kwargs.get("beta", 1)
        return y * kwargs.get("alpha", 1) + (prepared(added[0]) * beta if beta else 0)
    return step.op(*tree_map_only(Tensor, prepared, args), **kwargs)


def _finite(x: Tensor) -> Tensor:
    return x.nan_to_num(0, 0, 0)


def count_terms(step: Step, args: Any, kwargs: dict[str, Any], output: int) -> int:
    result = step.outputs[output]
    assert result is not None
    first: Place = step.inputs[0]
    if step.name == "convolution":
        return math.prod(args[1].shape[1:]) if not args[6] else args[1][:, 0].numel()
    if step.name == "convolution_backward":
        return int(args[2][:, 0].numel() if output == 0 else args[0][:, 0].numel())
    if step.kind is Kind.PRODUCT:
        return int(args[-2].shape[-1] * (len(args[-2]) if step.name == "addbmm" else 1))
    if step.name.startswith("avg_pool") and "backward" not in step.name:
        return math.prod(args[1]) if len(args[1]) > 1 else int(args[1][0] ** (int(step.name[8])))
    if step.kind is Kind.MEAN or step.name in ("sum", "nansum"):
        return max(math.prod(first.shape) // max(math.prod(result.shape), 1), 2)
    counts = evaluate(
        step, args, {k: v for k, v in kwargs.items() if k != "alpha"}, torch.ones_like
    )
    return int(counts.max()) if counts.numel() else 0


def _norms(x: Tensor, dim: Any = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """A plain sum's moments, with no copy of its terms."""
    one, two = (torch.linalg.vector_norm(x.double(), p, dim or None, keepdim) for p in (1, 2))
    return one, two.square_()


def moments(step: Step, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The op on its operands' magnitudes, and on their squares."""
    if step.name == "sum":
        return _norms(*args, **kwargs)
    sizes = {k: abs(v) if k in ("alpha", "beta") else v for k, v in kwargs.items()}
    powers = {k: v * v if k in ("alpha", "beta") else v for k, v in kwargs.items()}
    magnitudes = evaluate(step, args, sizes, torch.abs)
    squares = evaluate(step, args, powers, torch.square)
    if step.name in ("avg_pool2d", "avg_pool3d"):  # whose divisor may be any number
        return magnitudes.abs_(), squares * evaluate(step, args, kwargs, torch.ones_like)
    return magnitudes, squares


@dataclass(frozen=True)
class SumError:
    deviations: Tensor
    biases: Tensor | None


def size_error(
    e: _c.Noise, n: int, is_mean: bool, y: Tensor, magnitude: Tensor, squares: Tensor
) -> SumError:
    """The formula of tolcal_noise, for each output."""
    terms = 1 if is_mean else max(n, 1)
    y, magnitude = _finite(y), _finite(magnitude)
    scale = _finite(squares).div_(terms).sqrt_()
    agreement = y.abs().div_(magnitude).nan_to_num_(1, 1, 1)
    relative = agreement.mul(e.aligned).add_(e.relative)
    alike = 1 - max((4 * e.repeating) ** 2, 1e-13)
    relative.add_(magnitude >= scale * (terms * alike), alpha=e.repeating)
    if e.stall_agreement < 1:
        relative.add_(agreement > e.stall_agreement, alpha=e.stalled)
    deviations = relative.mul_(y).abs_().add_(scale, alpha=e.per_scale)
    deviations.add_(scale > 0, alpha=e.absolute)
    is_biased = e.bias + e.aligned_bias > 0
    biases = agreement.mul_(e.aligned_bias).add_(e.bias).mul_(y) if is_biased else None
    return SumError(deviations.contiguous(), biases)
