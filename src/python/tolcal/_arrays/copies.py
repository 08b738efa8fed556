"""Copies of arrays, with their strides, alignment and shared memory, between guard zones."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._binding.views import is_tensor
from .kinds import is_array, is_inexact, is_jax, is_plain, write
from .trees import leaves, map_leaves

ALIGNMENT = 256  # bytes, as a device's allocator has. Kernels choose their path by it
WIDEST_ITEM = 16
# A guard zone holds a tile of 128 more rows, within these sizes.
GUARD_ROWS, LEAST_GUARD, MOST_GUARD = 128, 1 << 12, 1 << 20
PATTERN_BYTES = 4093  # a prime, so that a copy from one place to another changes it


@dataclass(frozen=True)
class Layout:
    """Of an array like `like`. The strides are in bytes."""

    like: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    address: int
    is_apart: bool = False  # it shares memory with no other

    @staticmethod
    def of(x: Any) -> "Layout":
        if is_tensor(x):
            return Layout(
                x, tuple(x.shape), tuple(s * x.itemsize for s in x.stride()), x.data_ptr()
            )
        if is_jax(x):
            return Layout(x, x.shape, (0,) * x.ndim, 0, is_apart=True)
        return Layout(x, x.shape, x.strides, x.ctypes.data)

    @property
    def span(self) -> tuple[int, int]:
        if 0 in self.shape:
            return self.address, self.address
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low = self.address + sum(reach for reach in reaches if reach < 0)
        return low, low + sum(map(abs, reaches)) + self.like.dtype.itemsize

    @property
    def device(self) -> str:
        return str(self.like.device) if is_tensor(self.like) else ""


def guard_bytes(strides: Sequence[int]) -> int:
    row = abs(strides[-2]) if len(strides) > 1 else 0
    return min(max(GUARD_ROWS * row, LEAST_GUARD), MOST_GUARD)


@cache
def _varied_bytes() -> NDArray[np.uint8]:
    return np.random.default_rng(0).integers(0, 256, PATTERN_BYTES, np.uint8)


def fill_pattern(memory: Any, holds_floats: bool, pattern: int, phase: int = 0) -> None:
    """Pattern 0 is NaN, so that a stray read shows. Pattern 1 is varied, so that any stray write
    does. A stray integer may be used as an index, so those are 0, and then 1 in every eighth
    byte."""
    memory[:] = 0xFF if holds_floats else 0
    if pattern and not holds_floats:
        memory[phase % 8 :: 8] = 1
    elif pattern:
        varied = np.resize(np.roll(_varied_bytes(), phase), len(memory))
        memory[:] = sys.modules["torch"].from_numpy(varied) if is_tensor(memory) else varied


class Region:
    """New memory for some arrays whose spans overlap."""

    def __init__(self, layouts: dict[int, Layout], is_guarded: bool) -> None:
        self.layouts = layouts
        first = next(iter(layouts.values()))
        low = min(each.span[0] for each in layouts.values())
        self.low = low - low % min(
            WIDEST_ITEM, max(x.like.dtype.itemsize for x in layouts.values())
        )
        size = max(each.span[1] for each in layouts.values()) - self.low
        # A kernel may take a shortened input to be as long as it was.
        lost = first.like.nbytes - size if first.is_apart else 0
        guard = max(guard_bytes(first.strides), lost) if is_guarded else 0
        size += 2 * guard + ALIGNMENT
        if is_tensor(first.like):
            torch = sys.modules["torch"]
            with torch.inference_mode(False):
                self.memory: Any = torch.empty(size, dtype=torch.uint8, device=first.like.device)
            address = self.memory.data_ptr()
        else:
            self.memory = np.empty(size, np.uint8)
            address = self.memory.ctypes.data
        self.start = guard + (self.low - address - guard) % ALIGNMENT
        self.span = address, address + size
        self.holds_floats = is_inexact(first.like)

    def view(self, layout: Layout, memory: Any) -> Any:
        offset, dtype = layout.address - self.low, layout.like.dtype
        if not is_tensor(memory):
            return np.ndarray(layout.shape, dtype, memory, self.start + offset, layout.strides)
        torch = sys.modules["torch"]
        strides = [stride // dtype.itemsize for stride in layout.strides]
        with torch.inference_mode(False):  # the storage starts where the arrays do
            storage = memory.untyped_storage()[self.start :]
            blank = torch.empty(0, dtype=dtype, device=memory.device)
            return blank.set_(storage, offset // dtype.itemsize, layout.shape, strides)

    def overrun(self, pattern: int) -> bool:
        """Whether anything but the arrays' own elements differs from the pattern."""
        expected = self.memory.clone() if is_tensor(self.memory) else self.memory.copy()
        self.fill(expected, pattern)
        for layout in self.layouts.values():
            write(self.view(layout, expected), self.view(layout, self.memory))
        return bool((expected != self.memory).any())

    def fill(self, memory: Any, pattern: int) -> None:
        phase = next(iter(self.layouts)) * 997 if self.holds_floats else self.start
        fill_pattern(memory, self.holds_floats, pattern, phase)


def _overlapping(layouts: Sequence[Layout]) -> list[dict[int, Layout]]:
    groups: list[dict[int, Layout]] = []
    end, last = 0, None
    for i, x in sorted(
        enumerate(layouts), key=lambda item: (item[1].is_apart, item[1].device, item[1].span)
    ):
        if last is None or x.is_apart or x.device != last.device or x.span[0] >= end:
            groups.append({})
            end = 0
        groups[-1][i], end, last = x, max(end, x.span[1]), x
    return [group for group in groups if not is_jax(next(iter(group.values())).like)]


class Buffers:
    """Arrays of some layouts, which each call of `filled` writes anew."""

    def __init__(self, layouts: Sequence[Layout], is_guarded: bool = False) -> None:
        self.layouts, self.is_guarded = layouts, is_guarded
        self.regions = [Region(group, is_guarded) for group in _overlapping(layouts)]
        self.arrays: dict[int, Any] = {}
        self.pattern = 0

    def _array(self, region: Region, i: int) -> Any:
        """The same object as last time, as a real caller's would be, unless it was reshaped."""
        view, old = region.view(self.layouts[i], region.memory), self.arrays.get(i)
        if old is not None and is_tensor(old) and old.grad_fn is None and _is_like(old, view):
            old.grad, view = None, old
        elif old is not None and not is_tensor(old) and _is_like(old, view):
            view = old
        if is_tensor(view):
            view.requires_grad_(self.layouts[i].like.requires_grad)
        self.arrays[i] = view
        return view

    def filled(self, values: Sequence[Any], pattern: int = 0) -> list[Any]:
        self.pattern = pattern
        for region in self.regions:
            if self.is_guarded:
                region.fill(region.memory, pattern)
            for i in region.layouts:
                write(self._array(region, i), values[i])
                if is_tensor(values[i]):
                    sys.modules["torch"].autograd.graph.increment_version(self.arrays[i])
        for i, layout in enumerate(self.layouts):
            if is_jax(layout.like):  # which nothing can write to, though a kernel may consume it
                self.arrays[i] = sys.modules["jax"].device_put(
                    np.array(values[i]), layout.like.sharding
                )
        return [self.arrays[i] for i in range(len(self.layouts))]

    def overrun(self) -> int | None:
        """An array beside whose elements something has written."""
        spoilt = (region for region in self.regions if region.overrun(self.pattern))
        return next((min(region.layouts) for region in spoilt), None)

    def holds(self, x: Any) -> bool:
        if not is_plain(x) or is_jax(x):
            return False
        return any(
            low <= Layout.of(x).address < high for low, high in (r.span for r in self.regions)
        )


def _is_like(x: Any, y: Any) -> bool:
    mine, theirs = Layout.of(x), Layout.of(y)
    return (x.dtype, mine.shape, mine.strides, mine.address) == (
        y.dtype,
        theirs.shape,
        theirs.strides,
        theirs.address,
    )


def copy_of_any(x: Any) -> Any:
    """For a leaf that is not a plain array."""
    if is_tensor(x):
        return x.detach().clone().requires_grad_(x.requires_grad)
    return x.copy() if is_array(x) else x


def copies(tree: Any) -> Any:
    """The same tree with new arrays, which a function may overwrite."""
    plain = {id(x): x for x in leaves(tree) if is_array(x) and is_plain(x)}
    arrays = list(plain.values())
    made = dict(zip(plain, Buffers([Layout.of(x) for x in arrays]).filled(arrays), strict=True))
    return map_leaves(lambda x: made[id(x)] if id(x) in made else copy_of_any(x), tree)
