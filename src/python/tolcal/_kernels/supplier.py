"""Answering the library's requests for runs."""

from collections.abc import Callable
from ctypes import c_bool, c_double
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._arrays.kinds import as_output, is_inexact, real_parts
from .._arrays.trees import paired_with
from .._binding import c
from .._binding.options import warn, with_remarks
from .._binding.report import CACHED, Report
from .._binding.views import View, view_of
from .._host.memory import free_host_bytes, is_out_of_memory, too_little_memory
from .inputs import Inputs, Values
from .kernel import Kernel, Result, changed_by_it_alone, in_order
from .reference import Reference, unless_refused
from .weights import Weights

BYTES_FOR_AN_OUTPUT = 200  # through 7 nudged runs; `make bench` measures it
SURELY_FITS = 1 << 28


@dataclass
class Run:
    """What is known of the outputs on one set of inputs."""

    actual: list[Any] = field(default_factory=list)
    exact: list[Any] = field(default_factory=list)
    plain: list[Any] | None = field(default_factory=list)  # None if the reference refuses its types
    is_hasty: bool = False


def _as_list(arrays: Any, count: int) -> list[Any]:
    return list(arrays) if count > 1 else [arrays]


class Supplier:
    """Call `begin`, and then hand it to `runs.judge`."""

    def __init__(
        self, kernel: Kernel, reference: Reference, words: dict[str, Any], options: c.Options
    ) -> None:
        """`words` are for the check by reruns."""
        self.kernel, self.reference, self.words = kernel, reference, words
        self.options = with_remarks(options, [], equal_nan=True)  # the judge has its own rule
        self.inputs: Inputs = kernel.inputs
        self.weights = Weights(kernel.holders, reference.holders, self.inputs.arrays)
        self.first: Report | None = None
        self.first_result: Result | None = None  # until the library has asked for it
        self.aliased: list[str] = []
        self.given, self.last = Run(), Run()
        self.values = self.inputs.given
        self.views: list[list[View]] = []

    def begin(self, result: Result | None = None) -> None:
        """Makes the first calls, unless the kernel's `result` is known."""
        reference = self.reference
        observed = reference.observe(self.kernel.holders)
        result = self.first_result = result or self.kernel.call(self.inputs.given, reference.state)
        reference.layout = {name: None if y is None else True for name, y in result.outputs.items()}
        self.names, self.aliased = reference.names(), list(result.aliased)
        if not self.names:
            raise ValueError(
                "the kernel returns nothing, and the reference writes nothing to compare"
            )
        self.given.plain = None
        if observed:
            outputs = paired_with(reference.layout, observed[0])
            self.given.plain = [as_output(y) for y in (*outputs.values(), *observed[1].values())]
        reference.watch_for_upcasts()
        count = len(self.names)
        self.passed, self.resolutions = (c_bool * count)(), (c_double * count)()
        self.allowances = (c.Array * count)()

    # ---- The parts of a run ----

    def values_for(self, asked: c.NudgedRun) -> Values:
        if not asked.variant and not asked.nudging.run:
            return self.inputs.given
        values = self.inputs.values_of(asked.inputs, asked.layouts)
        shapes = [[(x.shape, x.strides) for x in each.layouts] for each in (values, self.values)]
        if shapes[0] == shapes[1]:  # so that the kernel keeps its buffers
            values = Values(values.arrays, self.values.layouts, values.lengths)
        return values

    def run_kernel(self, asked: c.NudgedRun) -> Result:
        result, self.first_result = self.first_result, None
        # A mask of dropout must stay. A kernel's own chance is noise, and must not.
        stream = 0 if self.reference.is_random else asked.nudging.run
        return result or self.kernel.call(
            self.values, self.reference.state, asked.nudging.run, stream
        )

    @cached_property
    def truth(self) -> Callable[[Values], list[Any]]:
        return self.reference.source_of_truth(None if self.first is None else self.given.exact)

    def _exact(self, run: Run, is_hasty: bool) -> list[Any]:
        run.is_hasty = is_hasty and self.first is not None
        if run.is_hasty:
            with unless_refused():
                return self.reference.in_double(self.values)
        return self.truth(self.values)

    def _take_check(self, report: Report, run: Run) -> None:
        count = len(self.names)
        self.passed[:], self.resolutions[:] = list(report.passes), list(report.resolutions)
        self.allowance_views = [view_of(x) for x in _as_list(report.allowance, count)]
        self.allowances[:] = [view.struct for view in self.allowance_views]
        run.exact, run.is_hasty = _as_list(report.reference, count), False
        for i, y in enumerate(run.actual):  # that check holds integers as doubles
            plain = run.plain[i] if run.plain else y
            if not is_inexact(y) or not is_inexact(plain):
                run.exact[i] = run.exact[i].astype(np.int64)
            if not is_inexact(y) and is_inexact(plain):
                run.plain = None

    def _check(self, asked: c.NudgedRun, run: Run) -> None:
        is_first = run is self.given
        if not is_first and (
            self.first is None or [y.shape for y in run.actual] != [y.shape for y in run.exact]
        ):
            return
        words = self.words | {"false_alarm": asked.false_alarm}
        report = self.reference.check(run.actual, self.values, words, self.options)
        if report is not None:
            self._take_check(report, run)
        elif not is_first:
            raise NotImplementedError("the reference cannot be traced on these inputs")
        if is_first:
            self.first, asked.cannot_check = report, report is None
            self._prepare_for_nudges()

    def _prepare_for_nudges(self) -> None:
        sizes = [int(np.prod(y.shape)) for y in self.given.actual]
        needed = BYTES_FOR_AN_OUTPUT * sum(sizes)
        if not self.first and needed > SURELY_FITS and needed > (free := free_host_bytes()):
            largest = self.given.actual[sizes.index(max(sizes))]
            raise too_little_memory(
                needed, free, f"judging an output of shape {list(largest.shape)}"
            )
        if self.first is not None:
            return
        if by_hand := self.words.keys() & {"atol", "rtol", "slack"}:
            raise TypeError(
                f"{min(by_hand)} needs a reference that PyTorch can trace; give precision instead"
            )
        if self.reference.is_cached():
            warn(CACHED)
        self._doubt_types()

    def _doubt_types(self) -> None:
        """A kernel's own output type sets its limit, so one that is too coarse would pass
        unseen."""
        sizes = [real_parts(x).dtype.itemsize for x in self.inputs.arrays if is_inexact(x)]
        for y, plain in zip(self.given.actual, self.given.plain or (), strict=False):
            if (
                is_inexact(y)
                and is_inexact(plain)
                and y.dtype.itemsize < min([plain.dtype.itemsize, *sizes])
            ):
                warn(
                    f"The kernel gave {y.dtype}, and is allowed that rounding, though the "
                    f"reference gives {plain.dtype}. If that is meant, end the reference with the "
                    "same cast."
                )

    # ---- A request ----

    def make_run(self, asked: c.NudgedRun) -> tuple[list[Any], list[Any], list[Any] | None]:
        """The kernel's outputs, the exact ones and the plain ones, as far as they are wanted."""
        self.values = self.values_for(asked)
        if self.values is self.inputs.given and not asked.weights.run:
            self.last = self.given
        elif not asked.has_same_inputs:
            self.last = Run()
        run, wants = self.last, asked.wants
        if wants & c.WANTS_KERNEL:
            result = self.run_kernel(asked)
            run.actual = in_order(result, self.reference.layout, self.reference.state)
            asked.overrun = c.as_message(result.overrun)
            asked.changed = c.as_message(changed_by_it_alone(result, self.reference.state))
        plain = None
        if asked.rounded_to:
            plain = self.reference.control(
                self.values, asked.control, c.dtype_word(asked.rounded_to)
            )
        elif wants & c.WANTS_PLAIN and run.plain == []:
            run.plain = self.reference.plain(self.values)
        if wants & c.WANTS_CHECK:
            self._check(asked, run)
        if not run.exact or (run.is_hasty and not wants & c.WANTS_HASTE):
            run.exact = self._exact(run, bool(wants & c.WANTS_HASTE))
        if wants & c.WANTS_PLAIN and not asked.rounded_to:
            plain = run.plain
        return run.actual if wants & (c.WANTS_KERNEL | c.WANTS_CHECK) else [], run.exact, plain

    def __call__(self, asked: c.NudgedRun) -> int:
        is_first = self.first_result is not None
        self.views = []
        try:
            asked.weight_count = self.weights.count(asked.weights) if asked.weights.run else 0
            if asked.weights.run and not asked.weight_count:
                return c.MISMATCH
            with self.weights.nudged(asked.weights):
                self.views = [[view_of(y) for y in arrays or ()] for arrays in self.make_run(asked)]
        except Exception as error:
            if is_first or is_out_of_memory(error):
                raise
            asked.text = c.as_message(self.describe(error))
            return c.MISMATCH
        for to, views in zip((asked.actual, asked.exact, asked.plain), self.views, strict=True):
            for i, view in enumerate(views[: len(self.names)]):
                to[i] = view.struct
        return c.OK

    def describe(self, error: Exception) -> str:
        return f"{type(error).__name__}: {error}".removesuffix(": ")
