"""Judging one comparison, as check_kernel would."""

import math
from contextlib import nullcontext
from typing import Any

import torch

from .._arrays.kinds import as_output
from .._kernels.precision import make_precision
from .._kernels.report import KernelReport
from .._kernels.runs import Terms, judge
from .._torch import devices
from .appraisal import appraise
from .comparison import Comparison, Unjudged
from .findings import Finding
from .log import Log
from .marker import Marker
from .recover import Recovered
from .supplier import ComparisonSupplier, Replayer, Runner

# A verdict takes this much for each value of the reference's largest tensor, and for each value
# that the reference makes at all. bench/audit_cost.py measures the whole against the limit.
PEAK_BYTES, ELEMENT_BYTES = 320, 32

UNREPLAYED = (
    "The audit can settle this only by running the test again, which --tolcal-audit-reruns allows "
    "in a separate process.\n"
)


def _narrowest(recovered: Recovered) -> str:
    """The type that the test is a test of."""
    types = [
        recovered.actual.dtype,
        *(x.dtype for x in recovered.reference.inputs),
        *recovered.casts,
    ]
    floats = [t for t in types if t.is_floating_point or t.is_complex]
    return str(max(floats, key=lambda t: torch.finfo(t).eps)).removeprefix("torch.")


def require_room(log: Log, peak: int, elements: int = 0) -> None:
    if log.size + PEAK_BYTES * peak + ELEMENT_BYTES * elements > log.limit:
        raise Unjudged(f"it is too large to judge in {log.limit >> 20} MiB (tolcal_audit_memory)")


def _require_a_verdict(log: Log, recovered: Recovered) -> None:
    reference, actual = recovered.reference, as_output(recovered.actual)
    if not actual.numel():
        raise Unjudged("the tensors are empty")
    if not actual.is_floating_point():
        raise Unjudged("the kernel's side holds integers")
    kernels = sum(y.place.count for step in recovered.own for y in step.writes)
    require_room(log, reference.peak, reference.elements + kernels)
    if not reference.reproduces(recovered.expected):
        raise Unjudged("a replay of the reference does not give the expected values")
    # Arithmetic may give its input back by luck, and would not on another seed.
    is_a_copy = not any(step.is_arithmetic for step in recovered.own)
    if not reference.computes and not (
        is_a_copy and torch.equal(recovered.actual, recovered.expected)
    ):
        flat = recovered.expected.flatten()
        if any(torch.equal(x.cpu().flatten().to(flat.dtype), flat) for x in reference.inputs):
            raise Unjudged("the expected values are the input itself, as in a round trip")


def _terms_for(recovered: Recovered, marker: Marker) -> Terms:
    """The test states a precision by casting the kernel's inputs, or by allowing TF32."""
    precision = make_precision(marker.precision)
    is_stated = precision.dtype or precision.bits or precision.reference
    if not is_stated and recovered.casts:
        precision = make_precision(_narrowest(recovered))
    elif not is_stated and _narrowest(recovered) == "float32":
        precision = make_precision("tf32" if any(s.may_use_tf32 for s in recovered.own) else None)
    steps = (*recovered.own, *recovered.reference.steps)
    return Terms(
        precision=precision,
        approximation=marker.approximation or 0,
        is_called_once=True,
        is_backward=any(step.is_backward for step in steps if step not in recovered.shared),
    )


def _tf32_as_logged(recovered: Recovered) -> Any:
    """The first check allows the reference whatever the flags do, and they may have changed
    since."""
    logged = (step.surroundings.tf32 for step in recovered.reference.steps if step.surroundings)
    flags = [each for each in logged if each is not None]
    return devices.allowing_tf32(frozenset().union(*flags)) if flags else nullcontext()


def _are_the_same_ops(recovered: Recovered) -> bool:
    """Then the sides are equal by construction, however few their values are."""
    sides = recovered.own, [s for s in recovered.reference.steps if s not in recovered.shared]
    ours, theirs = ([step.name for step in steps if step.computes] for steps in sides)
    return ours == theirs and bool((recovered.actual == recovered.expected).all())


def _appraise(
    finding: Finding, comparison: Comparison, recovered: Recovered, supplier: ComparisonSupplier
) -> None:
    exact = torch.as_tensor(supplier.given.exact[0]).cpu().double()
    arrays = {
        "actual": as_output(recovered.actual),
        "expected": as_output(recovered.expected),
        "exact": exact,
        "allowances": torch.zeros_like(exact)
        if supplier.first is None
        else supplier.first.allowance,
        "noise": supplier.noise(finding.is_faulty),
    }
    appraisal = appraise(
        arrays,
        atol=finding.atol or 0,
        rtol=finding.rtol or 0,
        is_relative_to_actual=not recovered.is_kernel_first,
        is_faulty=finding.is_faulty,
    )
    finding.suggested_atol, finding.suggested_rtol = appraisal.atol, appraisal.rtol
    finding.obstacle = appraisal.obstacle and appraisal.obstacle.decode()
    finding.largest = appraisal.largest
    if finding.verdict == "undecided":
        finding.obstacle = "its errors may be a mistake, which a tolerance would then excuse"
    if finding.atol is not None:
        finding.test_resolution, finding.zeros_pass = appraisal.resolution, appraisal.zeros_pass
    if (
        finding.atol is not None
        and not comparison.allows_outliers
        and finding.verdict != "undecided"
    ):
        finding.flake_chance = 0 if _are_the_same_ops(recovered) else appraisal.flake_chance


def _take_verdict(finding: Finding, report: KernelReport, supplier: ComparisonSupplier) -> None:
    finding.verdict, finding.resolution, finding.reason = report.verdict, report.resolution, None
    if report.verdict != "right":
        finding.report, finding.error = report.text, report.relative_error
    if report.verdict == "undecided":
        finding.reason = supplier.refusal or report.text.partition("\n")[0].partition(": ")[2]
    if supplier.first is not None and (finding.is_faulty or not math.isfinite(report.resolution)):
        finding.resolution = supplier.first.resolution  # as it will be once the kernel is mended


def judge_comparison(
    finding: Finding,
    comparison: Comparison,
    recovered: Recovered,
    log: Log,
    marker: Marker,
    rerun: Runner | None = None,
) -> None:
    """With `rerun`, the kernel's runs come from that, and not from a replay."""
    finding.kernel, finding.dtype = recovered.kernel, _narrowest(recovered)
    finding.side = "first" if recovered.is_kernel_first else "second"
    _require_a_verdict(log, recovered)
    replayer = Replayer(log, recovered)
    with _tf32_as_logged(recovered):
        supplier = ComparisonSupplier(
            recovered, rerun or replayer, () if rerun else replayer.still()
        )
        report = judge(supplier, _terms_for(recovered, marker), supplier.options)
        _take_verdict(finding, report, supplier)
    finding.needs_reruns = report.verdict == "undecided" and bool(supplier.refusal) and not rerun
    if finding.needs_reruns:
        finding.report = report.text + UNREPLAYED
    _appraise(finding, comparison, recovered, supplier)
