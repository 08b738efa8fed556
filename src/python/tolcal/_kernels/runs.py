"""Handing a supplier of runs to the library's judge."""

import ctypes
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .._binding import c
from .._binding.callbacks import Callback, call_library
from .._binding.words import make_spec
from .._host.progress import Progress
from .report import KernelReport, take_report
from .supplier import Supplier


@dataclass(frozen=True)
class Terms:
    """What the judge is told of a kernel, beside its runs."""

    precision: c.Precision
    approximation: float = 0
    vary: c.Variation = field(default_factory=c.Variation)
    is_called_once: bool = False
    is_backward: bool = False
    on_variant: Callable[[str], object] | None = None  # is told each one's name before it is run


def judge(supplier: Supplier, terms: Terms, options: c.Options) -> KernelReport:
    inputs = supplier.inputs
    runs = c.Runs(
        output_count=len(supplier.names),
        names=c.array_of(ctypes.c_char_p, [name.encode() or None for name in supplier.names]),
        inputs=c.array_of(c.Array, [view.struct for view in inputs.views]),
        input_count=len(inputs.views),
        passed=supplier.passed,
        allowances=supplier.allowances,
        resolutions=supplier.resolutions,
        precision=terms.precision,
        never_upcasts=supplier.reference.never_upcasts,
        uses=c.array_of(c.InputUse, uses := inputs.uses()),
        approximation=terms.approximation,
        vary=terms.vary,
        can_resize=True,
        is_called_once=terms.is_called_once,
        is_backward=terms.is_backward,
    )
    pointer, spec, progress = (
        ctypes.POINTER(c.KernelReport)(),
        make_spec(supplier.words),
        Progress(),
    )
    last_variant = None

    def call(callback: Callback) -> None:
        runs.evaluate = c.RunEvaluator(callback)
        c.library.tolcal_check_runs(
            ctypes.byref(spec), ctypes.byref(runs), ctypes.byref(options), ctypes.byref(pointer)
        )

    def answer(asked: Any) -> int:
        nonlocal last_variant
        if asked.variant and asked.variant != last_variant:
            last_variant, name = asked.variant, asked.variant.decode(errors="replace")
            progress.show(name, asked.progress)
            if terms.on_variant:
                terms.on_variant(name)
        if not asked.variant:
            return supplier(asked)
        with warnings.catch_warnings():  # they would be about inputs that the user never gave
            warnings.simplefilter("ignore")
            return supplier(asked)

    try:
        call_library(call, answer)
        return take_report(pointer, supplier)
    finally:
        del uses  # whose names the library has now done with
        progress.end()
        c.library.tolcal_kernel_report_free(pointer)
