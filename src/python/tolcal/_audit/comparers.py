"""Noting each comparison that a test makes: what it compares, where, and how closely."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from numbers import Real
from types import FunctionType
from typing import Any

import numpy as np
import numpy.testing
import torch
from torch import Tensor
from torch.testing._comparison import default_tolerances

from . import stack
from .follow import Follower, uncompiled
from .intercept import intercepting
from .log import Log
from .memory import Place, Value, is_plain
from .stack import Call, Stack

__tracebackhide__ = True

Tolerances = tuple[float, float]  # atol and rtol


@dataclass(eq=False)
class Comparison:
    stack: Stack
    comparer: str  # the function's name
    tolerances: Tolerances | None
    sides: tuple[Value, Value] | None = None
    reason: str = "the test was not followed"  # why there are no sides
    held: bool = True

    @property
    def call(self) -> Call:
        """Where the test made it. As in a traceback, a helper may hide its own frame."""
        shown = [c for c in self.stack.calls if "__tracebackhide__" not in c.code.co_varnames]
        return (shown or self.stack.calls)[-1]


def _is_array(x: object) -> bool:
    return isinstance(x, Tensor | np.ndarray)


def _is_float(x: Any) -> bool:
    if isinstance(x, Tensor):
        return x.is_floating_point() or x.is_complex()
    if isinstance(x, list | tuple):
        return bool(x) and _is_float(x[0])
    if isinstance(x, np.ndarray | np.generic):
        return x.dtype.kind in "fc" or "float" in x.dtype.name
    return isinstance(x, float | complex)


def _holds_arrays(x: object) -> bool:
    if isinstance(x, Mapping):
        return True
    return isinstance(x, list | tuple) and any(_is_array(y) or _holds_arrays(y) for y in x)


def _pairs(first: Any, second: Any) -> Iterator[tuple[Any, Any]]:
    """The pairs of floats in two trees."""
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        for key in first:
            yield from _pairs(first[key], second.get(key))
    elif _holds_arrays(first) and isinstance(second, list | tuple):
        for pair in zip(first, second, strict=False):
            yield from _pairs(*pair)
    elif _is_float(first) or _is_float(second):
        yield first, second


def _place_of_array(log: Log, array: np.ndarray[Any, Any], here: Stack) -> Place | None:
    """An array from numpy(), and any slice of it, still lies in the tensor's storage."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if not isinstance(owner, Tensor) or min(array.strides, default=0) < 0:
        return None
    if str(owner.dtype) != f"torch.{array.dtype.name}":
        return None
    offset = (array.ctypes.data - owner.untyped_storage().data_ptr()) // array.itemsize
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return Place(log.place_of(owner, here).storage, owner.dtype, array.shape, strides, offset)


def _value_of(log: Log, x: Any, here: Stack, taken: Value | None) -> Value | None:
    if isinstance(x, Tensor):
        return log.value_of(log.place_of(x, here), here) if is_plain(x) else None
    array = np.asarray(x)
    if place := _place_of_array(log, array, here):
        return log.value_of(place, here)
    for export in reversed(log.exports):  # a copy, as from astype() or item()
        is_candidate = export is not taken and export.bits.size == array.size
        if is_candidate and np.array_equal(export.tensor().double().numpy().ravel(), array.ravel()):
            return export
    if array.dtype.kind not in "fciub":
        return None
    copy = torch.from_numpy(array.astype(array.dtype.name))
    return log.value_of(log.place_of(copy, here, True), here)


def _named_tolerances(arguments: Mapping[str, Any]) -> Tolerances | None:
    atol, rtol = arguments.get("atol"), arguments.get("rtol")
    if isinstance(atol, Real) and isinstance(rtol, Real):
        return float(atol), float(rtol)
    return None


def _arguments_of(function: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, Any]:
    """By name and in order, with defaults; or nothing, if the call is about to raise TypeError."""
    try:
        bound = inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return {}
    bound.apply_defaults()
    named = {**bound.arguments, **kwargs}
    for name, parameter in bound.signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            named.update({f"{name}[{i}]": x for i, x in enumerate(named.pop(name))})
        elif parameter.kind is parameter.VAR_KEYWORD:
            del named[name]
    return named


@cache
def _helpers_named(name: str, modules: int) -> list[FunctionType]:
    """`name` is the end of a function's dotted name. The count of modules only keys the cache."""
    *path, last = name.replace(":", ".").split(".")
    found = {}
    for module in list(sys.modules.values()):
        scope = getattr(module, "__dict__", {})
        owner = scope.get(path[-1]) if path else None
        function = (
            inspect.getattr_static(owner, last, None) if issubclass(type(owner), type) else None
        )
        for candidate in (scope.get(last), getattr(function, "__func__", function)):
            if type(candidate) is FunctionType:
                dotted = f".{candidate.__module__}.{candidate.__qualname__}"
                if dotted.endswith("." + ".".join([*path, last])):
                    found[candidate] = True
    return list(found)


def helpers_named(name: str) -> list[FunctionType]:
    return _helpers_named(name, len(sys.modules))


def _is_called_by_a_library() -> bool:
    """As gradcheck calls allclose, on Jacobians that the test never sees."""
    frame = sys._getframe()
    while frame.f_back:
        path = frame.f_code.co_filename
        if stack.role_of(path, frame.f_code.co_name) is stack.Role.PROJECT:
            return False
        is_passing_on = any(part in path for part in ("testing", "_dynamo", "_compile", "_device"))
        if path.startswith(stack.TORCH) and not is_passing_on:
            return True
        frame = frame.f_back
    return True


class Comparers:
    def __init__(self, follower: Follower, script: Sequence[bool] | None = None) -> None:
        """In a rerun, `script` says which calls held at first. They then do so again, unchecked."""
        self.follower, self.script = follower, script
        self.comparisons: list[Comparison] = []
        self.open: list[Comparison] = []  # those of the call in progress
        self.begin_call()

    def begin_call(self) -> None:
        self.in_setup = len(self.comparisons)  # how many the fixtures made
        self.outcomes: list[bool] = []

    def _take_sides(self, comparison: Comparison, first: Any, second: Any) -> bool:
        log = self.follower.log
        right = _value_of(log, second, comparison.stack, None)
        left = _value_of(log, first, comparison.stack, right)
        if left and right:
            comparison.sides = left, right
        comparison.reason = "one side is a sparse, quantised or wrapped tensor, or no array at all"
        return True

    def _note(self, name: str, first: Any, second: Any, tolerances: Any) -> list[Comparison]:
        here = stack.current()
        if here.is_in_check or not here.calls or _is_called_by_a_library():
            return []
        noted = []
        for pair in _pairs(first, second):
            comparison = Comparison(here, name, tolerances(*pair))
            if not self.follower.attempt_unobserved(self._take_sides, comparison, *pair):
                comparison.reason = self.follower.failure or comparison.reason
            noted.append(comparison)
        self.follower.log.exports.clear()
        return noted

    def _compare(
        self,
        name: str,
        run: Callable[[], Any],
        sides: Sequence[Any],
        tolerances: Callable[[Any, Any], Tolerances | None],
    ) -> Any:
        try:
            if self.follower.thread.is_paused:  # inside a helper, whose tolerances these may be
                for comparison in self.open:
                    comparison.tolerances = comparison.tolerances or tolerances(*sides[:2])
                noted = []
            else:
                noted = self._note(name, sides[0], sides[1], tolerances) if sides[1:] else []
        except Exception:  # such arguments are for the comparer itself to complain of
            noted = []
        if not noted:
            return run()
        self.comparisons += noted
        self.open, held = noted, False
        try:
            with self.follower.paused():
                result = run() if self.script is None else self._as_before(run)
            held = result is not False and result is not np.False_
            return result
        finally:
            self.open = []
            self.outcomes.append(held)
            for comparison in noted:
                comparison.held = held

    def _as_before(self, run: Callable[[], Any]) -> Any:
        """Nudged inputs may fail the test's own tolerance, which must not cut a rerun short."""
        assert self.script is not None
        held = self.script[len(self.outcomes)]
        try:
            result = run()
        except AssertionError:
            if held:
                return None
            raise
        return held if isinstance(result, bool | np.bool_) else result

    def _on_allclose(
        self, op: Any, x: Tensor, y: Tensor, rtol: float = 1e-5, atol: float = 1e-8, *rest: Any
    ) -> Any:
        tolerances = float(atol), float(rtol)
        return self._compare(
            "allclose", lambda: op(x, y, rtol, atol, *rest), (x, y), lambda *_: tolerances
        )

    def _on_standard(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        arguments = _arguments_of(function, args, kwargs)

        def tolerances(*pair: Any) -> Tolerances:
            if named := _named_tolerances(arguments):
                return named
            types = (getattr(x, "dtype", "float64") for x in pair)
            names = (str(dtype).removeprefix("torch.") for dtype in types)
            rtol, atol = default_tolerances(*(getattr(torch, name) for name in names))
            return atol, rtol

        sides = list(arguments.values())[:2]
        return self._compare(
            function.__name__, lambda: function(*args, **kwargs), sides, tolerances
        )

    def _on_helper(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """It compares its first two arguments that are arrays, or that hold them."""
        arguments = _arguments_of(function, args, kwargs)
        sides = [x for x in arguments.values() if _is_array(x) or _holds_arrays(x)]
        named = _named_tolerances(arguments)
        return self._compare(
            function.__name__, lambda: function(*args, **kwargs), sides, lambda *_: named
        )

    @contextmanager
    def noting(self, helpers: Sequence[str]) -> Iterator[None]:
        hooks: dict[Any, Any] = {
            f: self._on_helper for name in helpers for f in helpers_named(name)
        }
        hooks[torch.testing.assert_close] = self._on_standard
        hooks[np.testing.assert_allclose] = self._on_standard
        self.follower.on_allclose = self._on_allclose
        with ExitStack() as undo:
            undo.callback(setattr, self.follower, "on_allclose", None)
            for function, hook in hooks.items():
                if type(function) is FunctionType:  # and not a mock
                    undo.enter_context(intercepting(function, uncompiled(hook)))
            yield
