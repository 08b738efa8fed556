"""The two kinds of reference: one that PyTorch can trace, and any other."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arrays.kinds import as_output, at_least_single, in_double, kept
from .._arrays.trees import map_leaves, paired_with
from .._binding.report import Report
from .._binding.views import is_tensor
from .inputs import Inputs


@contextmanager
def _undisturbing(function: Callable[..., Any]) -> Iterator[None]:
    """A reference may draw random numbers, or update a module's statistics."""
    with ExitStack() as stack:
        stack.enter_context(np.errstate(all="ignore"))
        if "torch" in sys.modules:
            from . import pytorch

            stack.enter_context(pytorch.leaving_no_trace(function))
        yield


@contextmanager
def _in_double() -> Iterator[None]:
    with ExitStack() as stack:
        if jax := sys.modules.get("jax"):
            stack.enter_context(jax.enable_x64(True))
        if "torch" in sys.modules:
            from . import pytorch

            stack.enter_context(pytorch.InDouble())
        yield


def _agree(y: Any, truth: Any) -> bool:
    """To 1e-12 of the typical value, which is what is left of double's bits after a long sum."""
    y = np.asarray(y.double().cpu())
    sizes = np.abs(truth[np.isfinite(truth)])
    room = 1e-12 * (np.median(sizes[:: len(sizes) // 999 + 1]) if len(sizes) else 0)
    return bool(np.allclose(y, truth, rtol=1e-12, atol=room, equal_nan=True))


def _address(y: Any) -> int:
    return int(y.data_ptr() if is_tensor(y) else y.ctypes.data)


class Habits(NamedTuple):
    is_random: bool = False
    never_upcasts: bool = False


@dataclass(frozen=True)
class Reference:
    function: Callable[..., Any]
    actual: Mapping[str, Any]  # the kernel's outputs, whose names and order the results take
    is_traced: bool = False

    def __call__(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        paired = paired_with(self.actual, self.function(*args, **kwargs))
        return {name: as_output(y) for name, y in paired.items()}

    def plain(self, inputs: Inputs) -> list[Any] | None:
        """In its own types, if it runs in them: few FFTs or solvers take 16 bits."""
        try:
            with _undisturbing(self.function):
                return [kept(y) for y in inputs.call(self).values()]
        except Exception:
            return None

    def is_cached(self, given: Inputs) -> bool:
        """Whether other inputs get the very same array from it, with the same values."""
        with suppress(Exception), _undisturbing(self.function):  # as in `plain`
            results = given.call(self)
            before = [kept(y) for y in results.values()]
            again = given.scaled(0.75).call(self)
            return any(
                _address(x) == _address(y) and 0 not in x.shape and bool((copy == y).all())
                for x, copy, y in zip(results.values(), before, again.values(), strict=True)
            )
        return False

    def habits(self, inputs: Inputs) -> Habits:
        """Only a PyTorch function shows them."""
        if "torch" not in sys.modules:
            return Habits()
        from . import pytorch

        def watched(*args: Any, **kwargs: Any) -> Habits:
            with _undisturbing(self.function), pytorch.Watcher() as seen:
                self.function(*args, **kwargs)
                return Habits(seen.has_drawn_random_numbers(), self.is_traced and not seen.upcasts)

        try:
            habits: Habits = inputs.call(watched)
        except Exception:  # as in `plain`
            return Habits()
        return habits

    def rounded(self, inputs: Inputs, dtype: str) -> list[Any]:
        """A PyTorch function, with each op's result rounded to "f16" or "bf16"."""
        from . import pytorch

        def call(*args: Any, **kwargs: Any) -> Any:
            with _undisturbing(self.function), pytorch.Rounding(dtype):
                return self(*args, **kwargs)

        return [kept(y) for y in inputs.call(call).values()]

    def in_double(self, inputs: Inputs) -> list[Any]:
        def widened(*args: Any, **kwargs: Any) -> list[Any]:
            with _undisturbing(self.function), _in_double():
                args, kwargs = map_leaves(in_double, (args, kwargs))
                results = self(*args, **kwargs)
            return [kept(y) for y in results.values()]

        exact: list[Any] = inputs.call(widened)
        return exact

    def in_single(self, inputs: Inputs) -> list[Any]:
        """For one that refuses doubles, as JAX's scan does if its carry is f32."""

        def widened(*args: Any, **kwargs: Any) -> list[Any]:
            with _undisturbing(self.function):
                args, kwargs = map_leaves(at_least_single, (args, kwargs))
                return [kept(y) for y in self(*args, **kwargs).values()]

        exact: list[Any] = inputs.call(widened)
        return exact

    def by_tape(self, inputs: Inputs) -> list[Any]:
        from . import pytorch

        return pytorch.exact(self, inputs.args, inputs.kwargs)

    def source_of_truth(
        self, inputs: Inputs, first: Report | None
    ) -> Callable[[Inputs], list[Any]]:
        """A call with doubles is far cheaper than a new recording. It serves if it gives what the
        first check took for the truth, as it does unless the function looks at its types."""
        if first is None:
            return self.in_double if self._takes_doubles(inputs) else self.in_single
        truths = first.reference if len(self.actual) > 1 else [first.reference]
        with suppress(Exception):
            if all(map(_agree, self.in_double(inputs), truths)):
                return self.in_double
        return self.by_tape

    def first_check(self, inputs: Inputs, words: dict[str, Any]) -> Report | None:
        """What `check` makes of the kernel's outputs, or None if it cannot trace the function."""
        if "torch" not in sys.modules:
            return None
        arrays = inputs.arrays()
        if arrays and not any(map(is_tensor, arrays)) and not self._needs_tensors(inputs):
            return None
        from . import pytorch

        try:
            words = {**words, "kwargs": inputs.kwargs}
            return pytorch.check(dict(self.actual), self._giving_tensors, inputs.args, words)
        except NotImplementedError:
            return None

    def _giving_tensors(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        results = self(*args, **kwargs)
        if not all(map(is_tensor, results.values())):
            raise NotImplementedError("a number or an array that left PyTorch cannot be traced")
        return results

    def _takes_doubles(self, inputs: Inputs) -> bool:
        try:
            self.in_double(inputs)
        except TypeError:
            return False
        return True

    def _needs_tensors(self, inputs: Inputs) -> bool:
        """A function that takes NumPy's or JAX's arrays as they are is not PyTorch's."""
        try:
            self.in_single(inputs)
        except (TypeError, AttributeError):
            return True
        return False
