"""The audit of one test, from its setup to its findings. No error in here reaches the test."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import pytest

from .again import RandomState, Rerunner
from .comparers import Comparison, helpers_named
from .findings import Finding
from .judge import judge_test
from .log import Unjudged
from .watch import Settings, Watch


class ItemAudit:
    def __init__(self, item: pytest.Item, helpers: Sequence[str], memory: int) -> None:
        self.item = item
        self.watch = Watch(Settings(helpers, memory))
        self.state = RandomState()
        self.errors: list[str] = []
        self.has_subtests = False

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
            self.state = RandomState()
        with self.watching():
            yield

    def found_helpers(self) -> set[str]:
        return {name for name in self.watch.settings.helpers if helpers_named(name)}

    def _finding_for(self, comparison: Comparison) -> Finding:
        code, line = comparison.call
        path = os.path.relpath(code.co_filename, self.item.config.rootpath)
        atol, rtol = comparison.tolerances or (None, None)
        return Finding(
            self.item.nodeid, f"{path}:{line}", held=comparison.held, atol=atol, rtol=rtol
        )

    def _run_again(self) -> None:
        """A unittest's failures are not raised, but kept in its item for the report."""
        if self.has_subtests:
            raise Unjudged("it would report its subtests twice")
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

    def judge(self, has_raised: bool) -> list[Finding]:
        has_passed = not has_raised and not getattr(self.item, "_excinfo", None)
        with self._containing_errors():
            rerunner = Rerunner(self.watch, self.state, self._run_again, self._holders())
            return judge_test(rerunner, has_passed, self._finding_for)
        return []
