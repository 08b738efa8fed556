"""A kernel's verdict."""

import math
from dataclasses import dataclass, field
from typing import Any

from .. import _c
from .._report import Report

VERDICTS = ("right", "noisy", "imprecise", "wrong")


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
    def of(own: _c.KernelReport, details: dict[str, Any], first: Report | None) -> "KernelReport":
        verdict, text = details["verdict"], own.text.decode(errors="replace")
        is_right = first is not None and first.passed
        notes = {"noisy"} if verdict == "noisy" else set()
        if first is None:
            notes.add("untraced")
        elif is_right:
            notes |= first.notes
        if first is not None and verdict != "noisy":
            text += first.text
        resolution = first.resolution if first is not None and is_right else own.resolution
        return KernelReport(
            passed=own.status == _c.OK,
            text=text,
            notes=notes,
            causes=[] if first is None else first.causes,
            resolution=0 if math.isnan(resolution) else resolution,
            headroom=math.inf if first is None else first.headroom,
            allowance=None if first is None else first.allowance,
            reference=None if first is None else first.reference,
            details=details,
            verdict=verdict,
            runs=own.runs,
            lasting=own.lasting,
            noise=own.noise,
            bits=own.bits,
            outputs={one.get("output", ""): one["verdict"] for one in details["outputs"]},
            first=first,
        )
