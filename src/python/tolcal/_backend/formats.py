"""The types that frameworks compute in. Here their values are held in f32, or f64 for f64."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Format:
    name: str  # as NumPy, PyTorch and JAX spell it
    storage: type
    precision: int
    min_exponent: int
    largest: float

    @property
    def held_as(self) -> type:
        return np.float64 if self.storage is np.float64 else np.float32

    @property
    def is_narrow(self) -> bool:
        return np.dtype(self.storage).itemsize == 2

    @property
    def is_fp8(self) -> bool:
        return self.storage is np.uint8

    @cached_property
    def _values_by_bits(self) -> Array:
        """Of an fp8 type. The patterns that are no numbers are never sent."""
        bits = np.arange(256)
        hidden = 1 << (self.precision - 1)
        field, fraction = (bits & 0x7F) // hidden, bits % hidden
        significand = np.where(field > 0, hidden + fraction, fraction) / hidden
        size = np.ldexp(significand, self.min_exponent + np.maximum(field - 1, 0))
        return np.asarray(np.where(bits & 0x80, -size, size), np.float32)

    def narrow(self, values: Array) -> Array:
        """The bits of values that a 16-bit format holds."""
        if self.storage is np.uint16:
            return (values.view(np.uint32) >> 16).astype(np.uint16)
        return values.astype(self.storage)

    def widen(self, stored: Array) -> Array:
        if self.is_fp8:
            values: Array = np.empty_like(stored, np.float32)  # which keeps the layout
            values[...] = self._values_by_bits[stored]
            return values
        if self.storage is np.uint16:  # bf16 is the high half of an f32
            return (stored.astype(np.uint32) << 16).view(np.float32)
        return stored.astype(self.held_as, copy=False)

    def step(self, x: Array) -> Array:
        """The distance between the format's values around each x."""
        _, above = np.frexp(np.maximum(np.abs(x, dtype=np.float64), 2.0**self.min_exponent))
        step: Array = np.ldexp(1.0, above - self.precision)
        return step

    def round(self, x: Array) -> Array:
        step = self.step(x)
        rounded: Array = np.rint(x / step) * step
        return rounded


FORMATS = {
    "f64": Format("float64", np.float64, 53, -1022, float(np.finfo(np.float64).max)),
    "f32": Format("float32", np.float32, 24, -126, float(np.finfo(np.float32).max)),
    "f16": Format("float16", np.float16, 11, -14, 65504.0),
    "bf16": Format("bfloat16", np.uint16, 8, -126, float.fromhex("0x1.fep127")),
    "e4m3": Format("float8_e4m3fn", np.uint8, 4, -6, 448.0),
    "e5m2": Format("float8_e5m2", np.uint8, 3, -14, 57344.0),
    "e4m3fnuz": Format("float8_e4m3fnuz", np.uint8, 4, -7, 240.0),
    "e5m2fnuz": Format("float8_e5m2fnuz", np.uint8, 3, -15, 57344.0),
}

# NumPy's name for each type that can be sent, and the type that holds its bits on the way.
WHOLE = {
    f"{sign[0]}{bits}": f"{sign}{bits}" for sign in ("int", "uint") for bits in (8, 16, 32, 64)
}
WHOLE["bool"] = "bool"
NUMPY_NAMES = {word: format.name for word, format in FORMATS.items()} | WHOLE
STORAGE: dict[str, Any] = {word: format.storage for word, format in FORMATS.items()} | WHOLE
