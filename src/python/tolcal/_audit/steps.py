"""One thing that a test did to its tensors."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import torch

from .._arrays.random_state import RandomState
from .._torch import devices
from .memory import Place, Value
from .stack import Stack


class Origin(Enum):
    OP = auto()  # one of PyTorch's, which can be replayed
    DRAW = auto()
    BLANK = auto()  # torch.empty
    GIVEN = auto()  # made before the test, or from a literal, an array or a file
    OUTSIDE = auto()  # the same, but after values had left PyTorch, so perhaps computed from them
    KERNEL = auto()  # a launch, a custom op or a compiled graph, whose arguments are known
    UNSEEN = auto()  # written behind PyTorch's back


MOVES = frozenset(
    """clone _to_copy to contiguous copy copy_ lift_fresh_copy reshape cat stack repeat flip roll
    index index_select masked_select gather embedding constant_pad_nd""".split()
)


@dataclass(frozen=True)
class Surroundings:
    """What a step depends on, beside its arguments. An op's autocast shows in the log as casts."""

    tf32: frozenset[str] | None = None  # the kinds of product that allow it, on a device with it
    autocasts: tuple[tuple[str, torch.dtype], ...] = ()  # by the type of device
    random: RandomState | None = None

    @contextmanager
    def as_they_were(self) -> Iterator[None]:
        with ExitStack() as undo:
            if self.tf32 is not None:
                undo.enter_context(devices.allowing_tf32(self.tf32))
            for kind, dtype in self.autocasts:
                undo.enter_context(torch.autocast(kind, dtype))
            if self.random:
                undo.enter_context(RandomState())
                self.random.restore()
            yield


@dataclass(eq=False)
class Step:
    origin: Origin
    name: str
    stack: Stack
    reads: list[Place] = field(default_factory=list)
    writes: list[Value] = field(default_factory=list)
    time: int = 0
    written_at: dict[Place, int] = field(default_factory=dict)  # for each that an op reads
    is_backward: bool = False
    may_use_tf32: bool = False
    # For a replay: the op, its arguments with places for tensors, and the results that are new.
    op: Any = None
    arguments: Any = None
    results: list[Place | None] = field(default_factory=list)
    surroundings: Surroundings | None = None
    since: int = 0  # the earliest time at which an UNSEEN or OUTSIDE step may have run

    @property
    def is_opaque(self) -> bool:
        return self.origin in (Origin.KERNEL, Origin.UNSEEN)

    @property
    def is_move(self) -> bool:
        return self.origin is Origin.OP and self.name in MOVES

    @property
    def reads_floats(self) -> bool:
        return any(x.is_float for x in self.reads)

    @property
    def is_arithmetic(self) -> bool:
        return self.origin is Origin.OP and not self.is_move and self.reads_floats

    @property
    def computes(self) -> bool:
        return self.is_arithmetic or self.is_opaque

    @property
    def is_in_place(self) -> bool:
        read = {x.storage for x in self.reads}
        return any(y.place.storage in read for y in self.writes)
