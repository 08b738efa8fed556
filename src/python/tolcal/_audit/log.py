"""What a test did to its tensors, step by step.

A tensor is logged as a place in a storage, so views need no steps. Each storage has a shadow, which
logged steps keep up to date. Where a storage differs from its shadow, code that PyTorch cannot see
has written it: that is how a C++ extension shows. The log keeps no tensor alive.
"""

import weakref

import numpy as np
import torch
from torch import Tensor

from .._torch import private
from .comparison import Unjudged
from .memory import Bits, Place, Storage, Value, all_bytes_of, are_equal
from .sources import Sources
from .stack import Stack
from .steps import Origin, Step

STEP_BYTES = 4096  # about what Python needs to describe one
# Logging a step takes about as long as an op on this many bytes does.
HEAVY_STEP_BYTES = 1 << 18
LOG_SHARE = 3 / 4  # of the limit; the rest is for the copies that comparing snapshots takes


class Log:
    def __init__(self, limit: int, sources: Sources | None = None) -> None:
        """`limit` is in bytes. Only a test that may be run again has `sources`."""
        self.limit, self.sources = limit, sources
        self.size = 0
        self.steps: list[Step] = []
        self.storages: dict[int, Storage] = {}
        self.exports: list[Value] = []  # that have left PyTorch since the last comparison
        self.has_launched = False

    @property
    def is_light(self) -> bool:
        """Whether the ops are so small that logging them takes many times as long as they do."""
        return not self.has_launched and self.size < HEAVY_STEP_BYTES * len(self.steps)

    def clear(self) -> None:
        self.steps, self.storages, self.exports = [], {}, []

    def knows(self, x: Tensor) -> bool:
        return private.identity_of(x.untyped_storage()) in self.storages

    def _spend(self, size: int) -> None:
        self.size += size
        if self.size > LOG_SHARE * self.limit:
            raise Unjudged(
                f"the test is too large to follow: its ops do not fit in {self.limit >> 20} MiB "
                "(tolcal_audit_memory)"
            )

    def _snapshot(self, live: torch.UntypedStorage) -> Bits:
        self._spend(live.nbytes())
        return all_bytes_of(live)

    def _adopt(self, live: torch.UntypedStorage) -> Storage:
        # The callback holds neither the log nor the record, so that no cycle delays their release.
        key, log = private.identity_of(live), weakref.ref(self)

        def on_free(_: object) -> None:
            if (alive := log()) and (freed := alive.storages.pop(key, None)):
                freed.freed_at = len(alive.steps)

        storage = Storage(live.device, weakref.ref(live, on_free), self._snapshot(live), 0)
        self.storages[key] = storage
        return storage

    def _describe(self, x: Tensor) -> Place:
        storage = self.storages[private.identity_of(x.untyped_storage())]
        offset = int(x.storage_offset())
        return Place(storage, x.dtype, tuple(x.shape), x.stride(), offset, x.is_conj())

    def _enter(self, x: Tensor, stack: Stack, is_made_now: bool) -> None:
        step = Step(Origin.GIVEN, "a given tensor", stack)
        if self.exports and is_made_now:
            step = Step(Origin.OUTSIDE, "code outside PyTorch", stack, since=self.exports[0].time)
        key = self.sources and self.sources.key_of(x, stack, "given")
        whole = Place.whole(self._adopt(x.untyped_storage()), x.dtype)
        self._append(step, [(whole, whole.within(whole.storage.shadow))])
        if self.sources and key:
            self.sources.keep(key, whole, step.origin)

    def place_of(self, x: Tensor, stack: Stack, is_made_now: bool = False) -> Place:
        """A tensor that no step made enters the log here. It may have just been an array."""
        live = x.untyped_storage()
        if self.sources:
            self.sources.note_gradient(x)
        storage = self.storages.get(private.identity_of(live))
        if storage is None:
            self._enter(x, stack, is_made_now)
        elif live.nbytes() > storage.shadow.size:
            grown = self._snapshot(live)
            grown[: storage.shadow.size] = storage.shadow
            storage.shadow = grown
        elif self.sources and storage in self.sources.unmet:
            self.sources.unmet.remove(storage)
            key = self.sources.key_of(x, stack, "given")
            self.sources.keep(key, self._describe(x), Origin.GIVEN)
        return self._describe(x)

    def has_changed(self, x: Place) -> bool:
        return not are_equal(x.now(), x.within(x.storage.shadow))

    def is_up_to_date(self, x: Tensor) -> bool:
        return self.knows(x) and not self.has_changed(self._describe(x))

    def forget_what_has_changed(self) -> None:
        """After ops that were not logged. Such a tensor will enter the log anew."""
        for key, storage in list(self.storages.items()):
            live = storage.live()
            is_resized = live is None or live.nbytes() != storage.shadow.size
            if is_resized or self.has_changed(Place.whole(storage, torch.uint8)):
                self.storages.pop(key, None)

    def read(self, x: Place, stack: Stack, may_be_an_output: bool = False) -> Place:
        """Logs any write to x that went unseen. Memory from torch.empty that is read has been
        written, even if a caching allocator gave a block that already held the same result."""
        is_written = x.storage.is_blank and x.count and not may_be_an_output
        if is_written or self.has_changed(x):
            whole = Place.whole(x.storage, x.dtype)
            reads = [] if x.storage.is_blank else [whole]
            step = Step(Origin.UNSEEN, "an extension", stack, reads, since=x.storage.written_at)
            self.add(step, [whole], [])
        return x

    def value_read_by(self, step: Step, x: Place) -> Value | None:
        """None if it has been overwritten since."""
        return self._value(x, step.time) if x.storage.written_at < step.time else None

    def value_of(self, x: Place, stack: Stack) -> Value:
        self.read(x, stack)
        return self._value(x, len(self.steps))

    def _value(self, x: Place, time: int) -> Value:
        if not x.is_whole:
            self._spend(x.count * x.dtype.itemsize)
            return Value(x, x.within(x.storage.shadow).copy(), time)
        x.storage.is_shadow_shared = True
        return Value(x, x.within(x.storage.shadow), time)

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
        self.has_launched |= step.origin is Origin.KERNEL

    def add(self, step: Step, changed: list[Place], results: list[Tensor]) -> None:
        """Logs a step that has run. A result that lies in a known storage is only a view."""
        key = None
        is_source = step.origin in (Origin.DRAW, Origin.OP) and not step.reads_floats
        fills = results and results[0].nbytes == results[0].untyped_storage().nbytes()
        if self.sources and is_source and fills:
            key = self.sources.key_of(results[0], step.stack, step.name)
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
            if self.sources and key:
                self.sources.keep(key, writes[0][0], step.origin)
