"""Handing runs to the library's judge."""

import ctypes
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arrays.kinds import as_output, is_inexact
from .._binding import c
from .._binding.callbacks import Callback, call_library
from .._binding.report import Report
from .._binding.views import View, view_of
from .._binding.words import make_spec
from .precision import make_precision
from .report import KernelReport


class Run(NamedTuple):
    """The outputs of one run, as lists of arrays in one order."""

    actual: Sequence[Any]
    exact: Sequence[Any]
    plain: Sequence[Any] | None = None


@dataclass(frozen=True)
class Subject:
    """What the judge is told of a kernel, beside its runs."""

    names: Sequence[str]  # of its outputs
    inputs: Sequence[Any]
    first: Report | None  # of the check on the given inputs, if the reference could be traced
    precision: Any = None
    false_alarm: float | None = None
    still: str = ""
    never_upcasts: bool = False  # the reference is known to keep 16-bit values in 16 bits


# Gives a run whose `plain` has each op rounded to the type of that name.
RoundedRun = Callable[[c.Nudging, str], Run]


class _Answers:
    def __init__(
        self, count: int, make_run: Callable[[c.Nudging], Run], rounded: RoundedRun | None
    ) -> None:
        self.make_run, self.rounded = make_run, rounded
        self.count = count
        self.views: list[list[View]] = []

    def __call__(self, asked: c.NudgedRun) -> int:
        try:
            nudging = c.Nudging.from_buffer_copy(asked.nudging)
            if not asked.rounded_to:
                run = self.make_run(nudging)
            elif self.rounded:
                name = c.library.tolcal_word_text(b"dtype", asked.rounded_to).decode()
                run = self.rounded(nudging, name)
            else:
                return c.MISMATCH
            self.views = [[view_of(y) for y in arrays or ()] for arrays in run]
        except Exception as error:
            if isinstance(error, MemoryError) or not asked.nudging.run:
                raise
            said = " ".join(f"{type(error).__name__}: {error}".split())
            asked.text = said.encode("ascii", "replace")[: c.MESSAGE_SIZE - 1]
            return c.MISMATCH
        for to, views in zip((asked.actual, asked.exact, asked.plain), self.views, strict=True):
            for i, view in enumerate(views[: self.count]):
                to[i] = view.struct
        return c.OK


def _array_of(kind: Any, values: Sequence[Any]) -> Any:
    return (kind * len(values))(*values)


def _take_report(pointer: Any, first: Report | None) -> KernelReport:
    if not pointer:
        raise MemoryError("tolcal ran out of memory")
    details = json.loads(pointer.contents.json.decode(errors="replace"))
    if "error" in details:
        raise ValueError(details["error"])
    return KernelReport.of(pointer.contents, details, first)


def judge(
    subject: Subject,
    make_run: Callable[[c.Nudging], Run],
    options: c.Options,
    nudge: float = 0,
    most_runs: int = 0,
    rounded: RoundedRun | None = None,
) -> KernelReport:
    """`make_run` is asked for run 0, on the given inputs, and then for nudged ones from 1 on.

    An exception from a nudged run refuses its inputs. A caller that has made its runs already gives
    the size of their nudges, and their number.
    """
    answers = _Answers(len(subject.names), make_run, rounded)
    # A first check that passed is the verdict, and the inputs need not come to the host for it.
    inputs = (
        [] if subject.first else [view_of(as_output(x)) for x in subject.inputs if is_inexact(x)]
    )
    runs = c.Runs(
        output_count=len(subject.names),
        names=_array_of(ctypes.c_char_p, [name.encode() or None for name in subject.names]),
        inputs=_array_of(c.Array, [view.struct for view in inputs]),
        input_count=len(inputs),
        precision=make_precision(subject.precision),
        still=subject.still.encode(),
        nudge=nudge,
        most_runs=most_runs,
        never_upcasts=subject.never_upcasts,
    )
    if (first := subject.first) is not None:
        runs.passed = _array_of(ctypes.c_bool, first.passes)
        runs.resolutions = _array_of(ctypes.c_double, first.resolutions)
        if not first.passed:
            arrays = first.allowance if len(subject.names) > 1 else [first.allowance]
            allowances = [view_of(np.asarray(allowance)) for allowance in arrays]
            runs.allowances = _array_of(c.Array, [view.struct for view in allowances])
    pointer = ctypes.POINTER(c.KernelReport)()
    spec = make_spec({"false_alarm": subject.false_alarm})

    def call(callback: Callback) -> None:
        runs.evaluate = c.RunEvaluator(callback)
        c.library.tolcal_check_runs_sized(
            *c.sized(spec), *c.sized(runs), *c.sized(options), ctypes.byref(pointer)
        )

    try:
        call_library(call, answers)
        return _take_report(pointer, subject.first)
    finally:
        c.library.tolcal_kernel_report_free(pointer)
