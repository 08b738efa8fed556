"""One kernel against one reference, on one set of inputs."""

import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from .. import _c
from .._arrays import is_tensor
from .._checks import _caller
from .._report import ToleranceWarning
from .arrays import is_inexact, kept, real_parts
from .inputs import Inputs
from .references import Habits, Reference
from .report import KernelReport
from .runs import Run, Subject, judge
from .trees import named_outputs, paired_with


def _doubt_types(run: Run, inputs: Inputs) -> None:
    """A kernel's own output type sets its limit, so one that is too coarse would pass unseen."""
    sizes = [real_parts(x).dtype.itemsize for x in inputs.arrays() if is_inexact(x)]
    for y, plain in zip(run.actual, run.plain or (), strict=False):
        if is_inexact(y) and y.dtype.itemsize < min([plain.dtype.itemsize, *sizes]):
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

                surroundings = pytorch.around_kernel(self.poison, stream)
            with surroundings:
                return self.kernel(*args, **kwargs)

        outputs = {name: kept(y) for name, y in named_outputs(inputs.call(call)).items()}
        if not outputs:
            raise ValueError(
                "the kernel returns nothing. If it works in place, wrap it and the reference in "
                "functions that return what they have written."
            )
        return outputs

    def judge(self, inputs: Inputs, options: _c.Options) -> KernelReport:
        actual = self.run_kernel(inputs)
        first = Reference(self.reference, actual).first_check(inputs, self.words)
        reference = Reference(self.reference, actual, is_traced=first is not None)
        if first is None and (by_hand := self.words.keys() & {"atol", "rtol", "slack"}):
            raise TypeError(
                f"{min(by_hand)} needs a reference that PyTorch can trace; give precision instead"
            )

        habits = Habits() if first else reference.habits(inputs)  # a pass needs no more runs

        def make_run(nudging: _c.Nudging) -> Run:
            moved = inputs.nudged(nudging)
            outputs = actual
            if nudging.run:
                # A mask of dropout must stay. A kernel's own chance is noise, and must not.
                stream = 0 if habits.is_random else nudging.run
                outputs = paired_with(actual, self.run_kernel(moved, stream))
            run = Run(list(outputs.values()), reference.exact(moved), reference.plain(moved))
            if first is None and not nudging.run:
                _doubt_types(run, inputs)
            return run

        def make_rounded(nudging: _c.Nudging, dtype: str) -> Run:
            moved = inputs.nudged(nudging)
            rounded = reference.rounded(moved, dtype)
            return Run((), reference.exact(moved), rounded)

        has_tensors = any(map(is_tensor, inputs.arrays()))
        subject = Subject(
            names=list(actual),
            inputs=inputs.arrays(),
            first=first,
            precision=self.precision,
            false_alarm=self.words.get("false_alarm"),
            still=inputs.describe_still(),
            never_upcasts=habits.never_upcasts,
        )
        return judge(subject, make_run, options, rounded=make_rounded if has_tensors else None)
