"""Running a test again, as it began the first time but for nudged inputs, and leaving no trace.

The test's function is called with the same fixtures. Each source of the first run is put back as
it was then, so the test need not be seeded, and may overwrite what its fixtures gave it.
"""

import io
import random
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import numpy as np
import pytest
import torch

from .._arrays.kinds import nudge_in_place
from .._binding import c
from .._binding.observers import observers
from .._torch.state import Ledger
from .log import Log, Origin, Source, SourceKey, Step
from .memory import Bits, all_bytes_of, may_be_addresses, overwrite
from .trace import behind
from .watch import Watch


class RandomState:
    """Of every global generator, at one time."""

    def __init__(self) -> None:
        self.python, self.numpy, self.cpu = (
            random.getstate(),
            np.random.get_state(),
            torch.get_rng_state(),
        )
        self.cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []

    def restore(self) -> None:
        random.setstate(self.python)
        np.random.set_state(self.numpy)
        torch.set_rng_state(self.cpu)
        torch.cuda.set_rng_state_all(self.cuda)


def sources_behind(log: Log, shared: Iterable[Step]) -> set[Source]:
    """Those to nudge, so as to move the inputs that these steps made. A constant that the test
    builds, such as a table of positions, is nudged only if there is nothing else."""
    steps = behind(log, steps=shared, only_floats=True)
    writes = {(y.place.storage, step.time) for step in steps for y in step.writes}
    blanks = {step.time for step in steps if step.origin is Origin.BLANK}
    sources = {
        source
        for source in log.sources.values()
        if (source.storage, source.time) in writes and source.time not in blanks
    }
    floats = {s for s in sources if s.dtype.is_floating_point or s.dtype.is_complex}
    return {source for source in floats if not source.is_derived} or floats


def _fill(live: torch.UntypedStorage, content: Bits) -> None:
    if live.nbytes() == content.size and not np.array_equal(all_bytes_of(live), content):
        overwrite(live, content)


class Rerunner:
    def __init__(
        self, first: Watch, state: RandomState, run: Callable[[], None], holders: Sequence[object]
    ) -> None:
        """`state` is that in which the first run began. `holders` outlast it, as fixtures do."""
        self.first, self.state, self.run, self.holders = first, state, run, holders
        self.nudged: set[Source] = set()

    def _content(self, source: Source, nudging: c.Nudging) -> Bits:
        if source not in self.nudged or not source.content.size:
            return source.content
        content = source.content.copy()
        nudge_in_place(torch.from_numpy(content).view(source.dtype), nudging)
        return content

    @contextmanager
    def _as_at_first(self, nudging: c.Nudging) -> Iterator[Watch]:
        log = self.first.log
        kept: set[int] = set()
        ledger = Ledger()
        undo = ledger.undo

        def keep(live: torch.UntypedStorage) -> None:
            undo.callback(_fill, live, all_bytes_of(live))
            kept.add(live._cdata)

        def put(source: Source, live: torch.UntypedStorage) -> None:
            content = self._content(source, nudging)
            if not may_be_addresses(content, source.dtype):
                _fill(live, content)

        def substitute(key: SourceKey, live: torch.UntypedStorage, is_given: bool) -> None:
            if live._cdata in kept:
                return
            if is_given:  # the first run may have made it, as an optimiser's first step its state
                keep(live)
            source = log.sources.get(key)
            if source and (source in self.nudged or not source.is_derived):
                put(source, live)

        with ledger.keeping(*self.holders):
            ledger.note_weights()
            for source in log.sources.values():
                if source.is_given and (live := source.storage.live()) is not None:
                    keep(live)
                    put(source, live)
            for leaf, gradient in log.gradients.values():
                if (x := leaf()) is not None:
                    ledger.note_tensor(x)
                    x.grad = gradient
            undo.callback(RandomState().restore)
            self.state.restore()
            yield Watch(self.first.settings, substitute, self.first.comparers.outcomes)

    def again(self, nudging: c.Nudging) -> tuple[Watch, BaseException | None]:
        """The run, and whatever ended it early."""
        with self._as_at_first(nudging) as watch, _in_silence():
            try:
                with watch.watching():
                    self.run()
            except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
                return watch, error.with_traceback(None)
        return watch, None


@contextmanager
def _in_silence() -> Iterator[None]:
    listening = observers[:]
    observers.clear()
    sink: Any = io.StringIO()
    try:
        with redirect_stdout(sink), redirect_stderr(sink), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        observers[:] = listening
