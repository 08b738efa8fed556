"""A kernel's verdict."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from .._binding import c
from .._binding.report import Report, later
from .._checks import WARNINGS

VERDICTS = ("right", "noisy", "imprecise", "wrong")


def _as_an_appendix(first: Report) -> str:
    """Without its advice to make the very runs that have been made."""
    text = re.sub(r"^.*: assert_kernel\n.*\n", "", first.text, flags=re.MULTILINE)
    return f"The check on the given inputs:\n{text}"


@dataclass(frozen=True)
class KernelReport(Report):
    """Each figure is the worst output's. With no nudged runs, theirs are NaN."""

    verdict: str
    runs: int
    lasting: float
    noise: float
    bits: float
    outputs: dict[str, str]  # each one's verdict, by its name
    first: Report | None = field(repr=False)  # of `check`, if it could trace the reference
    variant: str | None = None  # with `vary`, the one reported, unless that is the given inputs

    @staticmethod
    def of(own: c.KernelReport, details: dict[str, Any], first: Report | None) -> "KernelReport":
        verdict, text = details["verdict"], own.text.decode(errors="replace")
        notes = {*details["notes"], *(["noisy"] if verdict == "noisy" else [])}
        headrooms = [float(one["headroom"]) for one in details["outputs"] if "headroom" in one]
        if first is None:
            notes.add("untraced")
        elif first.passed:
            notes |= first.notes
            headrooms = [first.headroom]
        whole_text = text
        if first is not None and (own.status != c.OK or notes & WARNINGS):
            whole_text = later(lambda: text + _as_an_appendix(first))
        return KernelReport(
            passed=own.status == c.OK,
            text=whole_text,
            notes=notes,
            causes=[] if first is None else later(lambda: first.causes),
            resolution=own.resolution,
            headroom=min(headrooms, default=math.inf if own.status == c.OK else 0),
            allowance=None if first is None else later(lambda: first.allowance),
            reference=None if first is None else later(lambda: first.reference),
            details=details,
            noise_headroom=first.noise_headroom if first is not None and first.passed else math.inf,
            verdict=verdict,
            runs=own.runs,
            lasting=own.lasting,
            noise=own.noise,
            bits=own.bits,
            outputs={one.get("output", ""): one["verdict"] for one in details["outputs"]},
            first=first,
        )
