"""Which steps a value came from."""

from collections.abc import Iterable

import numpy as np

from .log import Log
from .memory import Bits, Place, Storage, Value
from .steps import Step


class _Wanted:
    """The bytes whose writer is still to be found, on the way back through the log.

    A whole storage, which is the usual case, needs no mask.
    """

    def __init__(self) -> None:
        self.masks: dict[Storage, Bits | None] = {}

    def _mask(self, storage: Storage) -> Bits:
        mask = self.masks.get(storage)
        if mask is None:
            mask = self.masks[storage] = np.full(
                storage.shadow.size, storage in self.masks, np.uint8
            )
        return mask

    def _elements(self, x: Place) -> Bits:
        return x.within(self._mask(x.storage))[..., None].view(np.uint8)

    def add(self, x: Place) -> None:
        if x.is_whole:
            self.masks[x.storage] = None
        elif x.count and self.masks.get(x.storage, ()) is not None:
            self._elements(x)[...] = 1

    def take(self, x: Place) -> bool:
        """Whether a write to x was wanted. Earlier writes to it are not."""
        if x.storage not in self.masks:
            return False
        if x.is_whole:
            mask = self.masks.pop(x.storage)
            return mask is None or bool(mask.any())
        elements = self._elements(x)
        was_wanted = bool(elements.any())
        elements[...] = 0
        return was_wanted


def behind(
    log: Log,
    values: Iterable[Value] = (),
    steps: Iterable[Step] = (),
    ends: frozenset[Step] | set[Step] = frozenset(),
    only_floats: bool = False,
) -> dict[Step, list[Value]]:
    """The steps behind some values and steps, in order, each with those of its writes that matter.

    The search includes `ends`, but goes no further back from them.
    """
    wanted, starts = _Wanted(), set(steps)
    reads: dict[int, list[Place]] = {}
    for value in values:
        reads.setdefault(value.time - 1, []).append(value.place)
    times = [*reads, *(step.time for step in starts)]
    earliest = min(times, default=0)
    found = {}
    for time in range(max(times, default=-1), -1, -1):
        step = log.steps[time]
        for x in reads.get(time, ()):
            wanted.add(x)
        writes = [y for y in step.writes if wanted.take(y.place)]
        if writes or step in starts:
            found[step] = writes
            for x in () if step in ends else step.reads:
                if x.is_float or not only_floats:
                    wanted.add(x)
        if time <= earliest and not wanted.masks:
            break
    return dict(reversed(found.items()))


def last_steps(log: Log, value: Value, steps: Iterable[Step]) -> set[Step]:
    """Those of the steps behind a value from which it is only moved or cast."""
    others = {step for step in steps if not step.is_move}
    return set(behind(log, [value], ends=others, only_floats=True))
