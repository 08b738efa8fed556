"""What the rest of the package needs of a PyTorch reference."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._binding.report import Report
from .._rerun.plan import plan
from .._rerun.player import Player
from .._rerun.trials import Trial
from .check import check as _check
from .copying import copies
from .driver import Reference
from .gradients import Gradients
from .state import leaving_no_trace

__all__ = ["Gradients", "check", "copies", "exact", "leaving_no_trace"]


def exact(
    function: Callable[..., Any], inputs: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[Tensor]:
    """The function's outputs in double. Its casts do not round, unless they quantise."""
    tape = Reference.of(function, inputs, {"kwargs": kwargs}).record(None, []).tape
    plan(tape, [None] * len(tape.outputs), has_ieee_f32=False)
    outputs = [y.exact for y in Player(tape).play(Trial())]
    return [y.double() if y.is_floating_point() else y for y in outputs]


def check(
    actual: Any, function: Callable[..., Any], inputs: tuple[Any, ...], words: dict[str, Any]
) -> Report:
    """As tolcal.check, but it tells no observer, and warns only of slips in the call."""
    from .._checks import _take_options

    words = dict(words)
    return _check(actual, function, inputs, words, _take_options(words))
