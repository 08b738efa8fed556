"""What every check does with its caller: it names the place, tells the observers, and warns."""

import inspect
import os
import warnings
from types import FrameType
from typing import Any

from . import c
from .observers import observers
from .report import Report, ToleranceWarning

WARNINGS = frozenset(
    "too-wide zeros-pass high-rms biased misrounded stalls uncalibrated unpromoted".split()
)
PACKAGE = __name__.partition(".")[0]


def _caller() -> tuple[FrameType, int]:
    """The nearest frame outside this package, and how many calls away it is."""
    frame, depth = inspect.currentframe(), 0
    assert frame is not None
    while frame.f_back and str(frame.f_globals.get("__package__")).split(".")[0] == PACKAGE:
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(text: str) -> None:
    warnings.warn(text, ToleranceWarning, stacklevel=_caller()[1])


def take_options(words: dict[str, Any]) -> c.Options:
    frame, _ = _caller()
    message = words.pop("message", None)
    return c.Options(
        lenient=not words.pop("strict", True),
        equal_nan=words.pop("equal_nan", False),
        message=message and str(message).encode(),
        file=os.fsencode(frame.f_code.co_filename),
        line=frame.f_lineno,
        advice=c.AS_KEYWORDS,
        keep_arrays=True,
    )


def with_remarks(options: c.Options, said: list[str], **changes: Any) -> c.Options:
    given = [options.message.decode()] if options.message else []
    own = {name: getattr(options, name) for name, *_ in c.Options._fields_}
    return c.Options(**own | {"message": ", ".join(given + said).encode() or None} | changes)


def announce(report: Report, options: c.Options) -> Report:
    for observer in observers:
        observer(f"{os.fsdecode(options.file)}:{options.line}", report)
    if report.passed and report.notes & WARNINGS:
        warn(report.text)
    return report


def require(report: Report) -> None:
    __tracebackhide__ = True
    if not report.passed:
        raise AssertionError(report.text)
