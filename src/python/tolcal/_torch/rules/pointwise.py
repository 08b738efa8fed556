"""Ops on one value of each operand."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..._rerun.rule import Arguments, Kind, Rule
from . import axes, complexes, narrow
from .table import add, expanded


def pointwise(kind: Kind, **more: Any) -> Rule:
    return Rule(kind, broadcasts=True, axes=axes.by_broadcasting, **more)


def function(like: str, **more: Any) -> Rule:
    """`like` is the library's op whose error it has."""
    return pointwise(Kind.FUNCTION, function=like, **more)


def _has_floats(arguments: Arguments) -> bool:
    return any(isinstance(x, Tensor) and x.is_floating_point() for x in arguments.values())


def _if_scaled(arguments: Arguments) -> Rule | None:
    """a + alpha * b rounds twice."""
    return expanded() if arguments.get("alpha", 1) != 1 and _has_floats(arguments) else None


ROUNDING = pointwise(Kind.JUMP, grid=torch.int64)
COMPARISON = pointwise(Kind.JUMP)
TRUNCATED_QUOTIENT = expanded(lambda x, y, rounding_mode: (x / y).trunc())
GELU_TANH = function("gelu_tanh")


def _if_rounded(arguments: Arguments) -> Rule | None:
    mode = arguments.get("rounding_mode")
    if mode == "trunc" and _has_floats(arguments):
        return TRUNCATED_QUOTIENT
    return COMPARISON if mode else None


def _if_tanh(arguments: Arguments) -> Rule | None:
    return GELU_TANH if arguments.get("approximate") == "tanh" else None


for name in "exp exp2 expm1 log log1p sqrt tanh erf sin cos pow".split():
    add(function(name), name)
add(function("add", cancels=True, variant=_if_scaled), "add")
add(function("sub", cancels=True, variant=_if_scaled), "sub rsub")
add(function("mul", variant=complexes.variant(complexes.product)), "mul")
add(function("div", variant=_if_rounded), "div")
add(function("div"), "reciprocal")
add(function("rsqrt", rounds_inside=narrow.on_a_cpu), "rsqrt")
add(function("sigmoid", underflows_early=True), "sigmoid")
add(function("silu", underflows_early=True), "silu")
add(function("gelu", variant=_if_tanh), "gelu")
add(function("log"), "log2 log10")
add(function("pow"), "tan asin acos atan atan2 sinh cosh asinh acosh atanh hypot erfc")
add(function("special"), "erfinv lgamma digamma i0 special_i1 special_i1e special_erfcx")
add(function("special"), "special_ndtri special_zeta special_log_ndtr")
add(function("special", rounds_inside=narrow.on_a_cpu), "polygamma special_i0e")

RAMP = Rule(Kind.FUNCTION, function="mul", argument="start")
add(RAMP, "arange")
add(replace(RAMP, rounds_inside=narrow.on_a_cpu), "linspace")
add(replace(RAMP, function="pow"), "logspace")

add(pointwise(Kind.KINK), "relu clamp clamp_min clamp_max maximum minimum fmax fmin hardtanh")
add(pointwise(Kind.KINK, is_rounded=True), "fmod remainder")
add(COMPARISON, "lt le gt ge eq ne sign sgn signbit floor_divide")
add(ROUNDING, "round floor ceil trunc")
add(
    pointwise(Kind.EXACT),
    """where masked_fill.Scalar neg abs copysign isnan isinf isposinf isneginf logical_and
    logical_or logical_not logical_xor bitwise_and bitwise_or bitwise_xor bitwise_not
    bitwise_left_shift bitwise_right_shift __lshift__ __rshift__ gcd lcm""",
)
