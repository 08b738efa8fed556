"""Judging each of a test's comparisons, as check_kernel would."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pytest
import torch
from torch import Tensor

from .._arrays.kinds import as_output
from .._binding.report import Report
from .._kernels import references
from .._kernels.inputs import Inputs
from .again import Rerunner, sources_behind
from .appraisal import appraise
from .comparers import Comparison
from .findings import Finding
from .log import Unjudged
from .memory import rms
from .pending import Doubt, Inquiry, errors_of, reason_for, undisturbed
from .recover import Recovered, recover

CHECK_BYTES = 256  # for each value of the reference's largest tensor: a double for each run, twice


@contextmanager
def _or_unjudged(finding: Finding) -> Iterator[None]:
    """pytest-timeout's alarm is among the errors that must not reach the test."""
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        finding.verdict, finding.reason = "unjudged", reason_for(error)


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
    if not reference.reproduces(recovered.expected):
        raise Unjudged("a replay of the reference does not give the expected values")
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


def _without_our_place(text: str) -> str:
    """A report is headed with its caller's file and line, which here are not the test's."""
    return re.sub(r"^.*:\d+: (?=FAILED)", "", text, flags=re.MULTILINE)


def _settle(finding: Finding, doubt: Doubt, inquiry: Inquiry) -> None:
    first = doubt.first
    finding.report = None if first is None else _without_our_place(first.text)
    report, made = inquiry.verdict(doubt)
    exact = made[0].exact[0]
    finding.verdict, finding.report = report.verdict, _without_our_place(report.text)
    finding.error = rms(errors_of(made[0])) / (rms(exact) or 1)
    finding.resolution = report.resolution
    if finding.is_faulty and first is not None:  # as it will be once the kernel is mended
        finding.resolution = first.resolution
    # The noise that no allowance covers: a sound kernel's, and that of a reference with no model.
    errors = [] if finding.is_faulty else [errors_of(run) for run in made]
    if first is None:
        errors += [run.plain[0].cpu().double() - run.exact[0] for run in made if run.plain]
    noise = None
    if errors:
        noise = (torch.stack(errors).nan_to_num(0, 0, 0).square().sum(0) / len(made)).sqrt()
    allowance = torch.zeros_like(exact) if first is None else first.allowance
    _conclude(finding, doubt.recovered, exact, allowance, noise)


def judge_test(
    rerunner: Rerunner, has_passed: bool, finding_for: Callable[[Comparison], Finding]
) -> list[Finding]:
    watch = rerunner.first
    findings, doubts = [], []
    for index, comparison in enumerate(watch.comparers.comparisons):
        finding = finding_for(comparison)
        findings.append(finding)
        with _or_unjudged(finding), undisturbed():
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
                doubts.append(Doubt(index, recovered, first))
    inquiry = Inquiry(rerunner, doubts)
    while doubts:
        finding = findings[doubts[0].index]
        with _or_unjudged(finding):
            _settle(finding, doubts[0], inquiry)
        del doubts[0]
    return findings
