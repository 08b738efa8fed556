"""A kernel and its reference, as functions that give their gradients."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .._checks import _caller
from .._report import ToleranceWarning
from .inputs import SEEDS, Inputs

Function = Callable[..., Any]


def differentiated(
    kernel: Function, reference: Function, inputs: Inputs, grad_outputs: Any, with_outputs: bool
) -> tuple[Function, Function, Inputs]:
    """The outputs' gradients become one more input. A bias's gradient depends on nothing else, so
    unless they were nudged too, every rounding in it would last."""
    from .._torch.api import Gradients

    pair = Gradients(kernel, reference, inputs.args, inputs.kwargs, grad_outputs, with_outputs)
    for doubt in pair.doubts:
        warnings.warn(doubt, ToleranceWarning, stacklevel=_caller()[1])

    def seeded(side: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            own = copy.copy(pair)
            own._seeds = kwargs.pop(SEEDS)
            return side(own, *args, *kwargs.values())

        return call

    with_seeds = replace(inputs, kwargs={**inputs.kwargs, SEEDS: pair._seeds})
    return seeded(Gradients.kernel), seeded(Gradients.reference), with_seeds
