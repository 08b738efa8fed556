"""A kernel and its reference, as functions that give their gradients."""

import copy
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays.copies import copies
from .._arrays.kinds import is_array, is_inexact, is_jax
from .._arrays.trees import leaves
from .._binding.options import warn
from .inputs import SEEDS, Arguments

Function = Callable[..., Any]


def _by_pytorch(
    kernel: Function, reference: Function, inputs: Arguments, grad_outputs: Any, with_outputs: bool
) -> tuple[Function, Function, Any]:
    from .._torch.api import Gradients

    pair = Gradients(kernel, reference, *inputs, grad_outputs, with_outputs)
    for doubt in pair.doubts:
        warn(doubt)

    def seeded(side: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            own = copy.copy(pair)
            own.seeds = kwargs.pop(SEEDS)
            return side(own, *args, *kwargs.values())

        return call

    return seeded(Gradients.kernel), seeded(Gradients.reference), pair.seeds


def _by_jax(
    kernel: Function, reference: Function, inputs: Arguments, grad_outputs: Any, with_outputs: bool
) -> tuple[Function, Function, Any]:
    """With respect to the arguments that hold nothing but floats."""
    jax = sys.modules["jax"]
    wanted = [i for i, x in enumerate(inputs[0]) if leaves(x) and all(map(is_inexact, leaves(x)))]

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
        args, kwargs = copies(inputs)
        grad_outputs = jax.tree.map(draw_seed, reference(*args, **kwargs))
    return seeded(kernel), seeded(reference), grad_outputs


def differentiated(
    kernel: Function, reference: Function, inputs: Arguments, grad_outputs: Any, with_outputs: bool
) -> tuple[Function, Function, Any]:
    """Also returns the outputs' gradients, which become one more input.

    A bias's gradient depends on nothing else, so
    unless they were nudged too, every rounding in it would last."""
    arrays = [x for x in leaves(inputs) if is_array(x)]
    if arrays and all(isinstance(x, np.ndarray) for x in arrays):
        raise TypeError("gradients need inputs of PyTorch or JAX; NumPy has none")
    by_framework = _by_jax if any(map(is_jax, arrays)) else _by_pytorch
    return by_framework(kernel, reference, inputs, grad_outputs, with_outputs)
