"""Judging each of a test's comparisons, as check_kernel would."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytest
import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from .. import _c
from .._kernels import references, runs
from .._kernels.arrays import as_output
from .._kernels.inputs import Inputs
from .._report import Report
from .again import Rerunner, sources_behind
from .appraisal import appraise
from .comparers import Comparison
from .findings import Finding
from .log import Unjudged
from .recover import Recovered, recover
from .watch import Watch

# An error that grows this many times, to within as many of the nudge's own effect, is no rounding.
ASTRAY = 16
CHECK_BYTES = 256  # for each value of the reference's largest tensor: a double for each run, twice


def _reason_for(error: BaseException) -> str:
    if isinstance(error, Unjudged):
        return str(error)
    return f"tolcal could not judge it: {type(error).__name__}: {' '.join(str(error).split())}"


@contextmanager
def _or_unjudged(finding: Finding) -> Iterator[None]:
    """pytest-timeout's alarm is among the errors that must not reach the test."""
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        finding.verdict, finding.reason = "unjudged", _reason_for(error)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """The test's fixtures are still set up, with any modes and filters that they entered."""
    with _disable_current_modes(), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            yield


def _rms(x: Tensor) -> float:
    return float(x.nan_to_num(0, 0, 0).square().mean().sqrt())


def _on_host(x: Any) -> Tensor:
    return torch.as_tensor(x).cpu()


def _run_of(recovered: Recovered, is_traced: bool) -> runs.Run:
    actual = as_output(recovered.actual)
    reference = references.Reference(recovered.reference, {"": actual}, is_traced)
    inputs = Inputs(recovered.reference.inputs, {})
    plain = (
        reference.plain(inputs) if recovered.reference.casts else [as_output(recovered.expected)]
    )
    return runs.Run([actual], [_on_host(y) for y in reference.exact(inputs)], plain)


def _errors(run: runs.Run) -> Tensor:
    errors: Tensor = run.actual[0].double() - run.exact[0]
    return errors


def _require_a_true_replay(recovered: Recovered) -> None:
    """Atomics and threads may add in another order, so a replay need not match bit for bit."""
    reference = recovered.reference
    replayed = as_output(reference.play(reference.inputs, {}).cpu()).double()
    expected = as_output(recovered.expected).double()
    step = max(torch.finfo(t).eps for t in reference.types if t.is_floating_point or t.is_complex)
    if _rms(replayed - expected) > 16 * step * _rms(expected):
        raise Unjudged("a replay of the reference does not give the expected values")


def _first_check(recovered: Recovered, memory: int) -> Report | None:
    """None if tolcal cannot trace the reference, as with an FFT."""
    reference, actual = recovered.reference, as_output(recovered.actual)
    if not actual.numel():
        raise Unjudged("the tensors are empty")
    if not actual.is_floating_point():
        raise Unjudged("the kernel's side holds integers")
    if reference.peak * CHECK_BYTES > memory:
        raise Unjudged(
            f"the reference is too large to check in {memory >> 20} MiB (tolcal_audit_memory)"
        )
    _require_a_true_replay(recovered)
    function = references.Reference(reference, {"": actual})
    first = function.first_check(Inputs(reference.inputs, {}), {"equal_nan": True})
    if first is not None and not first.passed and not reference.computes:
        flat = recovered.expected.flatten()
        if any(torch.equal(x.cpu().flatten().to(flat.dtype), flat) for x in reference.inputs):
            raise Unjudged("the expected values are the input itself, as in a round trip")
    return first


def _is_identical(recovered: Recovered) -> bool:
    """Then whatever the check objects to is the reference's own rounding."""
    actual, expected = recovered.actual, recovered.expected
    return actual.dtype == expected.dtype and torch.equal(actual, expected)


def _narrowest(recovered: Recovered) -> str:
    """The type that the test is a test of."""
    reference = recovered.reference
    types = [
        recovered.actual.dtype,
        *(x.dtype for x in reference.inputs),
        *reference.casts.values(),
    ]
    floats = [t for t in types if t.is_floating_point or t.is_complex]
    return str(max(floats, key=lambda t: torch.finfo(t).eps)).removeprefix("torch.")


def _conclude(
    finding: Finding, recovered: Recovered, exact: Any, allowance: Any, noise: Tensor | None
) -> None:
    actual = as_output(recovered.actual)
    arrays = {"actual": actual, "expected": as_output(recovered.expected), "exact": exact}
    appraisal = appraise(
        {**arrays, "allowances": allowance, "noise": noise},
        atol=finding.atol or 0,
        rtol=finding.rtol or 0,
        is_relative_to_actual=not recovered.is_kernel_first,
        is_faulty=finding.is_faulty,
    )
    finding.suggested_atol, finding.suggested_rtol = appraisal.atol, appraisal.rtol
    finding.largest = appraisal.largest
    if finding.atol is not None:
        finding.test_resolution = appraisal.resolution
        finding.zeros_pass, finding.flake_chance = appraisal.zeros_pass, appraisal.flake_chance


@dataclass(eq=False)
class _Doubt:
    """A comparison that only nudged runs can settle."""

    index: int  # among the test's
    finding: Finding
    recovered: Recovered
    first: Report | None
    reruns: dict[tuple[int, float, bool], runs.Run | Exception] = field(
        default_factory=dict
    )  # by their nudging


class _Inquiry:
    """Each rerun of the test serves all of its doubts."""

    def __init__(self, rerunner: Rerunner, doubts: list[_Doubt]) -> None:
        self.rerunner, self.doubts = rerunner, doubts

    def _take_run(self, doubt: _Doubt, watch: Watch, error: BaseException | None) -> runs.Run:
        first, again = self.rerunner.first.comparers, watch.comparers.comparisons
        index = doubt.index - first.in_setup
        if index >= len(again) and error:
            raise Unjudged(f"it raises {type(error).__name__}")
        if not 0 <= index < len(again) or again[index].call != first.comparisons[doubt.index].call:
            raise Unjudged("it makes other comparisons")
        recovered = recover(watch.log, again[index])
        if recovered.is_kernel_first != doubt.recovered.is_kernel_first:
            raise Unjudged("it computes something else")
        return _run_of(recovered, doubt.first is not None)

    def _rerun(self, nudging: _c.Nudging, key: tuple[int, float, bool]) -> None:
        watch, error = self.rerunner.again(nudging)
        with _undisturbed():
            for doubt in self.doubts:
                try:
                    doubt.reruns[key] = self._take_run(doubt, watch, error)
                except Exception as refusal:
                    doubt.reruns[key] = Unjudged(_reason_for(refusal))

    def settle(self, doubt: _Doubt) -> None:
        with _undisturbed():
            given = _run_of(doubt.recovered, doubt.first is not None)
        made = [given]
        refusals: list[Exception] = []

        def make_run(nudging: _c.Nudging) -> runs.Run:
            if not nudging.run:
                return given
            key = nudging.run, nudging.size, nudging.powers_of_two
            if key not in doubt.reruns:
                self._rerun(nudging, key)
            run = doubt.reruns[key]
            if not isinstance(run, Exception):
                run = _unless_astray(run, given)
            refusals[:] = [run] if isinstance(run, Exception) else []
            if isinstance(run, Exception):
                raise run
            made.append(run)
            return run

        reference = doubt.recovered.reference
        inputs = [*reference.inputs, *(torch.empty(0, dtype=t) for t in reference.casts.values())]
        options = _c.Options(equal_nan=True, strict=True, advice=_c.AS_KEYWORDS)
        never_upcasts = doubt.first is not None and not reference.upcasts
        subject = runs.Subject([""], inputs, doubt.first, never_upcasts=never_upcasts)
        report = runs.judge(subject, make_run, options)
        finding = doubt.finding
        finding.error = _rms(_errors(given)) / (_rms(given.exact[0]) or 1)
        finding.report = report.text
        if refusals:
            finding.report = doubt.first.text if doubt.first is not None else None
            raise Unjudged(
                "only a rerun on nudged inputs could tell noise from a mistake here, and when the "
                f"test is run again, {refusals[0]}"
            )
        finding.verdict, finding.resolution = report.verdict, report.resolution
        if finding.is_faulty and doubt.first is not None:  # as it will be once the kernel is mended
            finding.resolution = doubt.first.resolution
        with _undisturbed():
            noise = _noise_of(made, finding.is_faulty, doubt.first is None)
            allowance = (
                torch.zeros_like(given.exact[0]) if doubt.first is None else doubt.first.allowance
            )
            _conclude(finding, doubt.recovered, given.exact[0], allowance, noise)


def _unless_astray(run: runs.Run, given: runs.Run) -> runs.Run | Unjudged:
    """Nudged runs mean nothing unless both sides had the first run's inputs, a little moved."""
    if run.exact[0].shape != given.exact[0].shape:
        return Unjudged("its shapes change")
    moved, error = _rms(run.exact[0] - given.exact[0]), _rms(_errors(run))
    if error > moved / ASTRAY > 0 and error > ASTRAY * _rms(_errors(given)) > 0:
        return Unjudged("the kernel does not follow the nudges as the reference does")
    return run


def _noise_of(made: list[runs.Run], is_faulty: bool, is_untraced: bool) -> Tensor | None:
    """Each output's RMS error: a sound kernel's, and that of a reference that has no model."""
    errors = [] if is_faulty else [_errors(run) for run in made]
    if is_untraced:
        errors += [_on_host(run.plain[0]).double() - run.exact[0] for run in made if run.plain]
    if not errors:
        return None
    return (torch.stack(errors).nan_to_num(0, 0, 0).square().sum(0) / len(made)).sqrt()


def judge_test(
    rerunner: Rerunner, has_passed: bool, finding_for: Callable[[Comparison], Finding]
) -> list[Finding]:
    watch = rerunner.first
    findings, doubts = [], []
    for index, comparison in enumerate(watch.comparers.comparisons):
        finding = finding_for(comparison)
        findings.append(finding)
        with _or_unjudged(finding), _undisturbed():
            if has_passed and not comparison.held:
                raise Unjudged(
                    "the comparison fails and the test passes, so they are meant to differ"
                )
            recovered = recover(watch.log, comparison)
            finding.kernel, finding.dtype = recovered.kernel, _narrowest(recovered)
            finding.side = "first" if recovered.is_kernel_first else "second"
            first = _first_check(recovered, watch.settings.memory)
            if first is not None and (first.passed or _is_identical(recovered)):
                finding.verdict, finding.resolution = "right", first.resolution
                _conclude(finding, recovered, first.reference, first.allowance, None)
            else:
                rerunner.nudged |= sources_behind(watch.log, recovered.shared)
                doubts.append(_Doubt(index, finding, recovered, first))
    inquiry = _Inquiry(rerunner, doubts)
    while doubts:
        with _or_unjudged(doubts[0].finding):
            inquiry.settle(doubts[0])
        del doubts[0]
    return findings
