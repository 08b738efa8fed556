"""One kernel against one reference, on one set of inputs."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from .. import _c
from .arrays import kept
from .inputs import Inputs
from .references import Habits, Reference
from .report import KernelReport
from .runs import Run, Subject, judge
from .trees import named_outputs, paired_with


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
            return Run(list(outputs.values()), reference.exact(moved), reference.plain(moved))

        subject = Subject(
            names=list(actual),
            inputs=inputs.arrays(),
            first=first,
            precision=self.precision,
            false_alarm=self.words.get("false_alarm"),
            still=inputs.describe_still(),
            never_upcasts=habits.never_upcasts,
        )
        return judge(subject, make_run, options)
