"""One kernel against one reference, on one set of inputs."""

import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .._arrays.kinds import is_inexact, kept, real_parts
from .._arrays.trees import named_outputs, paired_with
from .._binding import c
from .._binding.report import CACHED, Report, ToleranceWarning
from .._binding.views import is_tensor
from .._checks import _caller
from .inputs import Inputs
from .references import Habits, Reference
from .report import KernelReport
from .runs import Run, Subject, judge


def _doubt_types(run: Run, inputs: Inputs) -> None:
    """A kernel's own output type sets its limit, so one that is too coarse would pass unseen."""
    sizes = [real_parts(x).dtype.itemsize for x in inputs.arrays() if is_inexact(x)]
    for y, plain in zip(run.actual, run.plain or (), strict=False):
        if (
            is_inexact(y)
            and is_inexact(plain)
            and y.dtype.itemsize < min([plain.dtype.itemsize, *sizes])
        ):
            warnings.warn(
                f"The kernel gave {y.dtype}, and is allowed that rounding, though the reference "
                f"gives {plain.dtype}. If that is meant, end the reference with the same cast.",
                ToleranceWarning,
                stacklevel=_caller()[1],
            )


@dataclass(frozen=True)
class Trial:
    kernel: Callable[..., Any]
    reference: Callable[..., Any]
    words: dict[str, Any]  # for the first check
    precision: Any
    poison: bool

    def run_kernel(self, inputs: Inputs, stream: int = 0) -> dict[str, Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            surroundings: AbstractContextManager[None] = nullcontext()
            if "torch" in sys.modules:
                from . import pytorch

                surroundings = pytorch.around_kernel(self.poison, stream, self.kernel, args, kwargs)
            with surroundings:
                return self.kernel(*args, **kwargs)

        outputs = {name: kept(y) for name, y in named_outputs(inputs.call(call)).items()}
        if not outputs:
            raise ValueError(
                "the kernel returns nothing. If it works in place, wrap it and the reference in "
                "functions that return what they have written."
            )
        return outputs

    def judge(self, inputs: Inputs, options: c.Options) -> KernelReport:
        actual = self.run_kernel(inputs)
        first = Reference(self.reference, actual).first_check(inputs, self.words)
        if first is None and (by_hand := self.words.keys() & {"atol", "rtol", "slack"}):
            raise TypeError(
                f"{min(by_hand)} needs a reference that PyTorch can trace; give precision instead"
            )
        if first is None and Reference(self.reference, actual).is_cached(inputs):
            warnings.warn(CACHED, ToleranceWarning, stacklevel=_caller()[1])
        runs = _Runs(self, inputs, Reference(self.reference, actual, first is not None), first)
        subject = Subject(
            names=list(actual),
            inputs=inputs.arrays(),
            first=first,
            precision=self.precision,
            false_alarm=self.words.get("false_alarm"),
            still=inputs.describe_still(),
            never_upcasts=not first and runs.habits.never_upcasts,
        )
        if first is not None:
            # The first check has the size of the reference's own errors. Which of them last takes a
            # call in its own types for each run, and matters only for a small failure.
            report = judge(subject, runs.without_plain, options)
            if report.passed or not _may_be_the_references(report):
                return report
        has_tensors = any(map(is_tensor, inputs.arrays()))
        return judge(
            subject, runs.with_plain, options, rounded=runs.rounded if has_tensors else None
        )


def _may_be_the_references(report: KernelReport) -> bool:
    """Whether every output that fails is within twice its limit, or fails in a few places only."""
    return all(
        "bits" in y
        and (float(y["bits"]) > float(y["limit"]) - 1 or "element" in y.get("where", ""))
        for y in report.details["outputs"]
        if y["verdict"] in ("imprecise", "wrong")
    )


class _Runs:
    """Makes the runs that the judge asks for, and keeps them in case it asks again."""

    def __init__(
        self, trial: Trial, given: Inputs, reference: Reference, first: Report | None
    ) -> None:
        self.trial, self.given, self.reference, self.first = trial, given, reference, first
        self.made: dict[tuple[int, float, bool], Run] = {}

    @cached_property
    def habits(self) -> Habits:
        return self.reference.habits(self.given)

    @cached_property
    def exact(self) -> Callable[[Inputs], list[Any]]:
        return self.reference.source_of_truth(self.given, self.first)

    def without_plain(self, nudging: c.Nudging) -> Run:
        key = nudging.run, nudging.size, nudging.powers_of_two
        if key not in self.made:
            moved, outputs = self.given.nudged(nudging), self.reference.actual
            if nudging.run:
                # A mask of dropout must stay. A kernel's own chance is noise, and must not.
                stream = 0 if self.habits.is_random else nudging.run
                outputs = paired_with(outputs, self.trial.run_kernel(moved, stream))
            self.made[key] = Run(list(outputs.values()), self.exact(moved))
        return self.made[key]

    def with_plain(self, nudging: c.Nudging) -> Run:
        plain = self.reference.plain(self.given.nudged(nudging))
        run = self.without_plain(nudging)._replace(plain=plain)
        if self.first is None and not nudging.run:
            _doubt_types(run, self.given)
        return run

    def rounded(self, nudging: c.Nudging, dtype: str) -> Run:
        plain = self.reference.rounded(self.given.nudged(nudging), dtype)
        return self.without_plain(nudging)._replace(plain=plain)
