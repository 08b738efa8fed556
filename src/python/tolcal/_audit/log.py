"""What a test did to its tensors, step by step.

A tensor is logged as a place in a storage, so views need no steps. Each storage has a shadow, which
logged steps keep up to date. Where a storage differs from its shadow, code that PyTorch cannot see
has written it: that is how a C++ extension shows. The log keeps no tensor alive.
"""

import weakref
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .memory import Bits, Place, Storage, Value, all_bytes_of
from .stack import Stack

STEP_BYTES = 2048  # about what Python needs to describe one


class Unjudged(Exception):
    """Its message is the reason."""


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


@dataclass(eq=False)
class Step:
    origin: Origin
    name: str
    stack: Stack
    reads: list[Place] = field(default_factory=list)
    writes: list[Value] = field(default_factory=list)
    time: int = 0
    # For a replay: the op, its arguments with places for tensors, and the results that are new.
    op: Any = None
    arguments: Any = None
    results: list[Place | None] = field(default_factory=list)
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


@dataclass(eq=False)
class Source:
    """A storage's content as it entered the test: drawn, made from no floats, or from before."""

    storage: Storage
    dtype: torch.dtype
    content: Bits
    time: int  # of the last step that had written it
    origin: Origin

    @property
    def is_given(self) -> bool:
        return self.origin in (Origin.GIVEN, Origin.OUTSIDE)

    @property
    def is_derived(self) -> bool:
        """The test computed it, and will do so again."""
        return self.origin in (Origin.OP, Origin.OUTSIDE)


# A rerun knows a source by the calls that led to it, its type and size, and how many came before.
SourceKey = tuple[Hashable, int]
Substitute = Callable[[SourceKey, torch.UntypedStorage, bool], None]  # and whether it is given


class Log:
    def __init__(self, limit: int, substitute: Substitute | None = None) -> None:
        """`limit` is in bytes. `substitute` may overwrite each source before it is logged."""
        self.limit, self.substitute = limit, substitute
        self.size = 0
        self.steps: list[Step] = []
        self.storages: dict[int, Storage] = {}
        self.exports: list[Value] = []  # that have left PyTorch since the last comparison
        self.begin_call()

    def begin_call(self) -> None:
        """Whatever the fixtures have made is a source from here on."""
        self.sources: dict[SourceKey, Source] = {}
        self.sites: Counter[Hashable] = Counter()
        self.unmet = set(self.storages.values())
        self.gradients: dict[int, tuple[weakref.ref[Tensor], Tensor | None]] = {}

    def knows(self, x: Tensor) -> bool:
        return x.untyped_storage()._cdata in self.storages

    def _spend(self, size: int) -> None:
        self.size += size
        if self.size > self.limit:
            raise Unjudged(
                f"the test is too large to follow: its ops need over {self.limit >> 20} MiB "
                "(tolcal_audit_memory)"
            )

    def _snapshot(self, live: torch.UntypedStorage) -> Bits:
        self._spend(live.nbytes())
        return all_bytes_of(live)

    def _adopt(self, live: torch.UntypedStorage) -> Storage:
        # The callback holds neither the log nor the record, so that no cycle delays their release.
        key, log = live._cdata, weakref.ref(self)

        def on_free(_: object) -> None:
            if (alive := log()) and (freed := alive.storages.pop(key, None)):
                freed.freed_at = len(alive.steps)

        storage = Storage(live.device, weakref.ref(live, on_free), self._snapshot(live), 0)
        self.storages[key] = storage
        return storage

    def _source_key(self, x: Tensor, stack: Stack, kind: str) -> SourceKey:
        """Gives a rerun its chance to overwrite x."""
        live = x.untyped_storage()
        site = (stack.calls, kind, x.dtype, live.nbytes())
        self.sites[site] += 1
        key = site, self.sites[site]
        if self.substitute:
            self.substitute(key, live, kind == "given")
        return key

    def _keep_source(self, key: SourceKey, x: Place, origin: Origin) -> None:
        storage = x.storage
        storage.is_shadow_shared = True
        self.sources[key] = Source(storage, x.dtype, storage.shadow, storage.written_at, origin)

    def _describe(self, x: Tensor) -> Place:
        storage = self.storages[x.untyped_storage()._cdata]
        offset = int(x.storage_offset())
        return Place(storage, x.dtype, tuple(x.shape), x.stride(), offset, x.is_conj())

    def _enter(self, x: Tensor, stack: Stack, is_made_now: bool) -> None:
        step = Step(Origin.GIVEN, "a given tensor", stack)
        if self.exports and is_made_now:
            step = Step(Origin.OUTSIDE, "code outside PyTorch", stack, since=self.exports[0].time)
        key = self._source_key(x, stack, "given")
        whole = Place.whole(self._adopt(x.untyped_storage()), x.dtype)
        self._append(step, [(whole, whole.within(whole.storage.shadow))])
        self._keep_source(key, whole, step.origin)

    def place_of(self, x: Tensor, stack: Stack, is_made_now: bool = False) -> Place:
        """A tensor that no step made enters the log here. It may have just been an array."""
        live = x.untyped_storage()
        if x.requires_grad and x.is_leaf and id(x) not in self.gradients:
            self.gradients[id(x)] = weakref.ref(x), x.grad
        storage = self.storages.get(live._cdata)
        if storage is None:
            self._enter(x, stack, is_made_now)
        elif live.nbytes() > storage.shadow.size:
            grown = self._snapshot(live)
            grown[: storage.shadow.size] = storage.shadow
            storage.shadow = grown
        elif storage in self.unmet:
            self.unmet.remove(storage)
            self._keep_source(self._source_key(x, stack, "given"), self._describe(x), Origin.GIVEN)
        return self._describe(x)

    def has_changed(self, x: Place) -> bool:
        return not np.array_equal(x.now(), x.within(x.storage.shadow))

    def read(self, x: Place, stack: Stack) -> Place:
        """Logs any write to x that went unseen."""
        if self.has_changed(x):
            whole = Place.whole(x.storage, x.dtype)
            reads = [] if x.storage.is_blank else [whole]
            step = Step(Origin.UNSEEN, "an extension", stack, reads, since=x.storage.written_at)
            self.add(step, [whole], [])
        return x

    def value_of(self, x: Place, stack: Stack) -> Value:
        self.read(x, stack)
        if not x.is_whole:
            self._spend(x.count * x.dtype.itemsize)
            return Value(x, x.within(x.storage.shadow).copy(), len(self.steps))
        x.storage.is_shadow_shared = True
        return Value(x, x.within(x.storage.shadow), len(self.steps))

    def _refresh(self, x: Place) -> Bits:
        """Brings the shadow up to date with a write, and returns a copy of what was written."""
        storage = x.storage
        if x.is_whole:
            storage.shadow, storage.is_shadow_shared = self._snapshot(storage.live()), True
            return x.within(storage.shadow)
        if storage.is_shadow_shared:
            self._spend(storage.shadow.size)
            storage.shadow, storage.is_shadow_shared = storage.shadow.copy(), False
        self._spend(x.count * x.dtype.itemsize)
        bits = np.array(x.now(), order="K")
        x.within(storage.shadow)[...] = bits
        return bits

    def _append(self, step: Step, writes: list[tuple[Place, Bits]]) -> None:
        self._spend(STEP_BYTES)
        step.time = len(self.steps)
        step.writes = [Value(place, bits, step.time) for place, bits in writes]
        for place, _ in writes:
            place.storage.written_at = step.time
            place.storage.is_blank = step.origin is Origin.BLANK
        self.steps.append(step)

    def add(self, step: Step, changed: list[Place], results: list[Tensor]) -> None:
        """Logs a step that has run. A result that lies in a known storage is only a view."""
        key = None
        is_source = step.origin in (Origin.DRAW, Origin.OP) and not step.reads_floats
        if is_source and results and results[0].nbytes == results[0].untyped_storage().nbytes():
            key = self._source_key(results[0], step.stack, step.name)
        writes = [(x, self._refresh(x)) for x in changed]
        fresh: set[Storage] = set()
        for y in results:
            if not self.knows(y):
                fresh.add(self._adopt(y.untyped_storage()))
            place = self._describe(y)
            step.results.append(place if place.storage in fresh else None)
        writes += [(y, y.within(y.storage.shadow)) for y in step.results if y]
        if writes:
            self._append(step, writes)
            if key:
                self._keep_source(key, writes[0][0], step.origin)
