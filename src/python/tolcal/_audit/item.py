"""The audit of one test, from its setup to its findings. No error in here reaches the test."""

import os
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from .._arrays.random_state import RandomState
from .comparers import helpers_named
from .comparison import Comparison, reason_for
from .findings import Finding
from .marker import Marker
from .sample import NOT_SAMPLED, STANDS_OUT, Sample
from .source import text_at
from .watch import Settings, Watch

if TYPE_CHECKING:
    from .recover import Recovered


@cache
def _relative(path: str, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


@contextmanager
def _or_unjudged(finding: Finding) -> Iterator[None]:
    """pytest-timeout's alarm is among the errors that must not reach the test."""
    from .recover import ProvesNothing
    from .supplier import undisturbed

    try:
        with undisturbed():
            yield
    except (Exception, pytest.fail.Exception) as error:
        finding.verdict, finding.reason = "unjudged", reason_for(error)
        finding.proves_nothing = isinstance(error, ProvesNothing)


class ItemAudit:
    def __init__(
        self, item: pytest.Item, settings: Settings, sample: Sample, may_rerun: bool
    ) -> None:
        self.item, self.sample, self.marker = item, sample, Marker.of(item)
        sources = None
        if may_rerun:
            from .sources import Sources

            sources = Sources()
        self.watch = Watch(settings, sources)
        if self.marker.skip or not sample.follows(item.nodeid):
            self.watch.only_count()
        self.may_rerun = may_rerun
        self.state: RandomState | None = None
        self.errors: list[str] = []
        self.pending: list[tuple[Finding, Comparison, Recovered]] = []  # for reruns

    @contextmanager
    def _containing_errors(self) -> Iterator[None]:
        try:
            yield
        except (Exception, pytest.fail.Exception) as error:
            self.errors.append(f"A test could not be audited: {error!r}")

    @contextmanager
    def watching(self) -> Iterator[None]:
        stack = ExitStack()
        with self._containing_errors():
            stack.enter_context(self.watch.watching())
        try:
            yield
        finally:
            with self._containing_errors():
                stack.close()

    @contextmanager
    def calling(self) -> Iterator[None]:
        with self._containing_errors():
            self.watch.begin_call()
            self.state = RandomState() if self.may_rerun else None
        with self.watching():
            yield

    def found_helpers(self) -> set[str]:
        return {name for name in self.watch.settings.helpers if helpers_named(name)}

    def has_an_unchecked_kernel(self) -> bool:
        """A kernel is a launch, an extension, or arithmetic in a function that the test calls."""
        steps = self.watch.follower.log.steps if self.watch.follower else []
        return not self.watch.comparisons and any(
            step.is_opaque or (step.is_arithmetic and (step.stack.wrapper or step.stack.calls[1:]))
            for step in steps
        )

    # ---- The findings ----

    def finding_for(self, comparison: Comparison) -> Finding:
        """With all that can be said of it before it is judged."""
        root, (code, line) = self.item.config.rootpath, comparison.calls[0]
        place, *via = (f"{_relative(c.code.co_filename, root)}:{c.line}" for c in comparison.calls)
        finding = Finding(self.item.nodeid, place, via=via, held=comparison.held)
        finding.source = text_at(code.co_filename, line)
        finding.sampled = comparison.is_sampled and self.item.nodeid not in self.sample.left_out
        finding.atol, finding.rtol = comparison.tolerances or (None, None)
        if glance := comparison.glance:
            finding.dtype, finding.largest = glance.dtype, glance.largest
        return finding

    @cached_property
    def _code(self) -> set[Hashable]:
        """Each op that the test ran, and its line."""
        steps = self.watch.follower.log.steps if self.watch.follower else []
        calls = ((step.name, step.stack.calls[-1]) for step in steps if step.stack.calls)
        return {(name, call.code.co_filename, call.line) for name, call in calls}

    def _is_worth_judging(self, finding: Finding, comparison: Comparison, has_passed: bool) -> bool:
        """If not, this gives the finding its reason."""
        glance = comparison.glance
        if self.marker.skip or (has_passed and not comparison.held):
            finding.reason = f"its marker says: {self.marker.skip}"
            if not self.marker.skip:
                finding.reason = (
                    "the comparison fails and the test passes, so they are meant to differ"
                )
            return False
        if glance:
            finding.test_resolution, finding.zeros_pass = glance.resolution, glance.zeros_pass
            finding.difference = glance.difference
        if comparison.is_one_array or (glance and glance.has_no_numbers):
            finding.proves_nothing = True
            finding.reason = (
                "both sides are one array" if comparison.is_one_array else "all is NaN or infinite"
            )
            return False
        key, difference = (
            (finding.place, *finding.via, finding.dtype),
            glance.difference if glance else 0,
        )
        stands_out = self.sample.stands_out(key, difference, self._code)
        if not comparison.sides:
            is_new = comparison.reason == NOT_SAMPLED and key in self.sample.largest and stands_out
            finding.reason = STANDS_OUT if is_new and not finding.sampled else comparison.reason
        elif not finding.sampled and not stands_out:
            finding.reason = NOT_SAMPLED
        else:
            self.sample.note_judged(key, difference, self._code)
        return finding.reason is None

    def _judge(self, finding: Finding, comparison: Comparison) -> None:
        from .judge import judge_comparison, require_room
        from .recover import recover

        assert self.watch.follower and comparison.sides
        with _or_unjudged(finding):
            require_room(self.watch.follower.log, comparison.sides[0].place.count)
            recovered = recover(self.watch.follower.log, comparison)
            judge_comparison(finding, comparison, recovered, self.watch.follower.log, self.marker)
            if self.may_rerun and finding.needs_reruns:
                self.pending.append((finding, comparison, recovered))

    def judge(self, has_raised: bool) -> list[Finding]:
        has_passed = not has_raised and not getattr(self.item, "_excinfo", None)
        findings = []
        with self._containing_errors():
            for comparison in self.watch.comparisons:
                findings.append(self.finding_for(comparison))
                if self._is_worth_judging(findings[-1], comparison, has_passed):
                    self._judge(findings[-1], comparison)
            if self.pending:
                self._settle_by_reruns()
            if follower := self.watch.follower:
                self.sample.note_cost(
                    self.item.nodeid, len(follower.log.steps), follower.log.is_light
                )
        return findings

    def release(self) -> None:
        """A traceback may keep the log in a cycle, which Python would be slow to collect."""
        for comparison in self.watch.comparisons:
            comparison.sides = None
        if self.watch.follower:
            self.watch.follower.log.clear()

    # ---- In a child process ----

    def _run_again(self) -> None:
        """A unittest's failures are not raised, but kept in its item for the report."""
        item: Any = self.item
        kept = vars(item).pop("_excinfo", None)
        try:
            item.runtest()
        finally:
            vars(item).pop("_excinfo", None)
            if kept:
                item._excinfo = kept

    def _holders(self) -> list[object]:
        """The test's function, its fixtures, and what its class has set up."""
        instance = getattr(self.item, "instance", None)
        scopes = [vars(type(instance)), vars(instance)] if instance else []
        fixtures = getattr(self.item, "funcargs", {})
        return [getattr(self.item, "function", None), fixtures, *map(dict, scopes)]

    def _settle_by_reruns(self) -> None:
        from .judge import judge_comparison
        from .rerun import Rerunner

        assert self.state
        rerunner = Rerunner(self.watch, self.state, self._run_again, self._holders())
        for _, comparison, recovered in self.pending:
            rerunner.add(comparison, recovered)
        for finding, comparison, recovered in self.pending:
            rerun = partial(rerunner.run_for, comparison)
            with _or_unjudged(finding):
                judge_comparison(finding, comparison, recovered, rerunner.log, self.marker, rerun)
