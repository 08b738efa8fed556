"""Calling the reference: in its own types, in double, as a control, and for a check by reruns."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from importlib import import_module
from typing import Any

import numpy as np

from .._arrays.copies import Layout
from .._arrays.kinds import (
    as_output,
    at_least_single,
    in_double,
    is_array,
    is_inexact,
    is_jax,
    is_plain,
    kept,
)
from .._arrays.random_state import RandomState, generators_held_by
from .._arrays.steps import Hook, follow_jax, follow_numpy
from .._arrays.trees import leaves, map_leaves, paired_with
from .._binding import c
from .._binding.report import Report
from .._binding.views import is_tensor
from .._host.memory import is_out_of_memory
from .controls import Upcasts, control_hook
from .inputs import Arguments, Inputs, Values
from .state import State, changed_paths, given_arrays, partners_of
from .weights import arrays_held_by, share_memory


def _pytorch() -> Any:
    from .._torch import api

    return api


@contextmanager
def unless_refused() -> Iterator[None]:
    """Few FFTs or solvers take 16 bits, and few functions of PyTorch take NumPy's arrays."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise


def _jax_in_double() -> Any:
    jax = sys.modules["jax"]
    return (jax if hasattr(jax, "enable_x64") else import_module("jax.experimental")).enable_x64(
        True
    )


def _full_products() -> Any:
    """JAX's f32 products default to TF32 on a GPU, and to bf16 on a TPU."""
    jax = sys.modules.get("jax")
    return jax.default_matmul_precision("highest") if jax else nullcontext()


def _agree(y: Any, truth: Any) -> bool:
    """To 1e-12 of the typical value, which is what is left of double's bits after a long sum."""
    y = np.asarray(y.cpu().double() if is_tensor(y) else y)
    sizes = np.abs(truth[np.isfinite(truth)])
    room = 1e-12 * (np.median(sizes[:: len(sizes) // 999 + 1]) if len(sizes) else 0)
    return bool(np.allclose(y, truth, rtol=1e-12, atol=room, equal_nan=True))


class Reference:
    def __init__(
        self,
        function: Callable[..., Any],
        holders: Sequence[object],
        inputs: Inputs,
        is_pure: bool = False,
    ) -> None:
        """One that `is_pure` writes to no tensor but its own, so its ops need not be watched."""
        self.function, self.holders, self.inputs = function, holders, inputs
        self.is_pure = is_pure
        self.generators = generators_held_by(*holders)
        self.layout: dict[str, Any] = {}  # the kernel's outputs, whose names and order these take
        self.state = State()
        self.framework = "torch" if any(map(is_tensor, inputs.arrays)) else ""
        self.is_random = self.never_upcasts = False
        self.written_held: list[Any] = []  # NumPy's, which no ledger puts back

    @contextmanager
    def _undisturbing(self) -> Iterator[Any]:
        """A reference may draw random numbers, or update a module's statistics."""
        with ExitStack() as undo:
            undo.enter_context(np.errstate(all="ignore"))
            undo.enter_context(RandomState(self.generators))
            for x in self.written_held:
                undo.callback(np.copyto, x, x.copy())
            may_be_pytorch = "torch" in sys.modules and self.framework in ("", "torch")
            yield (
                undo.enter_context(_pytorch().leaving_no_trace(*self.holders))
                if may_be_pytorch and not self.is_pure
                else None
            )

    def _outputs(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        results = paired_with(self.layout, self.function(*args, **kwargs))
        return results | self.state.read((args, kwargs), 1)

    def _call(
        self, values: Values, widen: Callable[[Any], Any] | None = None, follow: Any = None
    ) -> list[Any]:
        arrays = self.inputs.copies(values)

        def call(own: list[Any]) -> dict[str, Any]:
            args, kwargs = self.inputs.arguments(own, values)
            return self._outputs(*args, **kwargs)

        with self._undisturbing():
            arrays = [widen(x) for x in arrays] if widen else arrays
            results = follow(call, arrays) if follow else call(arrays)
            return [kept(results[name]) for name in self.names()]

    def names(self) -> list[str]:
        return [name for name, y in self.layout.items() if y is not None] + self.state.names()

    # ---- Its habits ----

    def observe(self, kernel: Sequence[object]) -> tuple[Any, dict[str, Any]] | None:
        """Calls it once as it is. That shows its framework, whether it draws random numbers or
        upcasts, and what it writes in place. Returns copies of its results and of that
        state; or None if it refuses its own types."""
        given, upcasts = self.inputs.given, Upcasts()
        args, kwargs = self.inputs.arguments(self.inputs.copies(given), given)
        held = arrays_held_by(self.holders)
        before = {name: x.copy() for name, x in held.items() if not is_tensor(x)}
        with unless_refused(), self._undisturbing() as ledger:
            random = RandomState(self.generators)
            if self.framework == "torch":
                results = _pytorch().follow_calls(
                    lambda _: self.function(*args, **kwargs), [], upcasts
                )
            else:
                results = self.function(*args, **kwargs)
            self.is_random = random.has_advanced()
            written = {
                name: x
                for name, x in held.items()
                if (
                    ledger and x.untyped_storage().data_ptr() in ledger.written
                    if is_tensor(x)
                    else x.tobytes() != before[name].tobytes()
                )
            }
            self._take_state(results, (args, kwargs), written, kernel)
            self._take_framework(results, upcasts)
            state = {name: kept(y) for name, y in self.state.read((args, kwargs), 1).items()}
            copies = map_leaves(lambda y: kept(y) if is_array(y) else y, results)
            for name, x in ((name, x) for name, x in written.items() if not is_tensor(x)):
                self.written_held.append(x)
                x[...] = before[name]
            return copies, state
        return None

    def _take_state(
        self, results: Any, arguments: Arguments, written: dict[str, Any], kernel: Sequence[object]
    ) -> None:
        """An input that is overwritten and then returned is the result, and no state."""
        returned = [y for y in leaves(results) if is_array(y) and is_plain(y) and not is_jax(y)]

        def is_returned(x: Any) -> bool:
            return not is_jax(x) and any(
                Layout.of(x).span == Layout.of(y).span and share_memory(x, y) for y in returned
            )

        after = given_arrays(Inputs(*arguments))
        paths = changed_paths(given_arrays(self.inputs), arguments)
        self.state.returned = [path for path in paths if is_returned(after[path])]
        self.state.paths = [path for path in paths if path not in self.state.returned]
        self.state.held = partners_of(
            {name: x for name, x in written.items() if not is_returned(x)}, kernel
        )

    def _take_framework(self, results: Any, upcasts: Upcasts) -> None:
        arrays = leaves(results)
        if self.framework != "torch":
            self.framework = (
                "torch"
                if any(map(is_tensor, arrays))
                else "jax"
                if any(map(is_jax, arrays))
                else "numpy"
            )
        self.never_upcasts = (
            self.framework == "torch" and any(map(is_tensor, arrays)) and not upcasts.is_seen
        )

    def watch_for_upcasts(self) -> None:
        """PyTorch's were seen in the first call. NumPy and JAX need one of their own."""
        if self.framework in ("numpy", "jax") and any(
            is_inexact(x) and x.dtype.itemsize == 2 for x in self.inputs.arrays
        ):
            upcasts = Upcasts()
            with unless_refused():
                self._call(self.inputs.given, follow=self._following(upcasts))
                self.never_upcasts = not upcasts.is_seen

    def _following(self, hook: Hook) -> Callable[..., Any]:
        follow = {"numpy": follow_numpy, "jax": follow_jax}.get(
            self.framework
        ) or _pytorch().follow_ops
        return lambda function, arrays: follow(function, arrays, hook)

    def is_cached(self) -> bool:
        """Whether it returns an array that it holds and does not write to."""
        given = self.inputs.given
        held = [
            x
            for x in arrays_held_by(self.holders).values()
            if not any(x is y for y in self.written_held)
        ]
        with unless_refused(), self._undisturbing():
            args, kwargs = self.inputs.arguments(self.inputs.copies(given), given)
            results = [
                y
                for y in leaves(self.function(*args, **kwargs) if held else ())
                if isinstance(y, np.ndarray)
            ]
            return any(share_memory(x, y) for x in held for y in results)
        return False

    # ---- Its results ----

    def plain(self, values: Values) -> list[Any] | None:
        with unless_refused():
            return self._call(values)
        return None

    @contextmanager
    def _widening(self) -> Iterator[None]:
        with ExitStack() as stack:
            if "jax" in sys.modules and self.framework != "torch":
                stack.enter_context(_jax_in_double())
                stack.enter_context(_full_products())
            if "torch" in sys.modules and self.framework in ("", "torch"):
                stack.enter_context(self.state.in_double())
                stack.enter_context(_pytorch().InDouble())
            yield

    def in_double(self, values: Values, follow: Any = None) -> list[Any]:
        def widened(call: Callable[[list[Any]], Any], arrays: list[Any]) -> Any:
            with self._widening():
                arrays = [in_double(x) for x in arrays]
                results = follow(call, arrays) if follow else call(arrays)
                return {
                    name: kept(y) if any(y is x for _, x in self.state.held.values()) else y
                    for name, y in results.items()
                }

        return self._call(values, follow=widened)

    def in_single(self, values: Values) -> list[Any]:
        """For one that refuses doubles, as JAX's scan does if its carry is f32."""
        with _full_products():
            return self._call(values, at_least_single)

    def control(self, values: Values, control: int, dtype: str) -> list[Any]:
        def follow(function: Callable[..., Any], arrays: list[Any]) -> Any:
            if self.framework == "jax":
                arrays = [sys.modules["jax"].numpy.asarray(x) for x in arrays]
            hook = control_hook(control, dtype, arrays, self.framework == "numpy")
            return self._following(hook)(function, arrays)

        return self.in_double(values, follow)

    def _tensors(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        results = self._outputs(*args, **kwargs)
        if not all(map(is_tensor, results.values())):
            raise NotImplementedError("a number or an array that left PyTorch cannot be traced")
        return {name: as_output(y) for name, y in results.items()}

    def _traced(self) -> Callable[..., Any]:
        """A function that holds what this one does, so that a ledger finds it."""

        def traced(*args: Any, **kwargs: Any) -> dict[str, Any]:
            return self._tensors(*args, **kwargs)

        traced.__wrapped__ = self.holders  # type: ignore[attr-defined]
        return traced

    def by_tape(self, values: Values) -> list[Any]:
        args, kwargs = self.inputs.arguments(self.inputs.copies(values), values)
        exact: list[Any] = _pytorch().exact(self._traced(), args, kwargs)
        return exact

    def source_of_truth(self, truths: list[Any] | None) -> Callable[[Values], list[Any]]:
        """A call with doubles is far cheaper than a new recording. It serves if it gives what the
        first check took for the truth, as it does unless the function looks at its types."""
        if truths is None:
            try:
                self.in_double(self.inputs.given)
            except TypeError:
                return self.in_single
            return self.in_double
        with unless_refused():
            if all(map(_agree, self.in_double(self.inputs.given), truths)):
                return self.in_double
        return self.by_tape

    def check(
        self, actual: list[Any], values: Values, words: dict[str, Any], options: c.Options
    ) -> Report | None:
        """What `check` makes of the kernel's outputs, or None if it cannot trace the function."""
        if "torch" not in sys.modules or self.framework not in ("", "torch"):
            return None
        if not self.framework and self.inputs.arrays:  # it may only have refused 16 bits
            with suppress(TypeError, AttributeError):
                self.in_single(values)
                return None
        is_given = values is self.inputs.given
        args, kwargs = self.inputs.arguments(
            values.arrays if is_given else self.inputs.copies(values), values
        )
        named = dict(zip(self.names(), actual, strict=True))
        try:
            report: Report = _pytorch().check(
                named, self._traced(), args, {**words, "kwargs": kwargs}, options, warns=is_given
            )
        except NotImplementedError:
            return None
        except RuntimeError as error:  # as an f32 module's, for a bf16 input
            if is_out_of_memory(error) or self.plain(values) is not None:
                raise
            return None
        return report
