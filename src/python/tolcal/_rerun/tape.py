"""A function's ops, as they ran once in their own types.

A tensor is recorded as a place in a storage, so views need no replay. No storage changes after it
is made: a write makes a new one, which all later views of that memory refer to.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .rule import Arguments, Kind, Rule


@dataclass(eq=False, slots=True)
class Storage:
    dtype: torch.dtype
    size: int
    device: torch.device


@dataclass(eq=False, slots=True)
class Place:
    storage: Storage
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype  # not the storage's, if the function looks at the bits as another type
    index: Tensor | None = None  # each element's offset, where no strides give it

    @staticmethod
    def whole(storage: Storage) -> "Place":
        return Place(storage, (storage.size,), (1,), 0, storage.dtype)

    def offsets(self) -> Tensor:
        if self.index is not None:
            return self.index
        offsets = torch.tensor(self.offset, device=self.storage.device)
        for extent, stride in zip(self.shape, self.strides, strict=True):
            offsets = offsets[..., None] + torch.arange(extent, device=offsets.device) * stride
        return offsets


@dataclass(frozen=True, slots=True)
class Setting:
    """What the op that a step is a part of says about it."""

    factors: torch.dtype | None = None  # a fused kernel's, which were only widened for its products
    rounds_to: torch.dtype | None = None  # each of its f32 values
    is_negligible: bool = False  # its own error
    is_recurrent: bool = (
        False  # a vendor library runs such a layer, under a flag of its own for TF32
    )


@dataclass(slots=True)
class Role:
    """What the steps around it say about a step. plan.py fills this in."""

    kind: Kind
    is_final: bool = False  # its result is only moved to an output, whose rounding the judge allows
    operands_vary: bool = False
    varies: bool = False
    is_before_jump: bool = False  # so an exact result must stay exact, or a tie would be excused
    is_scaled_later: bool = False  # which a kernel may do to its operands instead
    is_coarse: bool = False  # its operands carry 16-bit roundings, so its reruns may be in f32
    gives_coarse: bool = False
    origin: torch.dtype | None = None  # the narrower type that a product's factors came from


@dataclass(eq=False, slots=True)
class Step:
    op: Any
    rule: Rule
    arguments: Arguments  # with a Place for each tensor
    defaults: Arguments
    outputs: list[Place | None]
    dtype: torch.dtype  # that a kernel gives the result in
    source: torch.dtype  # that it holds the values which it converts or compares in
    overflows: bool  # at the end of dtype's range; an op that was upcast to double does not
    setting: Setting
    line: str  # "test.py:12 (exp in _softmax)"
    number: int
    role: Role
    inputs: list[Place] = field(init=False)

    def __post_init__(self) -> None:
        self.inputs = list(parts_of(self.arguments, Place))

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name] if name in self.arguments else self.defaults.get(name)

    @property
    def family(self) -> str:
        return "rnn" if self.setting.is_recurrent and self.rule.family else self.rule.family

    @property
    def result(self) -> Place:
        return next(y for y in self.outputs if y)


@dataclass
class Tape:
    steps: list[Step] = field(default_factory=list)
    given: dict[Storage, Tensor] = field(default_factory=dict)  # flat, and the caller's own memory
    arguments: dict[str, Place] = field(default_factory=dict)  # the function's, by name
    unset: set[Storage] = field(default_factory=set)  # as torch.empty leaves them
    outputs: list[Place] = field(default_factory=list)
    narrow_ops: set[str] = field(default_factory=set)  # that keep 16-bit values on the way

    def device(self) -> torch.device:
        made = (y.storage for step in self.steps for y in step.outputs if y)
        devices = (x.device for x in (*self.given, *made))
        return next((d for d in devices if d.type != "cpu"), torch.device("cpu"))

    def steps_behind(self, outputs: list[Place]) -> list[Step]:
        wanted = {y.storage for y in outputs}
        needed = []
        for step in reversed(self.steps):
            if any(y and y.storage in wanted for y in step.outputs):
                needed.append(step)
                wanted.update(x.storage for x in step.inputs)
        return needed[::-1]


def parts_of(arguments: Arguments, kind: type) -> Iterator[Any]:
    for x in arguments.values():
        if isinstance(x, kind):
            yield x
        elif isinstance(x, list):
            yield from (part for part in x if isinstance(part, kind))


def with_parts(arguments: Arguments, kind: type, change: Callable[[Any], Any]) -> Arguments:
    """An op's arguments hold tensors alone or in lists, so this is quicker than a pytree's map."""
    changed = dict(arguments)
    for name, x in arguments.items():
        if isinstance(x, kind):
            changed[name] = change(x)
        elif isinstance(x, list):
            changed[name] = [change(part) if isinstance(part, kind) else part for part in x]
    return changed
