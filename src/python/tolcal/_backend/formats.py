"""The types that frameworks compute in. Here their values are held in f32, or f64 for f64."""

from dataclasses import dataclass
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

    def widen(self, stored: Array) -> Array:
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
}
