"""The words of one check, and the noise that the library gives each op under them."""

import ctypes
from dataclasses import dataclass
from typing import Any

import torch

from .. import _c
from .._torch.record import Step
from .._words import word_value


@dataclass
class Assumptions:
    spec: _c.Spec
    tf32_ops: set[str]
    narrow_products: dict[Step, torch.dtype]  # that the unit's cores can do
    # What the ops have found out, for the report.
    notes: int = 0
    has: int = 0
    profile: int | None = None  # the address of its name, which outlives the check

    def noise_of(self, op: str, dtype: object, n: int = 1, **own: Any) -> _c.Noise:
        """`own` is words that hold for this op alone."""
        words, e = _c.Spec.from_buffer_copy(self.spec), _c.Noise()
        for name, value in own.items():
            setattr(words, name, value if isinstance(value, int) else word_value(name, value))
        types = [word_value("dtype", dtype)] * 2
        if _c.library.tolcal_noise_sized(
            *_c.sized(words), word_value("op", op), *types, ctypes.c_int64(n), *_c.sized(e)
        ):
            raise ValueError(e.message.decode())
        self.notes |= e.notes
        self.has |= _c.HAS_F64 if dtype == torch.float64 else 0
        self.profile = e.profile or self.profile
        return e
