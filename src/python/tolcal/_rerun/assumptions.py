"""The words of one check, and the noise that the library gives each op under them."""

import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from .._binding import c
from .._binding.words import word_value
from .formats import computed_in
from .tape import Step

USUAL_PROMOTION = 128  # the terms that libraries leave in an fp8 core, between additions in f32

# In three-part TF32 each factor is cut into a high and a low part, and the product of the two low
# ones, up to 2^-20 of the term, is left out. It has the term's sign, and averages 1/8 of that.
THREE_PART_LOSS = 2.0**-23
# A core adds 4 such terms at a time, three times over, where it would add 16 of f16 once.
THREE_PART_ADDITIONS = 12


@dataclass(frozen=True)
class Device:
    """What the tensors' device does unasked."""

    tf32_ops: frozenset[str] = frozenset()  # the families whose f32 factors it cuts to TF32
    cores: frozenset[torch.dtype] = frozenset()  # the narrow types that its cores multiply
    has_three_part_attention: bool = False


@dataclass
class Assumptions:
    spec: c.Spec
    device: Device
    # What the ops have found out, for the report.
    notes: int = 0
    has: int = 0
    profile: int | None = None  # the address of its name, which outlives the check
    _known: dict[Any, c.Noise] = field(default_factory=dict)

    def noise_of(self, op: str, dtype: object, n: int = 1, **own: Any) -> c.Noise:
        """`own` is words that hold for this op alone."""
        key = op, dtype, n, *own.items()
        if key in self._known:
            return self._known[key]
        words, e = c.Spec.from_buffer_copy(self.spec), c.Noise()
        for name, value in own.items():
            is_number = isinstance(value, int | float)
            setattr(words, name, value if is_number else word_value(name, value))
        types = [word_value("dtype", dtype)] * 2
        if c.library.tolcal_noise_of(
            ctypes.byref(words), word_value("op", op), *types, ctypes.c_int64(n), ctypes.byref(e)
        ):
            raise ValueError(e.message.decode())
        self.notes |= e.notes
        self.has |= c.HAS_F64 if dtype == torch.float64 else 0
        self.profile = e.profile or self.profile
        self._known[key] = e
        return e

    def noise_of_function(self, step: Step, operand: Callable[[], torch.Tensor]) -> c.Noise:
        """A device that was calibrated has errors of its own for each type and range."""
        computed = computed_in(step.dtype)
        if not c.library.tolcal_profile_has_device(ctypes.c_void_p(self.spec.profile)):
            return self.noise_of(step.rule.function, computed)
        dtype = step.dtype if step.dtype in (torch.float16, torch.bfloat16) else computed
        x = operand().nan_to_num(0, 0, 0)
        low, high = (float(end) for end in x.aminmax()) if x.numel() else (0.0, 0.0)
        return self.noise_of(step.rule.function, dtype, low=low, high=high)

    def accumulator(self, step: Step) -> torch.dtype:
        halves = {word_value("acc", t): t for t in (torch.float16, torch.bfloat16)}
        return halves.get(self.spec.acc, computed_in(step.dtype))

    def noise_of_sum(self, step: Step, n: int) -> c.Noise:
        self.has |= c.HAS_SUM
        own: dict[str, Any] = {"order": "serial"} if step.rule.is_serial else {}
        parts = step.rule.partials(step, n) if step.rule.partials else 1
        if parts > 1 and step.dtype.itemsize == 2:
            own.update(partial=step.dtype, split_k=parts)
        if step.rule.function != "dot":
            return self.noise_of(step.rule.function, computed_in(step.dtype), n, **own)
        return self._noise_of_product(step, n, own)

    def _noise_of_product(self, step: Step, n: int, own: dict[str, Any]) -> c.Noise:
        dtype = step.setting.factors or step.dtype
        if dtype == torch.float32:
            self.has |= c.HAS_F32_PRODUCT
            is_declared = self.spec.dtype == word_value("dtype", "tf32")
            if step.setting.factors and self.device.has_three_part_attention and not is_declared:
                return self._in_three_parts(n, own)
            if step.family in self.device.tf32_ops:
                return self.noise_of("dot", "tf32", n, **own)
        if step.role.origin in self.device.cores:
            dtype = step.role.origin
            if dtype.itemsize == 1:
                own["promote_every"] = self.spec.promote_every or USUAL_PROMOTION
        if dtype.itemsize < 4:
            self.has |= c.HAS_NARROW_PRODUCT
        return self.noise_of("dot", dtype, n, **own)

    def _in_three_parts(self, n: int, own: dict[str, Any]) -> c.Noise:
        """A core's truncations, as in an f16 product that has as many additions but n terms."""
        longer = self.noise_of("dot", torch.float16, THREE_PART_ADDITIONS * n, **own)
        e = c.Noise.from_buffer_copy(longer)
        e.per_scale = longer.per_scale / math.sqrt(THREE_PART_ADDITIONS)
        e.per_scale += THREE_PART_LOSS * math.sqrt(n)
        e.bias += THREE_PART_LOSS
        e.most_grains = 0
        return e
