"""The audit's hooks where the tests run. Their findings travel in their reports, to `results`."""

import warnings
from collections.abc import Generator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pytest

from . import child
from .findings import Finding
from .flags import Flags
from .marker import Marker
from .results import Results
from .sample import Sample

if TYPE_CHECKING:
    from .item import ItemAudit
    from .watch import Settings

Wrapper = Generator[None, Any, None]


def register(config: pytest.Config) -> None:
    flags = Flags(config)
    config.pluginmanager.register(Audit(flags))
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Results(flags))


class Audit:
    def __init__(self, flags: Flags) -> None:
        self.flags = flags
        self.only = child.tests_to_rerun()
        self.sample = Sample(flags.sample_size)
        self.test: ItemAudit | None = None
        self.unsent: list[Finding] = []
        self.is_unseen = False
        self.found_helpers: set[str] = set()
        self.notes: dict[str, None] = {}  # in order, and once each

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        for item in items:
            try:
                Marker.of(item)
            except ValueError as error:
                raise pytest.UsageError(f"{item.nodeid}: pytest.mark.tolcal: {error}") from None
        self.sample.choose(items)
        if self.only is not None:
            items[:] = [item for item in items if item.nodeid in self.only]

    @cached_property
    def settings(self) -> "Settings":
        """PyTorch is imported only now, when the suite has set whatever it sets beforehand."""
        from .watch import Settings

        has_pytorch = True
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                from .._torch import private

                private.call_of_compiled_graph()
        except ImportError as error:
            self.notes[f"No test could be followed: {error}"] = None
            has_pytorch = False
        return Settings(self.flags.helpers, self.flags.memory, self.flags.sample_size, has_pytorch)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        self.test = None
        try:
            from .item import ItemAudit

            self.test = ItemAudit(item, self.settings, self.sample, self.only is not None)
        except Exception as error:
            self.notes[f"A test could not be audited: {error!r}"] = None
        if self.test is None:
            yield
            return
        with self.test.watching():
            yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Wrapper:
        test = self.test
        if test is None:
            yield
            return
        with test.calling():
            outcome = yield
        self.test = None
        if outcome.excinfo is None or not isinstance(outcome.excinfo[1], KeyboardInterrupt):
            self.unsent = test.judge(has_raised=outcome.excinfo is not None)
        self.is_unseen = outcome.excinfo is None and test.has_an_unchecked_kernel()
        self.found_helpers |= test.found_helpers()
        self.notes.update(dict.fromkeys(test.errors))
        test.release()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper:
        report = (yield).get_result()
        if call.when == "teardown":
            self.test = None
            report.tolcal_notes, self.notes = list(self.notes), {}
            report.tolcal_helpers = list(self.found_helpers)
        if self.is_unseen:
            report.tolcal_is_unseen, self.is_unseen = True, False
        findings, self.unsent = self.unsent, []
        if not findings:
            return
        report.tolcal_findings = [vars(finding) for finding in findings]
        faults = [f"{f.place}: {f.report}" for f in findings if f.is_faulty]
        is_gated = self.flags.fails and not self.flags.baseline and not hasattr(report, "wasxfail")
        if faults and report.passed and is_gated:
            report.outcome = "failed"
            report.longrepr = "".join(faults) + "The test's own tolerances let this pass."
