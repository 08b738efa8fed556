"""Convolutions, and their gradients."""

import math

from ..._rerun.rule import Arguments, Axes, Kind, Rule
from ..._rerun.tape import Step
from ..._rerun.terms import Terms, terms_of_moments
from . import narrow
from .reductions import moments
from .table import add


def _terms(step: Step, arguments: Arguments, exact: bool) -> list[Terms | None]:
    weight, has_bias = arguments["weight"], arguments["bias"] is not None
    n = weight[:, 0].numel() if step["transposed"] else math.prod(weight.shape[1:])
    (magnitudes,), (squares,) = moments(step, arguments)
    operands = arguments["input"], weight
    return [terms_of_moments(n + has_bias, magnitudes, squares, operands, exact and not has_bias)]


def _partials(step: Step, _: int) -> int:
    if not narrow.is_a_cpu(step.result.storage.device):  # the bias is added to cuDNN's result
        return 1 if step["bias"] is None else 2
    if step["transposed"]:  # its taps are added up afterwards
        return math.prod(step["weight"].shape[2:]) + 1
    return 1


def _along_the_batch(_: Step, axis: int) -> Axes | None:
    return {"input": 0} if axis == 0 else None


def _terms_of_gradients(step: Step, arguments: Arguments, _: bool) -> list[Terms | None]:
    dy, x, weight = (arguments[name] for name in ("grad_output", "input", "weight"))
    positions = dy[:, 0].numel()
    of_each = (weight[:, 0].numel(), (dy, weight)), (positions, (dy, x)), (positions, (dy,))
    return [
        None if place is None else terms_of_moments(n, magnitudes, squares, operands)
        for place, (n, operands), magnitudes, squares in zip(
            step.outputs, of_each, *moments(step, arguments), strict=True
        )
    ]


add(
    Rule(
        Kind.SUM,
        function="dot",
        family="convolution",
        factors=("input", "weight"),
        terms=_terms,
        partials=_partials,
        axes=_along_the_batch,
    ),
    "convolution",
)
add(
    Rule(
        Kind.SUM,
        function="dot",
        family="convolution",
        factors=("grad_output", "input", "weight"),
        terms=_terms_of_gradients,
    ),
    "convolution_backward",
)
