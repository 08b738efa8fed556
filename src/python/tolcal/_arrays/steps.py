"""Running a NumPy or JAX function with a hook on each of its ops. _torch/steps.py is PyTorch's."""

import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from .trees import map_leaves, map_only

# It is given an op and its operands, and returns the op's results.
Hook = Callable[[Callable[..., Any], tuple[Any, ...]], Any]
# A function of a list of arrays.
Function = Callable[[list[Any]], Any]

_hook: ContextVar[Hook] = ContextVar("hook")


class Escaped(Exception):
    """The function's result did not come from ops that the hook saw."""


class Followed(np.ndarray[Any, Any]):
    """An array whose ops go through the hook. Its views are followed too."""

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **kwargs: Any) -> Any:
        out = kwargs.pop("out", None)
        op = partial(getattr(ufunc, method), **_unfollowed(kwargs))
        if method == "at":
            return op(*_unfollowed(operands))
        result = _through_hook(op, operands)
        if out is None:
            return result
        np.copyto(
            _unfollowed(out[0]),
            _unfollowed(result),
            "unsafe",
            _unfollowed(kwargs.get("where", True)),
        )
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if "out" in kwargs or function in WRITERS:
            return super().__array_function__(function, types, args, kwargs)
        return _through_hook(partial(function, **_unfollowed(kwargs)), tuple(args))

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        return _through_hook(lambda x: x.astype(*args, **kwargs), (self,))


WRITERS = (np.copyto, np.put, np.place, np.putmask, np.put_along_axis, np.fill_diagonal)


def _unfollowed(tree: Any) -> Any:
    return map_only(Followed, lambda x: x.view(np.ndarray), tree)


def _followed(x: Any) -> Any:
    is_float = isinstance(x, np.ndarray | np.generic) and "float" in x.dtype.name
    return np.asarray(x).view(Followed) if is_float or type(x) is np.ndarray else x


def _through_hook(op: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
    return map_leaves(_followed, _hook.get()(op, _unfollowed(operands)))


def follow_numpy(function: Function, arrays: list[Any], hook: Hook) -> Any:
    token = _hook.set(hook)
    try:
        results = function([_followed(x) for x in arrays])
    finally:
        _hook.reset(token)

    def require_followed(y: Any) -> Any:
        if type(y) is np.ndarray:
            raise Escaped("the reference leaves NumPy's own arrays")
        return y

    return _unfollowed(map_leaves(require_followed, results))


# Each of these only calls the jaxpr that it holds.
CALLS = (
    "jit pjit closed_call core_call custom_jvp_call custom_vjp_call checkpoint remat remat2".split()
)


def _inner_of(equation: Any) -> tuple[Any, Sequence[Any]]:
    inner = next(x for x in equation.params.values() if hasattr(x, "eqns"))
    return getattr(inner, "jaxpr", inner), getattr(inner, "consts", ())


def _scan(equation: Any, operands: list[Any], hook: Hook) -> list[Any]:
    """The operands are constants, then the carry, and then the arrays that are scanned."""
    body, consts = _inner_of(equation)

    def count_whole(outer: Sequence[Any], inner: Sequence[Any]) -> int:
        return sum(x.aval.ndim == y.aval.ndim for x, y in zip(outer, inner, strict=True))

    whole, carried = (
        count_whole(equation.invars, body.invars),
        count_whole(equation.outvars, body.outvars),
    )

    def step(carry: list[Any], row: list[Any]) -> tuple[list[Any], list[Any]]:
        results = _interpret(body, consts, [*operands[: whole - carried], *carry, *row], hook)
        return results[:carried], results[carried:]

    settings = {name: equation.params[name] for name in ("length", "reverse")}
    carry, rows = sys.modules["jax"].lax.scan(
        step, operands[whole - carried : whole], operands[whole:], **settings
    )
    return [*carry, *rows]


def _interpret(
    jaxpr: Any, consts: Sequence[Any], arguments: Sequence[Any], hook: Hook
) -> list[Any]:
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *arguments], strict=True))

    def read(variable: Any) -> Any:
        return variable.val if hasattr(variable, "val") else values[variable]

    for equation in jaxpr.eqns:
        primitive, operands = equation.primitive, [read(x) for x in equation.invars]
        if primitive.name in CALLS:
            results = _interpret(*_inner_of(equation), operands, hook)
        elif primitive.name == "scan":
            results = _scan(equation, operands, hook)
        else:
            results = hook(partial(primitive.bind, **equation.params), tuple(operands))
            results = results if primitive.multiple_results else [results]
        values.update(zip(equation.outvars, results, strict=True))
    return [read(y) for y in jaxpr.outvars]


def follow_jax(function: Function, arrays: list[Any], hook: Hook) -> Any:
    """The function must give a flat dict."""
    jax = sys.modules["jax"]
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(arrays)
    results = _interpret(closed.jaxpr, closed.consts, [jax.numpy.asarray(x) for x in arrays], hook)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)
