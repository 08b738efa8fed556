"""A check of a kernel's outputs against a PyTorch function."""

import os
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._arrays.trees import (
    leaves,
    named_outputs,
    without_nones,
)
from .._binding import c
from .._binding.options import with_remarks
from .._binding.report import Report, ToleranceWarning, amended, later
from .._binding.views import view_of
from .._rerun.touched import Rows, cut_down_to_what_is_touched
from . import private
from .driver import Reference, computation_of
from .fused import as_one_op
from .recorder import Call
from .tensors import as_output
from .usage_warnings import doubts

NO_CAUSES = -1
LISTED_ROWS = 4
MOST_OPS_TRIED = 64
# Times the allowance. PyTorch's kernels that round inside are off by a few; what tolcal did not
# see is off by anything. This decides only whether to look for which of the two it is.
GROSS = 16


def _describe(rows: Rows, name: str) -> str:
    first = ", ".join(map(str, rows.numbers[:LISTED_ROWS].tolist()))
    more = len(rows.numbers) - LISTED_ROWS
    return (
        f"{name or 'the output'} has {len(rows.unchanged)} rows, all rightly unchanged but for "
        f"{first}{f' and {more} more' if more > 0 else ''} (which count from 0 below)"
    )


def _with_all_rows(report: Report, name: str, chosen: dict[int, Rows]) -> Any:
    arrays = list(getattr(report, name)) if len(report.passes) > 1 else [getattr(report, name)]
    for i, rows in chosen.items():
        if name == "reference":
            whole = rows.unchanged.cpu().to(torch.float64, copy=True).numpy()
        else:
            whole = np.zeros(rows.unchanged.shape)
        whole[rows.numbers.cpu().numpy()] = arrays[i]
        arrays[i] = whole.reshape(rows.shape)
    return tuple(arrays) if len(arrays) > 1 else arrays[0]


def _is_same(x: Tensor, y: Tensor) -> bool:
    return x.dtype == y.dtype and x.shape == y.shape and bool((x == y.to(x.device)).all())


class Check:
    def __init__(self, actual: Any, reference: Reference, options: c.Options) -> None:
        named = without_nones(named_outputs(actual))
        self.actual, self.reference = actual, reference
        self.names = [""] if list(named) == ["0"] else list(named)
        self.outputs = [as_output(y) for y in named.values()]
        recording = reference.record(actual, self.outputs)
        tape, self.own = recording.tape, recording.own
        self.doubts = list(doubts(self.outputs, tape, "out" in reference.words))
        self.rows = cut_down_to_what_is_touched(tape, self.outputs, options.equal_nan)
        stored: list[torch.dtype | None] = [y.dtype for y in self.outputs]
        self.computation, said = computation_of(tape, stored, reference.words)
        said += [_describe(rows, self.names[i]) for i, rows in self.rows.items()]
        self.options = with_remarks(options, said)
        self.watched = [*recording.borrowed, *self.outputs]
        self.versions = self._versions()

    def _versions(self) -> list[int]:
        return [private.version_of(x) for x in self.watched if not x.is_inference()]

    def judge(self, outputs: list[Tensor], cause_budget: int) -> Report:
        chosen = [self.rows[i].of(y) if i in self.rows else y for i, y in enumerate(outputs)]
        options = with_remarks(self.options, [], cause_budget=cause_budget)
        return self.computation.judge([view_of(y) for y in chosen], self.names, options)

    # ---- PyTorch's own result ----

    def _own_outputs(self) -> list[Tensor] | None:
        own = [y for y in self.own if y is not None]
        return own if len(own) == len(self.outputs) and not self.rows else None

    def _fails_alone(self, call: Call) -> bool:
        op = call.op if private.has_schema(call.op) else partial(as_one_op, call.op, call.rule)
        results = leaves(call.result)
        is_judged = [torch.is_tensor(y) and y.is_floating_point() for y in results]
        is_judged = [
            ok and y.numel() and not y.isnan().all()
            for ok, y in zip(is_judged, results, strict=True)
        ]

        def judged(each: Any) -> list[Tensor]:
            return [y for ok, y in zip(is_judged, leaves(each), strict=True) if ok]

        def function(args: Any, kwargs: Any) -> list[Tensor]:
            return judged(op(*args, **kwargs))

        if not any(is_judged):
            return False
        alone = Reference(function, (call.args, call.kwargs), {}, self.reference.words)
        check = Check(judged(results), alone, with_remarks(self.options, [], equal_nan=True))
        return not check.judge(check.outputs, NO_CAUSES).passed

    def _op_at_fault(self) -> str | None:
        """The first whose kernel in PyTorch fails against that op alone, on the same operands."""
        calls: dict[str, Call] = {}

        def watch(call: Call) -> None:
            if call.line not in calls and len(calls) < MOST_OPS_TRIED and call.may_round_inside:
                calls[call.line] = call.copied()

        self.reference.record(self.actual, self.outputs, watch)
        return next((line for line, call in calls.items() if self._fails_alone(call)), None)

    def _on_pytorchs_result(self) -> str:
        """For a failure's report, if PyTorch's own result fails too."""
        own = self._own_outputs()
        if own is None or any(y.shape != z.shape for y, z in zip(own, self.outputs, strict=True)):
            return ""
        own = [y.to(z.dtype) for y, z in zip(own, self.outputs, strict=True)]
        if not all(map(_is_same, own, self.outputs)) and self.judge(own, NO_CAUSES).passed:
            return ""
        said = "  PyTorch's own result for this reference fails as well"
        if line := self._op_at_fault():
            return (
                f"{said}. The op at fault is {line}:\n  its kernel here is less exact than its "
                "formula, in which only the result is rounded.\n"
            )
        return f"{said}, though none of its ops was found to fail alone.\n"

    def has_unrecorded_writes(self, report: Report) -> bool:
        """Whether the function's own result is far from that of its ops, for no op's fault."""
        own = self._own_outputs() or []
        arrays = [x if len(own) > 1 else [x] for x in (report.reference, report.allowance)]
        for y, actual, expected, allowed in zip(own, self.outputs, *arrays, strict=False):
            if not _is_same(y, actual) and y.is_floating_point():
                exact = torch.from_numpy(expected)
                limit = torch.from_numpy(allowed).add(exact.abs(), alpha=torch.finfo(y.dtype).eps)
                if bool(
                    (
                        y.cpu().double().sub(exact).abs_().nan_to_num_(0, 0, 0) > limit.mul_(GROSS)
                    ).any()
                ):
                    return self._op_at_fault() is None
        return False

    # ---- The report ----

    def explained(self, first: Report | None) -> Report:
        """With the causes of a failure; or `first`, if it is too late to seek them."""
        if first is not None and self._versions() != self.versions:
            late = "  No cause was looked for, since a tensor has changed since the check.\n"
            return amended(first, text=first.text + late)
        self.computation.keeps_reruns = True
        report = self.judge(self.outputs, 0)
        if report.passed:
            return report
        return amended(report, text=report.text + self._on_pytorchs_result())

    def report(self, is_lazy: bool) -> Report:
        self.computation.keeps_reruns = not is_lazy
        report = self.judge(self.outputs, NO_CAUSES) if is_lazy else self.explained(None)
        if is_lazy and not report.passed:
            explained = cache(partial(self.explained, report))
            report = amended(
                report,
                text=later(lambda: explained().text),
                causes=later(lambda: explained().causes),
                details=later(lambda: explained().details),
            )
        if report.passed and self.has_unrecorded_writes(report):
            self.doubts.append(
                "The reference returns other values than its PyTorch ops give. Something else, "
                "such as a kernel that it launches, wrote to a tensor unseen."
            )
        if not self.rows:
            return report
        names = "reference", "allowance"
        whole = {name: later(partial(_with_all_rows, report, name, self.rows)) for name in names}
        return amended(report, **whole)


def check(
    actual: Any,
    function: Callable[..., Any],
    inputs: tuple[Any, ...],
    words: dict[str, Any],
    options: c.Options,
    is_lazy: bool = True,
    warns: bool = True,
) -> Report:
    own = Check(actual, Reference.of(function, inputs, words), options)
    report = own.report(is_lazy)
    for doubt in own.doubts if warns else ():
        warnings.warn_explicit(
            doubt, ToleranceWarning, os.fsdecode(options.file or ""), options.line
        )
    return report
