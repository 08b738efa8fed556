"""A check's result."""

import ctypes
import json
import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from . import c

CACHED = (
    "The reference returns values that it did not compute from its inputs, such as a "
    "cached tensor or the kernel's own result. They count as exact, whatever made them."
)


class ToleranceWarning(UserWarning):
    """A check passed, but proves little, or its errors look wrong."""


class Later:
    """A field of a report that is worked out when it is first read."""

    def __init__(self, find: Callable[[], Any]) -> None:
        self.find = find


def later(find: Callable[[], Any]) -> Any:
    return Later(find)


@dataclass(frozen=True)
class Report:
    """With several outputs, the figures are the worst one's, and the arrays come as tuples.

    The causes of a failure are sought when `text`, `causes` or `details` is first read.
    """

    passed: bool
    text: str
    notes: set[str]
    causes: list[str]
    resolution: float
    headroom: float
    allowance: Any = field(repr=False)
    reference: Any = field(repr=False)
    details: dict[str, Any] = field(repr=False)
    single_resolution: float = field(default=math.nan, kw_only=True, repr=False)
    relative_error: float = field(default=math.nan, kw_only=True, repr=False)
    noise_headroom: float = field(default=math.inf, kw_only=True, repr=False)
    passes: tuple[bool, ...] = field(default=(), kw_only=True, repr=False)  # of each output
    resolutions: tuple[float, ...] = field(default=(), kw_only=True, repr=False)

    def __getattribute__(self, name: str) -> Any:
        value = object.__getattribute__(self, name)
        if isinstance(value, Later):
            value = value.find()
            object.__setattr__(self, name, value)
        return value

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.text


def amended(report: Report, **changes: Any) -> Report:
    """As dataclasses.replace, but a field that has not been read stays so."""
    return Report(**vars(report) | changes)


class ReportPointer:
    """Where the library puts a report, which is freed with the last array that views it."""

    def __init__(self) -> None:
        self.pointer = ctypes.POINTER(c.Report)()
        self.address = ctypes.byref(self.pointer)
        weakref.finalize(self, c.library.tolcal_report_free, self.pointer)

    def _array(self, values: Any, shape: tuple[int, ...]) -> Any:
        address = ctypes.addressof(values.contents)
        memory: Any = (ctypes.c_double * math.prod(shape)).from_address(address)
        memory.owner = self
        return np.frombuffer(memory, np.float64).reshape(shape)

    def _arrays(self, name: str, parts: list[c.Report], shapes: list[tuple[int, ...]]) -> Any:
        pairs = zip(parts, shapes, strict=True)
        arrays = tuple(self._array(getattr(part, name), shape) for part, shape in pairs)
        return arrays[0] if len(arrays) == 1 else arrays

    def take(self, shapes: list[tuple[int, ...]]) -> Report:
        if not self.pointer:
            raise MemoryError("tolcal ran out of memory")
        parts = [self.pointer.contents]
        if parts[0].status not in (c.OK, c.MISMATCH):
            raise ValueError(parts[0].tolerance.contents.message.decode(errors="replace"))
        while parts[-1].next:
            parts.append(parts[-1].next.contents)
        details = json.loads(parts[0].json.decode(errors="replace"))
        outputs = details["outputs"] if "causes" not in details else [details]
        return Report(
            passed=parts[0].status == c.OK,
            text=parts[0].text.decode(errors="replace"),
            notes=set().union(*(c.note_names(part.notes) for part in parts)),
            causes=[cause for one in outputs for cause in one["causes"]],
            resolution=max(part.resolution for part in parts),
            headroom=min(part.headroom for part in parts),
            allowance=self._arrays("allowances", parts, shapes),
            reference=self._arrays("reference", parts, shapes),
            details=details,
            single_resolution=max(part.single_resolution for part in parts),
            relative_error=max(part.relative_error for part in parts),
            noise_headroom=min(part.noise_headroom for part in parts),
            passes=tuple(one["passed"] for one in outputs),
            resolutions=tuple(part.resolution for part in parts),
        )
