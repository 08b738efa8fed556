"""For a caller with no kernel function to call, which makes all of its nudged runs beforehand."""

from collections.abc import Sequence
from typing import Any

from .. import _c
from .inputs import Inputs
from .report import KernelReport
from .runs import Run, Subject, judge

__all__ = ["RUNS", "Run", "Subject", "judge_runs", "nudged"]

RUNS = _c.FEWEST_RUNS  # 11 or 15 catch smaller mistakes
# A draw may be cast to any type later. This is 8 steps of bf16, and what check_kernel gives that.
NUDGE = 2.0**-4


def nudged(x: Any, run: int) -> Any:
    """A copy of an array, nudged for a run from 1 to 15."""
    return Inputs((x,), {}).nudged(_c.Nudging(run, NUDGE)).args[0]


def judge_runs(subject: Subject, runs: Sequence[Run]) -> KernelReport:
    """The first run is on the given inputs, and the others are nudged runs 1, 2 and so on."""
    options = _c.Options(advice=_c.AS_KEYWORDS, equal_nan=True)
    most = max(len(runs) - 1, RUNS)
    return judge(subject, lambda nudging: runs[nudging.run], options, NUDGE, most)
