"""Settling a failed check by nudged runs: of the whole test, or else of the kernel's logged steps.

Running the test again comes first, since it serves kernels of every kind, and whatever the test
derives from its draws stays consistent. A replay serves a test that will not repeat itself.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from .._arrays.kinds import as_output, nudge_in_place
from .._binding import c
from .._binding.report import Report
from .._kernels import references
from .._kernels.inputs import Inputs
from .._kernels.report import KernelReport
from .._kernels.runs import Run, Subject, judge
from .._torch.state import same_random_numbers
from .again import Rerunner
from .log import Unjudged
from .memory import Value, rms
from .recover import Recovered, recover
from .replay import Replay, can_be_replayed
from .trace import behind
from .watch import Watch

# An error that grows this many times, to within as many of the nudge's own effect, is no rounding.
ASTRAY = 16

NudgingKey = tuple[int, float, bool]


@dataclass(eq=False)
class Doubt:
    """A comparison that failed the first check, or whose reference could not be traced for one."""

    index: int  # among the test's
    recovered: Recovered
    first: Report | None
    reruns: dict[NudgingKey, Run | str] = field(default_factory=dict)  # or why there is none


def reason_for(error: BaseException) -> str:
    if isinstance(error, Unjudged):
        return str(error)
    return f"tolcal could not judge it: {type(error).__name__}: {' '.join(str(error).split())}"


@contextmanager
def undisturbed() -> Iterator[None]:
    """The test's fixtures are still set up, with any modes and filters that they entered."""
    with _disable_current_modes(), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            yield


def errors_of(run: Run) -> Tensor:
    errors: Tensor = run.actual[0].double() - run.exact[0]
    return errors


def _exact(reference: references.Reference, inputs: Inputs, is_traced: bool) -> list[Tensor]:
    truth = reference.by_tape if is_traced else reference.in_double
    return [torch.as_tensor(y).cpu() for y in truth(inputs)]


def _run_of(recovered: Recovered, inputs: tuple[Tensor, ...], is_traced: bool) -> Run:
    actual = as_output(recovered.actual)
    reference = references.Reference(recovered.reference, {"": actual})
    given = Inputs(inputs, {})
    exact = _exact(reference, given, is_traced)
    if inputs is recovered.reference.inputs and not recovered.reference.casts:
        return Run([actual], exact, [as_output(recovered.expected)])
    return Run([actual], exact, reference.plain(given))


def _require_nearness(run: Run, given: Run) -> None:
    """Nudged runs mean nothing unless both sides had the first run's inputs, a little moved."""
    if run.exact[0].shape != given.exact[0].shape:
        raise Unjudged("its shapes change")
    moved, error = rms(run.exact[0] - given.exact[0]), rms(errors_of(run))
    if error > moved / ASTRAY > 0 and error > ASTRAY * rms(errors_of(given)) > 0:
        raise Unjudged("the kernel does not follow the nudges as the reference does")


def _verdict(doubt: Doubt, run_at: Callable[[c.Nudging], Run]) -> tuple[KernelReport, list[Run]]:
    """With the runs that led to it. The library may try smaller nudges after a refusal."""
    reference = doubt.recovered.reference
    with undisturbed():
        made = [_run_of(doubt.recovered, reference.inputs, doubt.first is not None)]
    refusal = None

    def make_run(nudging: c.Nudging) -> Run:
        nonlocal refusal
        if not nudging.run:
            return made[0]
        try:
            run = run_at(nudging)
            _require_nearness(run, made[0])
        except Exception as error:
            refusal = reason_for(error)
            raise
        refusal = None
        made.append(run)
        return run

    def make_rounded(nudging: c.Nudging, dtype: str) -> Run:
        """The reference alone, so any nudge of its inputs serves."""
        function = references.Reference(reference, {"": made[0].actual[0]})
        moved = Inputs(reference.inputs, {}).nudged(nudging)
        with undisturbed():
            exact = _exact(function, moved, doubt.first is not None)
            return Run((), exact, function.rounded(moved, dtype))

    inputs = [*reference.inputs, *(torch.empty(0, dtype=t) for t in reference.casts.values())]
    never_upcasts = doubt.first is not None and not reference.upcasts
    subject = Subject([""], inputs, doubt.first, never_upcasts=never_upcasts)
    options = c.Options(equal_nan=True, strict=True, advice=c.AS_KEYWORDS)
    report = judge(subject, make_run, options, rounded=make_rounded)
    if refusal:
        raise Unjudged(refusal)
    return report, made


def _replayer(doubt: Doubt, watch: Watch) -> Callable[[c.Nudging], Run]:
    """Equal values are nudged alike, so each side's own copy of an input stays the other's twin."""
    recovered, reference = doubt.recovered, doubt.recovered.reference
    steps = behind(watch.log, [recovered.kernel_value], ends=recovered.shared)
    if not can_be_replayed([step for step in steps if step not in recovered.shared]):
        raise Unjudged("the kernel cannot be replayed")
    kernel = Replay(steps, recovered.shared, recovered.kernel_value, {})
    with undisturbed(), same_random_numbers():
        if not kernel.reproduces(recovered.kernel_value.tensor()):
            raise Unjudged("a replay of the kernel does not give its values")
    common = {x.digest for x in kernel.values} & {x.digest for x in reference.values}

    def nudged(x: Value, nudging: c.Nudging) -> Tensor:
        copy = x.tensor()
        if x.digest in common and x.place.is_float:
            copy.copy_(nudge_in_place(copy.resolve_conj().contiguous(), nudging))
        return copy.to(x.place.storage.device)

    def run_at(nudging: c.Nudging) -> Run:
        with undisturbed(), same_random_numbers():
            y = kernel(*(nudged(x, nudging) for x in kernel.values))
            actual = y.to("cpu", recovered.actual.dtype).reshape(recovered.actual.shape)
            inputs = tuple(nudged(x, nudging) for x in reference.values)
            return _run_of(replace(recovered, actual=actual), inputs, doubt.first is not None)

    return run_at


class Inquiry:
    """Each rerun of the test serves all of its doubts."""

    def __init__(self, rerunner: Rerunner, doubts: list[Doubt]) -> None:
        self.rerunner, self.doubts = rerunner, doubts

    def _take_run(self, doubt: Doubt, watch: Watch, error: BaseException | None) -> Run:
        first, again = self.rerunner.first.comparers, watch.comparers.comparisons
        index = doubt.index - first.in_setup
        if isinstance(error, Unjudged):
            raise Unjudged(str(error))
        if index >= len(again) and error:
            raise Unjudged(f"it raises {type(error).__name__}")
        if not 0 <= index < len(again) or again[index].call != first.comparisons[doubt.index].call:
            raise Unjudged("it makes other comparisons")
        recovered = recover(watch.log, again[index])
        if recovered.is_kernel_first != doubt.recovered.is_kernel_first:
            raise Unjudged("it computes something else")
        return _run_of(recovered, recovered.reference.inputs, doubt.first is not None)

    def _rerun(self, doubt: Doubt, nudging: c.Nudging) -> Run:
        key = nudging.run, nudging.size, nudging.powers_of_two
        if key not in doubt.reruns:
            watch, error = self.rerunner.again(nudging)
            for each in self.doubts:
                try:
                    with undisturbed():
                        each.reruns[key] = self._take_run(each, watch, error)
                except Exception as refusal:
                    each.reruns[key] = reason_for(refusal)
        run = doubt.reruns[key]
        if isinstance(run, str):
            raise Unjudged(run)
        return run

    def verdict(self, doubt: Doubt) -> tuple[KernelReport, list[Run]]:
        try:
            return _verdict(doubt, lambda nudging: self._rerun(doubt, nudging))
        except Unjudged as refusal:
            why = str(refusal)
        try:
            return _verdict(doubt, _replayer(doubt, self.rerunner.first))
        except Unjudged as refusal:
            raise Unjudged(
                "only nudged runs could tell noise from a mistake here. When the test is run "
                f"again, {why}; and {refusal}"
            ) from None
