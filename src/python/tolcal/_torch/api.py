"""What the rest of the package needs of PyTorch."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._rerun.plan import plan
from .._rerun.player import Player
from .._rerun.trials import Trial
from .check import check
from .driver import Reference
from .fresh_memory import FreshMemory
from .gradients import Gradients
from .state import leaving_no_trace
from .steps import InDouble, follow_calls, follow_ops

__all__ = [
    "FreshMemory",
    "Gradients",
    "InDouble",
    "check",
    "exact",
    "follow_calls",
    "follow_ops",
    "leaving_no_trace",
]


def exact(
    function: Callable[..., Any], inputs: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[Tensor]:
    """The function's outputs in double. Its casts do not round, unless they quantise."""
    tape = Reference.of(function, inputs, {"kwargs": kwargs}).record(None, []).tape
    plan(tape, [None] * len(tape.outputs), has_ieee_f32=False)
    outputs = [y.exact for y in Player(tape).play(Trial())]
    return [y.double() if y.is_floating_point() else y for y in outputs]
