"""The same inputs at other scales, where mistakes show that hide on a standard normal."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.kinds import in_double, is_inexact, real_parts
from .._binding import c
from .._binding.views import is_tensor
from .inputs import Inputs
from .references import Reference
from .report import VERDICTS, KernelReport
from .trial import Trial

# 4 gives confident logits and reaches a soft cap, and 32 overflows an exponential that lacks its
# maximum. The other two bring a variance near a norm's eps. Powers of two scale exactly.
FACTORS = (4.0, 32.0, 1 / 8, 1 / 128)
# An f16 output that is within this factor of either end of the normal range comes from values
# inside the kernel that are beyond it. No other type is narrow enough for these factors.
F16_RANGE, F16_ROOM = (2.0**-14, 65504.0), 16


def factors_of(vary: Any) -> tuple[float, ...]:
    if isinstance(vary, bool) or vary is None:
        return FACTORS if vary else ()
    factors = tuple(map(float, vary if isinstance(vary, Iterable) else [vary]))
    if not all(np.isfinite(factors)):
        raise ValueError(f"vary is {vary!r}; it must be True, or finite factors")
    return factors


def _magnitudes(arrays: Iterable[Any]) -> Iterator[Any]:
    for x in filter(is_inexact, arrays):
        x = x.detach().cpu() if is_tensor(x) else np.asarray(x)
        yield np.abs(np.asarray(real_parts(in_double(x))))


def _count_lost(arrays: Iterable[Any]) -> int:
    return sum(int((~np.isfinite(x)).sum()) for x in _magnitudes(arrays))


def _leaves_f16(y: Any) -> bool:
    if not is_inexact(y) or str(y.dtype).removeprefix("torch.") != "float16":
        return False
    sizes = next(_magnitudes([y]))
    largest = sizes[np.isfinite(sizes)].max(initial=0)
    return bool(0 < largest < F16_RANGE[0] * F16_ROOM or largest > F16_RANGE[1] / F16_ROOM)


def _why_unfit(reference: Reference, given: Inputs, scaled: Inputs) -> str | None:
    """A variant that the reference itself cannot take says nothing of the kernel."""
    if _count_lost(scaled.arrays()) > _count_lost(given.arrays()):
        return "an input overflows"
    before, after = reference.plain(given), reference.plain(scaled)
    if before is None:
        return None
    if after is None:
        return "the reference refuses them"
    if _count_lost(after) > _count_lost(before):
        return "the reference gives NaN or infinity"
    if sum(map(_leaves_f16, after)) > sum(map(_leaves_f16, before)):
        return "an output nears the end of f16's range"
    return None


def _is_undecided(report: KernelReport) -> bool:
    """Far from scale 1 a value inside a kernel may stand still, as sigmoid(x) does at 1/2. No nudge
    then draws its rounding afresh, so a correct kernel has an error that lasts."""
    failing = [y for y in report.details["outputs"] if y["verdict"] in ("imprecise", "wrong")]
    return bool(failing) and all(y.get("like_a_16_bit_rounding") for y in failing)


def _name_of(factor: float) -> str:
    return f"inputs times 1/{1 / factor:g}" if 0 < factor < 1 else f"inputs times {factor:g}"


def judge_variants(
    trial: Trial, given: Inputs, factors: Iterable[float], options: c.Options
) -> KernelReport:
    """The report on the first variant that fails, or else on the worst, with a line on the rest."""
    worst = trial.judge(given, options)
    if not worst.passed:
        return worst
    lines = [f"the given inputs: {worst.verdict}"]
    reference = Reference(trial.reference, dict.fromkeys(worst.outputs))
    for factor in factors:
        name, scaled = _name_of(factor), given.scaled(factor)
        if why := _why_unfit(reference, given, scaled):
            lines.append(f"{name}: skipped, since {why}")
            continue
        own = c.Options.from_buffer_copy(options)
        own.message = b", ".join(filter(None, (options.message, name.encode())))
        report = replace(trial.judge(scaled, own), variant=name)
        if _is_undecided(report):
            lines.append(f"{name}: undecided, since what lasts is as small as a rounding")
            continue
        lines.append(f"{name}: {report.verdict}")
        if VERDICTS.index(report.verdict) > VERDICTS.index(worst.verdict):
            worst = report
        if not worst.passed:
            break
    return replace(worst, text=worst.text + "".join(f"  With {line}.\n" for line in lines))
