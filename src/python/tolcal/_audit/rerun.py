"""Running a test again, as it began the first time but for nudged inputs.

This is for a kernel whose steps cannot be replayed. It puts back what it knows of, but no such list
is complete, so only a child process does it. The test's function is called with the same fixtures.
Each source of the first run is put back as it was then, so the test need not be seeded, and may
overwrite what its fixtures gave it.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pytest
import torch

from .._arrays.kinds import nudge_in_place
from .._arrays.random_state import RandomState
from .._binding import c
from .._torch import private
from .._torch.state import Ledger
from .comparison import Comparison, Unjudged, reason_for
from .log import Log
from .memory import Bits, all_bytes_of, may_be_addresses, overwrite
from .recover import Recovered, recover
from .sources import Source, SourceKey, Sources
from .steps import Origin, Step
from .supplier import KernelRun, undisturbed
from .trace import behind
from .watch import Watch


def _sources_behind(log: Log, all_sources: Iterable[Source], shared: Iterable[Step]) -> set[Source]:
    """Those to nudge, so as to move the inputs that these steps made. A constant that the test
    builds, such as a table of positions, is nudged only if there is nothing else."""
    steps = behind(log, steps=shared, only_floats=True)
    writes = {(y.place.storage, step.time) for step in steps for y in step.writes}
    blanks = {step.time for step in steps if step.origin is Origin.BLANK}
    sources = {
        source
        for source in all_sources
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
        self.pending: dict[Comparison, Recovered] = {}
        self.runs: dict[tuple[str, Comparison], KernelRun | str] = {}  # or why there is none
        assert first.follower and first.follower.log.sources
        self.log, self.sources = first.follower.log, first.follower.log.sources

    def add(self, comparison: Comparison, recovered: Recovered) -> None:
        """Each rerun serves all the comparisons that were added before the first."""
        self.pending[comparison] = recovered
        self.nudged |= _sources_behind(self.log, self.sources.found.values(), recovered.shared)

    def _content(self, source: Source, nudging: c.Nudging) -> Bits:
        if source not in self.nudged or not source.content.size:
            return source.content
        content = source.content.copy()
        nudge_in_place(torch.from_numpy(content).view(source.dtype), nudging)
        return content

    @contextmanager
    def _as_at_first(self, nudging: c.Nudging) -> Iterator[Watch]:
        kept: set[int] = set()
        ledger = Ledger()
        undo = ledger.undo

        def keep(live: torch.UntypedStorage) -> None:
            undo.callback(_fill, live, all_bytes_of(live))
            kept.add(private.identity_of(live))

        def put(source: Source, live: torch.UntypedStorage) -> None:
            content = self._content(source, nudging)
            if not may_be_addresses(content, source.dtype):
                _fill(live, content)

        def substitute(key: SourceKey, live: torch.UntypedStorage, is_given: bool) -> None:
            if private.identity_of(live) in kept:
                return
            if is_given:  # the first run may have made it, as an optimiser's first step its state
                keep(live)
            source = self.sources.found.get(key)
            if source and (source in self.nudged or not source.is_derived):
                put(source, live)

        with ledger.keeping(*self.holders):
            ledger.note_weights()
            for source in self.sources.found.values():
                if source.is_given and (live := source.storage.live()) is not None:
                    keep(live)
                    put(source, live)
            for leaf, gradient in self.sources.gradients.values():
                if (x := leaf()) is not None:
                    ledger.note_tensor(x)
                    x.grad = gradient
            undo.callback(RandomState().restore)
            self.state.restore()
            yield Watch(self.first.settings, Sources(substitute), self.first.comparers.outcomes)

    def _run_again(self, nudging: c.Nudging) -> tuple[Watch, BaseException | None]:
        """The run, and whatever ended it early."""
        with self._as_at_first(nudging) as watch, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                with watch.watching():
                    self.run()
            except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
                return watch, error.with_traceback(None)
        return watch, None

    def _take_run(
        self, comparison: Comparison, again: Watch, error: BaseException | None
    ) -> KernelRun:
        """A conftest may have run the test twice, where a rerun does so once."""
        alike, made = (
            [each for each in watch.comparisons if each.calls == comparison.calls]
            for watch in (self.first, again)
        )
        if error is not None and len(made) < len(alike):
            raise Unjudged(f"the test raises {type(error).__name__} when it is run again")
        if not made or len(alike) % len(made):
            raise Unjudged("the test makes other comparisons when it is run again")
        assert again.follower
        recovered = recover(again.follower.log, made[alike.index(comparison) % len(made)])
        if recovered.is_kernel_first != self.pending[comparison].is_kernel_first:
            raise Unjudged("the test computes something else when it is run again")
        return KernelRun(recovered.actual, recovered.reference.inputs)

    def run_for(self, comparison: Comparison, nudging: c.Nudging) -> KernelRun:
        key = repr((nudging.run, nudging.size, nudging.powers_of_two, nudging.wide_size))
        if (key, comparison) not in self.runs:
            with torch.enable_grad():
                again, error = self._run_again(nudging)
            for each in self.pending:
                try:
                    with undisturbed():
                        self.runs[key, each] = self._take_run(each, again, error)
                except Exception as refusal:
                    self.runs[key, each] = reason_for(refusal)
        run = self.runs[key, comparison]
        if isinstance(run, str):
            raise Unjudged(run)
        return run
