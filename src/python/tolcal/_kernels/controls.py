"""Hooks for the steps of a reference: to round them, and to see whether they upcast."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from .._arrays.kinds import is_jax, type_name
from .._arrays.steps import Hook
from .._arrays.trees import leaves, map_leaves
from .._binding import c
from .._binding.views import is_tensor

# The bits of the significand, the exponent of the least normal number, and the largest number.
FORMATS = {
    "f16": (11, -14, 65504.0),
    "bf16": (8, -126, 3.39e38),
    "tf32": (11, -126, 3.4e38),
    "f32": (24, -126, 3.4e38),
}
NUMPY_NAMES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32"}


def _is_float(x: Any) -> bool:
    return hasattr(x, "shape") and "float" in type_name(x)


def _rounded(x: Any, dtype: str) -> Any:
    """In its own type, which is a wide one."""
    bits, least, largest = FORMATS[dtype]
    library = (
        sys.modules["torch"] if is_tensor(x) else sys.modules["jax"].numpy if is_jax(x) else np
    )
    exponent = library.frexp(x)[1].clip(least + 1, None) - bits
    step = library.ldexp(library.ones_like(x), exponent)
    y = library.round(x / step) * step
    return library.where(abs(y) > largest, y * np.inf, y)


def _round_arrays(tree: Any, dtype: str) -> Any:
    return map_leaves(
        lambda x: _rounded(x, dtype) if _is_float(x) and x.shape and x.dtype.itemsize > 4 else x,
        tree,
    )


def _round_results(tree: Any, dtype: str) -> Any:
    return map_leaves(
        lambda y: _rounded(y, dtype) if _is_float(y) and y.dtype.itemsize > 4 else y, tree
    )


def _round_constant(x: Any, dtype: str) -> Any:
    """Python's and NumPy's scalars, and JAX's literals."""
    is_constant = isinstance(x, float | np.floating) or (
        isinstance(x, np.ndarray) and _is_float(x) and not x.shape
    )
    if not is_constant or not np.isfinite(rounded := _rounded(np.float64(x), dtype)) or not rounded:
        return x
    return np.asarray(rounded, x.dtype) if hasattr(x, "dtype") else float(rounded)


def _in_narrow_type(op: Callable[..., Any], operands: tuple[Any, ...], dtype: str) -> Any:
    """NumPy alone adds in the operands' own type, and so loses more than one rounding."""
    with suppress(TypeError, KeyError):
        narrow = map_leaves(lambda x: x.astype(NUMPY_NAMES[dtype]) if _is_float(x) else x, operands)
        return map_leaves(lambda y: y.astype(float) if _is_float(y) else y, op(*narrow))
    return _round_results(op(*operands), dtype)


def _owner(x: Any) -> object:
    """The same object for an array and its views."""
    while isinstance(x, np.ndarray) and x.base is not None:
        x = x.base
    return x.untyped_storage() if is_tensor(x) else x


def _rounding_steps(dtype: str, inputs: list[Any], tables_only: bool) -> Hook:
    """A step that depends on none of the inputs makes a table, and is left exact."""
    derived = {id(owner): owner for owner in map(_owner, inputs)}

    def is_derived(x: Any) -> bool:
        return hasattr(x, "shape") and id(_owner(x)) in derived

    def operand(x: Any) -> Any:
        return x if tables_only and is_derived(x) else _round_arrays(x, dtype)

    def hook(op: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        if not any(map(is_derived, leaves(operands))):
            return op(*operands)
        given = map_leaves(operand, operands)
        results = op(*given)
        if results is given[0]:  # it works in place, so its target is now derived too
            derived[id(_owner(operands[0]))] = _owner(operands[0])
        results = results if tables_only else _round_results(results, dtype)
        results = map_leaves(lambda y: np.asarray(y) if isinstance(y, np.floating) else y, results)
        derived.update(
            {id(y): y for y in (_owner(y) for y in leaves(results) if hasattr(y, "shape"))}
        )
        return results

    return hook


def control_hook(control: int, dtype: str, inputs: list[Any], is_numpy: bool) -> Hook:
    if dtype not in FORMATS:
        raise NotImplementedError(f"there is no control for {dtype}")
    if control == c.ROUNDED_CONSTANTS:
        return lambda op, operands: op(*map_leaves(lambda x: _round_constant(x, dtype), operands))
    if control == c.ROUNDED_TABLES:
        return _rounding_steps(dtype, list(filter(_is_float, inputs)), tables_only=True)
    if control == c.NARROW_STEPS and is_numpy:
        return lambda op, operands: _in_narrow_type(op, operands, dtype)
    if control == c.NARROW_STEPS:
        return lambda op, operands: _round_results(op(*operands), dtype)
    return _rounding_steps(dtype, inputs, tables_only=False)


class Upcasts:
    """The one rule for "the reference upcasts": a step gives more bits than a 16-bit operand has.
    Only its first result counts, so a norm's statistics do not."""

    def __init__(self) -> None:
        self.is_seen = False

    def __call__(self, op: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        results = op(*operands)
        first = results[0] if isinstance(results, tuple | list) and results else results
        if not self.is_seen and _is_float(first) and first.dtype.itemsize > 2:
            self.is_seen = any(_is_float(x) and x.dtype.itemsize == 2 for x in leaves(operands))
        return results
