"""What the rest of the package needs of a PyTorch reference."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import _c
from .._report import Report, ToleranceWarning
from .._rerun.player import Player
from . import driver
from .copying import copies
from .gradients import Gradients
from .state import leaving_no_trace

__all__ = ["Gradients", "check", "copies", "exact", "leaving_no_trace"]


def exact(
    function: Callable[..., Any], inputs: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[Tensor]:
    """The function's outputs in double. Its casts do not round, unless they quantise."""
    tape = driver._record(function, inputs, {"kwargs": kwargs})
    with torch.no_grad():
        player = Player(tape, [None] * len(tape.outputs))
        return player.reference(driver._assume(tape, {}, _c.Options()))


def check(
    actual: Any, function: Callable[..., Any], inputs: tuple[Any, ...], words: dict[str, Any]
) -> Report:
    """As tolcal.check, but it tells no observer, and gives no warning."""
    from .._checks import _take_options

    words = dict(words)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ToleranceWarning)
        return driver.check(actual, function, inputs, words, _take_options(words))
