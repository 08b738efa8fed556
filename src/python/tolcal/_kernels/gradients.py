"""A kernel and its reference, as functions that give their gradients."""

import copy
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.kinds import is_inexact, is_jax
from .._arrays.trees import leaves
from .._binding.report import ToleranceWarning
from .._checks import _caller
from .inputs import SEEDS, Inputs

Function = Callable[..., Any]


def _by_pytorch(
    kernel: Function, reference: Function, inputs: Inputs, grad_outputs: Any, with_outputs: bool
) -> tuple[Function, Function, Any]:
    from .._torch.api import Gradients

    pair = Gradients(kernel, reference, inputs.args, inputs.kwargs, grad_outputs, with_outputs)
    for doubt in pair.doubts:
        warnings.warn(doubt, ToleranceWarning, stacklevel=_caller()[1])

    def seeded(side: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            own = copy.copy(pair)
            own.seeds = kwargs.pop(SEEDS)
            return side(own, *args, *kwargs.values())

        return call

    return seeded(Gradients.kernel), seeded(Gradients.reference), pair.seeds


def _by_jax(
    kernel: Function, reference: Function, inputs: Inputs, grad_outputs: Any, with_outputs: bool
) -> tuple[Function, Function, Any]:
    """With respect to the arguments that hold nothing but floats."""
    jax = sys.modules["jax"]
    wanted = [i for i, x in enumerate(inputs.args) if leaves(x) and all(map(is_inexact, leaves(x)))]

    def seeded(function: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            seeds = kwargs.pop(SEEDS)

            def of_wanted(moving: dict[int, Any]) -> Any:
                return function(*(moving.get(i, x) for i, x in enumerate(args)), **kwargs)

            results, pull_back = jax.vjp(of_wanted, {i: args[i] for i in wanted})
            (found,) = pull_back(jax.tree.map(lambda y, seed: seed.astype(y.dtype), results, seeds))
            gradients = {f"inputs[{i}].grad": gradient for i, gradient in found.items()}
            return {"result": results, **gradients} if with_outputs else gradients

        return call

    random = np.random.default_rng(0)

    def draw_seed(y: Any) -> Any:
        """From 1/2 to 2 in size, and with the 8 bits that bf16 holds, as PyTorch's are."""
        values = random.integers(64, 256, y.shape) * random.choice([-1, 1], y.shape) / 128
        return jax.numpy.asarray(values, y.dtype)

    if grad_outputs is None:
        grad_outputs = jax.tree.map(draw_seed, inputs.call(reference))
    return seeded(kernel), seeded(reference), grad_outputs


def differentiated(
    kernel: Function, reference: Function, inputs: Inputs, grad_outputs: Any, with_outputs: bool
) -> tuple[Function, Function, Inputs]:
    """The outputs' gradients become one more input. A bias's gradient depends on nothing else, so
    unless they were nudged too, every rounding in it would last."""
    arrays = inputs.arrays()
    if arrays and all(isinstance(x, np.ndarray) for x in arrays):
        raise TypeError("gradients need inputs of PyTorch or JAX; NumPy has none")
    by_framework = _by_jax if any(map(is_jax, arrays)) else _by_pytorch
    kernel, reference, seeds = by_framework(kernel, reference, inputs, grad_outputs, with_outputs)
    return kernel, reference, replace(inputs, kwargs={**inputs.kwargs, SEEDS: seeds})
