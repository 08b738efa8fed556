"""A kernel's verdict."""

import json
import math
import os
from dataclasses import dataclass, field
from typing import Any

from .._binding import c
from .._binding.options import WARNINGS
from .._binding.report import Report, later
from .inputs import SEEDS, Inputs
from .saved import FailingInputs, save_inputs
from .supplier import Supplier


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
    variant: str | None = None  # with `vary`, the first that failed
    inputs: FailingInputs | None = field(default=None, repr=False)  # with `vary`, after a failure

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes `inputs`, for `tolcal.load_inputs`."""
        if self.inputs is None:
            raise ValueError("only a check that has `vary`, and fails, has inputs to save")
        save_inputs(self.inputs, path)


def _failing_inputs(own: c.KernelReport, inputs: Inputs) -> FailingInputs | None:
    if not own.input_count:
        return None
    values = inputs.values_of(own.inputs, own.inputs)
    args, kwargs = inputs.arguments(inputs.copies(values), values)
    seeds = kwargs.pop(SEEDS, None)
    return FailingInputs(args, kwargs, seeds)


def take_report(pointer: Any, supplier: Supplier) -> KernelReport:
    if not pointer:
        raise MemoryError("tolcal ran out of memory")
    own, first = pointer.contents, supplier.first
    details = json.loads(own.json.decode(errors="replace"))
    if "error" in details:
        raise ValueError(details["error"])
    details["aliased_outputs"] = supplier.aliased
    passed, verdict, text = (
        own.status == c.OK,
        details["verdict"],
        own.text.decode(errors="replace"),
    )
    notes = {*details["notes"], *(["noisy"] if verdict == "noisy" else [])}
    headrooms = [float(one["headroom"]) for one in details["outputs"] if "headroom" in one]
    rests_on_first = passed and first is not None and not own.runs
    if first is None:
        notes.add("untraced")
    elif rests_on_first:
        notes |= first.notes
        headrooms = [first.headroom]
        text += first.text if first.notes & WARNINGS else ""
    return KernelReport(
        passed=passed,
        text=text,
        notes=notes,
        causes=[] if first is None else later(lambda: first.causes),
        resolution=own.resolution,
        headroom=min(headrooms, default=math.inf if passed else 0),
        allowance=None if first is None else later(lambda: first.allowance),
        reference=None if first is None else later(lambda: first.reference),
        details=details,
        relative_error=max(float(one["relative_error"]) for one in details["outputs"]),
        noise_headroom=first.noise_headroom if first is not None and rests_on_first else math.inf,
        verdict=verdict,
        runs=own.runs,
        lasting=own.lasting,
        noise=own.noise,
        bits=own.bits,
        outputs={one.get("output", ""): one["verdict"] for one in details["outputs"]},
        first=first,
        variant=details.get("variant"),
        inputs=_failing_inputs(own, supplier.inputs),
    )
