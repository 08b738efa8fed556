"""Rows and heads that never mix are played a slice at a time, so that no large value is ever whole.

A segment is a run of steps whose results can all be cut along their outermost axis in memory. That
axis is counted in `units`, a number that divides its extent in each of them.
"""

import math
from dataclasses import dataclass, field, replace

import torch

from .rule import Kind
from .tape import Place, Step, Storage


def slice_size(device: torch.device) -> int:
    """Large enough that Python's share of the time is small."""
    return 1 << (19 if device.type == "cpu" else 23)


def _outer_axis(place: Place) -> int | None:
    """The axis along which equal parts of the place are equal parts of its storage."""
    if place.index is not None or place.dtype != place.storage.dtype:
        return None
    span = sum((extent - 1) * step for extent, step in zip(place.shape, place.strides, strict=True))
    for axis, (extent, stride) in enumerate(zip(place.shape, place.strides, strict=True)):
        inner_span = span - (extent - 1) * stride
        if extent > 1 and extent * stride == place.storage.size > 0:
            return axis if place.offset + inner_span < stride else None
    return None


def _operands(step: Step) -> list[tuple[str, Place]]:
    listed = ((name, x if isinstance(x, list) else [x]) for name, x in step.arguments.items())
    return [(name, x) for name, each in listed for x in each if isinstance(x, Place)]


@dataclass
class Slice:
    """A segment's steps for so many units. They read the storages outside it through windows."""

    steps: list[Step]
    windows: dict[Storage, tuple[Storage, int]]  # each is on that storage, and moves so far a unit
    parts: dict[Storage, Storage]  # for each storage that the segment makes


@dataclass
class Segment:
    steps: list[Step] = field(default_factory=list)
    cuts: list[dict[Place, int | None]] = field(default_factory=list)  # each step's axes
    made: set[Storage] = field(default_factory=set)
    units: int = 0

    def try_to_add(self, step: Step) -> bool:
        axis = _outer_axis(step.result)
        axes = step.rule.axes(step, axis) if step.rule.axes and axis is not None else None
        if axes is None or axis is None or any(y and _outer_axis(y) != axis for y in step.outputs):
            return False
        cut = {x: axes.get(name) for name, x in _operands(step)}
        for x, own in cut.items():
            is_inside = x.storage in self.made
            if is_inside and (own is None or own != _outer_axis(x)):
                return False
            if own is not None and (x.index is not None or x.dtype != x.storage.dtype):
                return False
        units = math.gcd(self.units, step.result.shape[axis])
        if units < 2:
            return False
        self.units = units
        self.steps.append(step)
        self.cuts.append(cut | {y: axis for y in step.outputs if y})
        self.made.update(y.storage for y in step.outputs if y)
        return True

    @property
    def inputs(self) -> list[Place]:
        return [x for step in self.steps for x in step.inputs if x.storage not in self.made]

    def units_in_a_slice(self) -> int:
        """An operand that is needed whole is read again for each slice, so a slice is to have
        enough work to pay for that."""
        whole = [math.prod(x.shape) for cut in self.cuts for x, axis in cut.items() if axis is None]
        size = max(slice_size(self.steps[0].result.storage.device), max(whole, default=0) // 8)
        return max(size * self.units // max(x.size for x in self.made), 1)

    def slice(self, count: int) -> Slice:
        parts = {x: replace(x, size=x.size // self.units * count) for x in self.made}
        windows: dict[Storage, tuple[Storage, int]] = {}

        def sliced(x: object, cut: dict[Place, int | None]) -> object:
            if isinstance(x, list):
                return [sliced(each, cut) for each in x]
            if not isinstance(x, Place) or (axis := cut[x]) is None:
                return x
            in_a_unit = x.shape[axis] // self.units
            storage = parts.get(x.storage) or replace(x.storage)
            if x.storage not in parts:
                windows[storage] = x.storage, in_a_unit * x.strides[axis]
            shape = (*x.shape[:axis], in_a_unit * count, *x.shape[axis + 1 :])
            return replace(x, storage=storage, shape=shape)

        steps = []
        for step, cut in zip(self.steps, self.cuts, strict=True):
            arguments = {name: sliced(x, cut) for name, x in step.arguments.items()}
            outputs: list = [sliced(y, cut) for y in step.outputs]  # type: ignore[type-arg]
            steps.append(replace(step, arguments=arguments, outputs=outputs))
        return Slice(steps, windows, parts)


def in_segments(steps: list[Step]) -> list[Step | Segment]:
    """A step that needs nothing from the open segment goes before it, unless it is large too."""
    ordered: list[Step | Segment] = []
    segment = Segment()

    def close() -> None:
        nonlocal segment
        if segment.steps and segment.units_in_a_slice() < segment.units:
            ordered.append(segment)
        else:
            ordered.extend(segment.steps)
        segment = Segment()

    for step in steps:
        storage = step.result.storage
        is_computed = step.dtype.is_floating_point and step.role.kind is not Kind.CAST
        is_large = storage.size > slice_size(storage.device) and is_computed
        if any(x.storage in segment.made for x in step.inputs):
            if segment.try_to_add(step):
                continue
            close()
        if not (is_large and segment.try_to_add(step)):
            ordered.append(step)
    close()
    return ordered
