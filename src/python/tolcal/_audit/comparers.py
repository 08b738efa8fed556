"""Intercepting the functions that compare: PyTorch's, NumPy's, JAX's and the suite's own."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from numbers import Real
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import numpy.testing

from . import stack
from .assertions import assertion_of
from .comparison import Comparison, Tolerances
from .intercept import intercepting, replacing, uncompiled
from .notebook import Notebook, TolerancesOf, holds_arrays, is_array, pairs_in

__tracebackhide__ = True

Function = Callable[..., Any]
Pairs = list[tuple[Any, Any]]

_signatures: dict[CodeType | Function, inspect.Signature] = {}


def _arguments_of(function: Function, args: Any, kwargs: Any) -> dict[str, Any]:
    """By name and in order, with defaults; or nothing, if the call is about to raise TypeError."""
    key = getattr(function, "__code__", function)
    if key not in _signatures:
        _signatures[key] = inspect.signature(function)
    try:
        bound = _signatures[key].bind(*args, **kwargs)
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


def _named_tolerances(arguments: Mapping[str, Any]) -> Tolerances | None:
    atol, rtol = arguments.get("atol"), arguments.get("rtol")
    if isinstance(atol, Real) and isinstance(rtol, Real):
        return Tolerances(float(atol), float(rtol))
    if isinstance(decimal := arguments.get("decimal"), int):  # as NumPy counts them
        return Tolerances(1.5 * 10.0**-decimal, 0)
    return None


def _pytorchs_tolerances(*pair: Any) -> Tolerances:
    from .._torch import private

    names = (str(getattr(x, "dtype", "float64")).removeprefix("torch.") for x in pair)
    return Tolerances(
        *private.default_tolerances(*(getattr(sys.modules["torch"], n) for n in names))
    )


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


@cache
def _computes(path: str) -> bool:
    """Whether that file of a library does more than pass a test's own comparison on."""
    is_passing_on = any(part in path for part in ("testing", "_dynamo", "_compile", "_device"))
    return not is_passing_on and (stack.is_in("torch", path) or stack.is_in("numpy", path))


def _is_called_by_the_project() -> bool:
    """And not as gradcheck calls allclose, on Jacobians that the test never sees."""
    for frame, role in stack.frames():
        if role is not stack.Role.LIBRARY or _computes(frame.f_code.co_filename):
            return role not in (stack.Role.LIBRARY, stack.Role.CHECK)
    return False


def _pairs_of_helper(arguments: dict[str, Any]) -> Pairs:
    """Its first two arguments that hold arrays are the sides, unless it takes a list of pairs."""
    held = {name: x for name, x in arguments.items() if is_array(x) or holds_arrays(x)}
    groups = list(held.values())
    if len(groups) == 1 and isinstance(groups[0], list | tuple) and not is_array(groups[0][0]):
        groups = list(groups[0])
    elif len(groups) > 1 and (is_array(groups[0]) or not all("[" in name for name in held)):
        return list(pairs_in(*groups[:2]))
    pairs = (group for group in groups if isinstance(group, list | tuple) and len(group) == 2)
    return [each for pair in pairs for each in pairs_in(*pair)]


class Comparers:
    def __init__(self, notebook: Notebook, script: Sequence[bool] | None = None) -> None:
        """In a rerun, `script` says which calls held at first. They then do so again, unchecked."""
        self.notebook, self.script = notebook, script
        self.open: list[Comparison] = []  # those of the call in progress
        self.outcomes: list[bool] = []

    def _prepare(self, name: str, pairs: Callable[[], Pairs], of: TolerancesOf) -> list[Comparison]:
        follower = self.notebook.follower
        try:
            if self.open:  # inside a helper, whose tolerances these may be
                for comparison in (each for each in self.open if not each.tolerances):
                    comparison.tolerances = of(*pairs()[0])
            elif not (follower and follower.thread.is_paused) and _is_called_by_the_project():
                return self.notebook.prepare(name, pairs(), of)
        except Exception:  # such arguments are for the comparer itself to complain of
            pass
        return []

    def _compare(self, noted: list[Comparison], run: Callable[[], Any]) -> Any:
        if not noted:
            return run()
        self.open, held = noted, False
        try:
            with self.notebook.paused():
                result = run() if self.script is None else self._as_before(run)
            is_truth = isinstance(result, bool | np.bool_) or getattr(result, "dtype", None) == bool  # noqa: E721
            held = not is_truth or bool(np.mean(result) > 0.5)
            return result
        finally:
            self.open = []
            self.outcomes.append(held)
            for comparison in noted:
                comparison.held = held
            self.notebook.add(noted)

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

    def _is_asserted(self, name: str) -> bool:
        """A library that insists on equal arguments is not testing anything."""
        if self.open:
            return True
        assertion = assertion_of(stack.project_frames(), name)
        return assertion is not None and not (name == "equal" and assertion.is_guard)

    def on_op(self, op: Any, x: Any, y: Any, *rest: Any, **kwargs: Any) -> Any:
        """torch.allclose or torch.equal."""
        name = op.overloadpacket.__name__
        rtol, atol = (*rest[:2], *(1e-5, 1e-8)[len(rest) :]) if name == "allclose" else (0, 0)

        def pairs() -> Pairs:
            return list(pairs_in(x, y)) if name == "allclose" or self._is_asserted(name) else []

        noted = self._prepare(name, pairs, lambda *_: Tolerances(float(atol), float(rtol)))
        return self._compare(noted, lambda: op(x, y, *rest, **kwargs))

    def _on_standard(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        """One that returns its answer may be a step of some computation, and no test of it."""
        name, arguments = function.__name__, _arguments_of(function, args, kwargs)
        case = arguments.pop("self", None)

        def pairs() -> Pairs:
            is_a_test = name.startswith("assert") or self._is_asserted(name)
            return list(pairs_in(*list(arguments.values())[:2])) if is_a_test else []

        def tolerances(*pair: Any) -> Tolerances:
            atol, rtol = _named_tolerances(arguments) or _pytorchs_tolerances(*pair)
            return Tolerances(
                max(atol, getattr(case, "precision", 0)), max(rtol, getattr(case, "rel_tol", 0))
            )

        noted = self._prepare(name, pairs, tolerances)
        for comparison in noted:
            comparison.allows_outliers = name == "isclose"
        return self._compare(noted, lambda: function(*args, **kwargs))

    def _on_helper(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Given anything but two arrays, the comparisons that it is seen to make come first."""
        arguments = _arguments_of(function, args, kwargs)
        named = _named_tolerances(arguments)
        noted = self._prepare(
            function.__name__, lambda: _pairs_of_helper(arguments), lambda *_: named
        )
        if sum(map(is_array, arguments.values())) >= 2:
            return self._compare(noted, lambda: function(*args, **kwargs))
        count = len(self.notebook.comparisons)
        result = function(*args, **kwargs)
        if len(self.notebook.comparisons) == count:
            self.notebook.add(noted)
        return result

    def _standard_functions(self) -> list[Any]:
        testing = np.testing
        found: list[Any] = [testing.assert_allclose, testing.assert_array_almost_equal]
        found += [
            testing.assert_almost_equal,
            inspect.unwrap(np.allclose),
            inspect.unwrap(np.isclose),
        ]
        if self.notebook.follower:
            from .._torch import private

            found += [
                sys.modules["torch"].testing.assert_close,
                private.assert_equal_of_test_case(),
            ]
        return found

    @contextmanager
    def noting(self, helpers: Sequence[str]) -> Iterator[None]:
        on_helper, on_standard = uncompiled(self._on_helper), uncompiled(self._on_standard)
        hooks = {f: on_helper for name in helpers for f in helpers_named(name)}
        hooks |= dict.fromkeys(self._standard_functions(), on_standard)
        with ExitStack() as undo:
            for function, hook in hooks.items():
                if type(function) is FunctionType:  # and not a mock
                    undo.enter_context(intercepting(function, hook))
            if jnp := sys.modules.get("jax.numpy"):  # whose allclose is compiled
                own = jnp.allclose
                undo.enter_context(
                    replacing(jnp, "allclose", lambda *a, **k: on_standard(own, *a, **k))
                )
            yield
