"""Sums and products, as their accumulator held them.

A 16-bit result hides the accumulator's error, which is thousands of times smaller than its own
rounding. So the sum is made again with a few more terms, which add up to minus the exact result.
What comes out is then that error alone, and has its own 8 or 11 bits.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np

from .devices import Device, Result
from .formats import Array, Format

PARTS = 3  # of 8 bits or more each, which together hold an f32
BLOCK = 32  # the most terms that a known core adds in one step
ALIGNMENT = 8  # libraries use their cores only if a row is a multiple of this
SAMPLE_TERMS = 1024

# f16 has few exponents, so operands are scaled to just below 2^14, to keep the error above its
# subnormals. A power of two changes no rounding.
F16_TOP_EXPONENT = 14


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _joined(x: Array, extra: Array) -> Array:
    """Rows with more terms. Those start a block of their own, so that the row's last block is still
    rounded as it would be. The layout in memory stays that of x."""
    n = x.shape[1]
    start = _round_up(n, BLOCK)
    order: Literal["C", "F"] = "C" if x.flags.c_contiguous else "F"
    joined = np.zeros((len(x), start + _round_up(extra.shape[1], ALIGNMENT)), x.dtype, order)
    joined[:, :n] = x
    joined[:, start : start + extra.shape[1]] = extra
    return joined


class Reduction(ABC):
    """One kind of problem. Row i of `a` makes row i of the results."""

    def __init__(self, device: Device, format: Format):
        self.device = device
        self.format = format

    @abstractmethod
    def sample(self, draw: Callable[[int, int], Array]) -> tuple[Array, Array | None]:
        """Operands that give a few hundred results."""

    @abstractmethod
    def compute(self, a: Array, b: Array | None) -> Result: ...

    @abstractmethod
    def exact(self, a: Array, b: Array | None) -> Array: ...

    @abstractmethod
    def with_terms(self, a: Array, b: Array | None, terms: Array) -> tuple[Array, Array | None]:
        """Operands that add terms[..., :] to each result."""

    def accumulated(self, a: Array, b: Array | None) -> Array:
        plain = self.compute(a, b)
        if not plain.is_narrow or not _rounds_once(type(self), self.device, self.format):
            return plain.values
        # The accumulator was within half a step of what it was rounded to. So a kernel that is
        # wrong only at this shape, or in its last rounding, is still seen to be wrong.
        largest = self.format.largest
        nearest = np.clip(plain.values, -largest, largest).astype(np.float64)
        half_step = self.format.step(nearest) / 2
        lowest = np.where(plain.values == -np.inf, -np.inf, nearest - half_step)
        highest = np.where(plain.values == np.inf, np.inf, nearest + half_step)
        revealed = self._revealed(a, b)
        return np.where(np.isfinite(revealed), np.clip(revealed, lowest, highest), plain.values)

    def _revealed(self, a: Array, b: Array | None) -> Array:
        exact = self.exact(a, b)
        gain: Array = np.ones(())
        if self.format.storage is np.float16:
            a, b, exact, gain = self._scaled(a, b, exact)
        parts = self._parts_of(exact)
        error = self.compute(*self.with_terms(a, b, -parts)).values
        revealed: Array = (parts @ np.ones(PARTS) + error) / gain
        return revealed

    def _scaled(
        self, a: Array, b: Array | None, exact: Array
    ) -> tuple[Array, Array | None, Array, Array]:
        gain_b = 1.0
        if b is not None:
            gain_b = 2.0 ** max(-int(np.frexp(np.abs(b).max())[1]), 0)
            b = b * np.float32(gain_b)
        largest_result = np.abs(exact).reshape(len(a), -1).max(-1) * gain_b
        _, exponents = np.frexp(np.maximum(np.abs(a).max(-1), largest_result))
        gain_a = np.ldexp(np.float32(1), F16_TOP_EXPONENT - exponents)
        a = a * gain_a[:, None]
        gain = (gain_a.astype(np.float64) * gain_b).reshape((-1,) + (1,) * (exact.ndim - 1))
        if gain_a.min() >= 1:
            return a, b, exact * gain, gain
        a = a.astype(np.float16).astype(np.float32)  # its smallest values may have lost bits
        return a, b, self.exact(a, b), gain

    def _parts_of(self, exact: Array) -> Array:
        """Values of the format, along a new last axis, that add up to about `exact` in f32. The
        largest is first, so that even a 16-bit accumulator takes each of them off exactly."""
        rest = exact.astype(np.float32).astype(np.float64)
        parts = np.empty((*exact.shape, PARTS), np.float32)
        for i in range(PARTS):
            part = self.format.round(rest)
            part[np.abs(part) < 2.0**self.format.min_exponent] = 0  # a device may flush those
            parts[..., i] = part
            rest -= part
        return parts


@cache
def _rounds_once(kind: type[Reduction], device: Device, format: Format) -> bool:
    """Whether a result is the accumulator's, rounded to nearest. If the device truncates it, or
    rounds partial sums on the way, that is the error to measure, and nothing is hidden."""
    random, reduction = np.random.default_rng(0), kind(device, format)
    a, b = reduction.sample(lambda *shape: format.round(random.normal(size=shape)).astype("f"))
    plain = reduction.compute(a, b).values
    # Truncation puts a quarter of the results so far off.
    is_far = np.abs(reduction._revealed(a, b) - plain) > 0.75 * format.step(plain)
    return bool(is_far.mean() < 1 / 16)


class RowSums(Reduction):
    def sample(self, draw: Callable[[int, int], Array]) -> tuple[Array, Array | None]:
        return draw(256, SAMPLE_TERMS), None

    def compute(self, a: Array, b: Array | None) -> Result:
        return self.device.compute("sum", self.format, a)

    def exact(self, a: Array, b: Array | None) -> Array:
        sums: Array = a.sum(-1, dtype=np.float64)
        return sums

    def with_terms(self, a: Array, b: Array | None, terms: Array) -> tuple[Array, Array | None]:
        return np.concatenate([a, terms], axis=1), None


class ColumnSums(RowSums):
    """The same on a transposed view, so that each sum's terms lie down a column in memory."""

    def compute(self, a: Array, b: Array | None) -> Result:
        return super().compute(np.asfortranarray(a), b)


class RowProducts(Reduction):
    """Row i of a times row i of b. These are the diagonals of small matrix products, since a
    library may multiply two vectors in another way than it does two matrices."""

    def sample(self, draw: Callable[[int, int], Array]) -> tuple[Array, Array | None]:
        return draw(256, SAMPLE_TERMS), draw(256, SAMPLE_TERMS)

    def compute(self, a: Array, b: Array | None) -> Result:
        assert b is not None
        rows, n = a.shape
        tile = min(self.device.tile, rows)
        if rows % tile:
            a, b = (np.pad(x, ((0, -rows % tile), (0, 0))) for x in (a, b))
        columns = np.ascontiguousarray(b.reshape(-1, tile, n).transpose(0, 2, 1))
        products = self.device.compute("dot", self.format, a.reshape(-1, tile, n), columns)
        diagonals = np.diagonal(products.values, axis1=1, axis2=2)
        return Result(diagonals.reshape(-1)[:rows], products.is_narrow)

    def exact(self, a: Array, b: Array | None) -> Array:
        assert b is not None
        products: Array = np.einsum("ij,ij->i", a, b, dtype=np.float64)
        return products

    def with_terms(self, a: Array, b: Array | None, terms: Array) -> tuple[Array, Array | None]:
        assert b is not None
        return _joined(a, terms), _joined(b, np.ones_like(terms))


class MatrixProduct(Reduction):
    def sample(self, draw: Callable[[int, int], Array]) -> tuple[Array, Array | None]:
        return draw(16, SAMPLE_TERMS), draw(SAMPLE_TERMS, 16)

    def compute(self, a: Array, b: Array | None) -> Result:
        assert b is not None
        return self.device.compute("dot", self.format, a, b)

    def exact(self, a: Array, b: Array | None) -> Array:
        assert b is not None
        return a.astype(np.float64) @ b.astype(np.float64)

    def with_terms(self, a: Array, b: Array | None, terms: Array) -> tuple[Array, Array | None]:
        """[a T] @ [b; I] is a @ b + T. The identity goes on the shorter side."""
        assert b is not None
        rows, columns, _ = terms.shape
        picks = np.repeat(np.eye(min(rows, columns), dtype=np.float32), PARTS, axis=1)
        if columns <= rows:
            return _joined(a, terms.reshape(rows, -1)), _joined(b.T, picks).T
        return _joined(a, picks), _joined(b.T, terms.swapaxes(0, 1).reshape(columns, -1)).T
