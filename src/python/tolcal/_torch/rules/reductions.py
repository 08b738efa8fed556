"""Sums and means of one operand's values, running sums, and runs of factors."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..._rerun.operands import call
from ..._rerun.rule import Arguments, Kind, Rule, Stretches
from ..._rerun.tape import Step, with_parts
from ..._rerun.terms import Terms, terms_of_moments, terms_of_rows
from . import axes, narrow
from .table import add

Count = Callable[[Step, Arguments], int]


def on_changed(step: Step, arguments: Arguments, change: Callable[[Tensor], Tensor]) -> list[Any]:
    """The op in double, with that change made to each operand, and to alpha and beta."""

    def changed(x: Tensor) -> Tensor:
        return change(x.double()) if x.is_floating_point() else x

    own = with_parts(arguments, Tensor, changed)
    for name in own.keys() & {"alpha", "beta"}:
        own[name] = change(torch.tensor(own[name], dtype=torch.float64, device="cpu")).item()
    return call(step, own, torch.float64)


def moments(step: Step, arguments: Arguments) -> tuple[list[Any], list[Any]]:
    """Of a linear op: each output's terms' magnitudes, and their squares, added up."""
    return on_changed(step, arguments, torch.abs), on_changed(step, arguments, torch.square)


def _count(step: Step) -> int:
    return math.prod(step["self"].shape[axis] for axis in axes.reduced_axes(step))


def _as_rows(step: Step, x: Tensor) -> Tensor:
    """A row of terms for each output."""
    reduced = axes.reduced_axes(step)
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    rows = x.permute((*kept, *reduced)).reshape(math.prod(step.result.shape), _count(step))
    return rows if rows.is_floating_point() else rows.double()


def _terms_along_axes(step: Step, arguments: Arguments, exact: bool) -> list[Terms | None]:
    return [terms_of_rows(_as_rows(step, arguments["self"]), exact)]


def _sums_of_stretches(step: Step, arguments: Arguments, length: int) -> Iterator[Tensor]:
    for part in _as_rows(step, arguments["self"]).split(length, 1):
        yield part.sum(1, dtype=torch.float64).view(step.result.shape)


def _most_terms(step: Step, arguments: Arguments) -> int:
    counts = on_changed(step, arguments, torch.ones_like)[0]
    return int(counts.max()) if counts.numel() else 0


def scattered_sum(operand: str, **more: Any) -> Rule:
    """An op whose outputs each add up some of that operand's values."""

    def terms(step: Step, arguments: Arguments, _: bool) -> list[Terms | None]:
        (magnitudes,), (squares,) = moments(step, arguments)
        n = _most_terms(step, arguments)
        return [terms_of_moments(n, magnitudes, squares, [arguments[operand]])]

    return Rule(Kind.SUM, function="sum", terms=terms, **more)


def each_term_on_a_gpu(step: Step, n: int) -> int:
    """Its atomics add in the output's type."""
    return 1 if narrow.is_a_cpu(step.result.storage.device) else n


def each_term_on_a_cpu(step: Step, n: int) -> int:
    return n if narrow.is_a_cpu(step.result.storage.device) else 1


def _pool(operand: str, count: Count, **more: Any) -> Rule:
    def terms(step: Step, arguments: Arguments, _: bool) -> list[Terms | None]:
        (magnitudes,), (squares,) = moments(step, arguments)
        if step["divisor_override"]:  # which may be any number
            squares *= on_changed(step, arguments, torch.ones_like)[0]
        n, operands = count(step, arguments), [arguments[operand]]
        return [terms_of_moments(n, magnitudes.abs(), squares.abs(), operands, is_mean=True)]

    return Rule(Kind.SUM, function="mean", terms=terms, **more)


def _window(spatial_axes: int) -> Count:
    def count(step: Step, _: Arguments) -> int:
        sizes: list[int] = step["kernel_size"]
        return math.prod(sizes if len(sizes) > 1 else sizes * spatial_axes)

    return count


def _by_ratio_of_sizes(step: Step, _: Arguments) -> int:
    return max(math.prod(step.inputs[0].shape) // max(math.prod(step.result.shape), 1), 2)


SUM = Rule(
    Kind.SUM, function="sum", terms=_terms_along_axes, axes=axes.of_a_reduction, is_serial=False
)
AS_A_SUM = Stretches(_count, _sums_of_stretches, lambda _, __, total: total)
AS_A_MEAN = replace(AS_A_SUM, result=lambda step, _, total: total / _count(step))
add(SUM, "nansum")
add(replace(SUM, stretches=AS_A_SUM), "sum")
add(replace(SUM, function="mean", stretches=AS_A_MEAN), "mean")
add(scattered_sum("self"), "trace col2im")
add(scattered_sum("grad_in"), "unfold_backward")
add(scattered_sum("grad_output"), "max_pool2d_with_indices_backward")

add(_pool("self", _window(2), axes=axes.of_the_batch("self", 2)), "avg_pool2d")
add(_pool("self", _window(3), axes=axes.of_the_batch("self", 3)), "avg_pool3d")
add(_pool("self", _by_ratio_of_sizes), "_adaptive_avg_pool2d")
add(_pool("self", _by_ratio_of_sizes, partials=each_term_on_a_cpu), "_adaptive_avg_pool3d")
add(_pool("grad_output", _by_ratio_of_sizes), "avg_pool2d_backward _adaptive_avg_pool2d_backward")

add(Rule(Kind.RUNNING_SUM, cancels=True, axes=axes.beside_dim), "cumsum")
add(Rule(Kind.FACTORS, axes=axes.beside_dim), "cumprod")
add(Rule(Kind.FACTORS, axes=axes.of_a_reduction, rounds_inside=narrow.on_a_cpu), "prod")
