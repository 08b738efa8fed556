"""The audit's hooks. Tests are judged where they run, and findings travel in their reports."""

import json
import os
import warnings
from collections.abc import Generator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from . import page, terminal
from .findings import Finding, as_json

if TYPE_CHECKING:
    from .item import ItemAudit

Wrapper = Generator[None, Any, None]


def _output_path(config: pytest.Config, name: str) -> Path | None:
    """Refuses at once what would otherwise fail after the whole suite has run."""
    if not name:
        return None
    path = config.invocation_params.dir / os.path.expanduser(name)
    if path.is_dir() or path.suffix == ".py":
        raise pytest.UsageError(f"--tolcal-audit= takes a file for JSON or a page, and not {name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise pytest.UsageError(f"--tolcal-audit cannot write {name}: {error}") from None
    return path


def _memory_limit(config: pytest.Config) -> int:
    text = str(config.getini("tolcal_audit_memory"))
    if not text.isdecimal() or not int(text):
        raise pytest.UsageError(
            f"tolcal_audit_memory is {text!r}; it must be a whole number of MiB"
        )
    return int(text) << 20


class Audit:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.path = _output_path(config, config.getoption("tolcal_audit") or "")
        self.memory = _memory_limit(config)
        self.helpers: list[str] = config.getini("tolcal_audit_helpers")
        self.test: ItemAudit | None = None
        self.unsent: list[Finding] = []
        self.found_helpers: set[str] = set()
        self.findings: dict[str, list[Finding]] = {}  # by test, of its last attempt
        self.notes: dict[str, None] = {}  # in order, and once each

    # ---- Where the tests run ----

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        """PyTorch is imported only now, when the suite has set whatever it sets beforehand."""
        self.test = None
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                from .item import ItemAudit

            self.test = ItemAudit(item, self.helpers, self.memory)
        except Exception as error:
            self.notes[f"No test could be followed: {error}"] = None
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
        self.found_helpers |= test.found_helpers()
        self.notes.update(dict.fromkeys(test.errors))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper:
        report = (yield).get_result()
        if call.when == "call" and self.test:  # so the call has not ended
            self.test.has_subtests = True
        if call.when == "teardown":
            self.test = None
            report.tolcal_notes = list(self.notes)
            report.tolcal_helpers = list(self.found_helpers)
        findings, self.unsent = self.unsent, []
        if not findings:
            return
        report.tolcal_findings = [asdict(finding) for finding in findings]
        faults = [f"{f.place}: {f.report}" for f in findings if f.is_faulty]
        is_expected = hasattr(report, "wasxfail")
        if (
            faults
            and report.passed
            and not is_expected
            and self.config.getoption("tolcal_audit_fail")
        ):
            report.outcome = "failed"
            report.longrepr = "".join(faults) + "The test's own tolerances let this pass."

    # ---- Where the reports arrive ----

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if findings := getattr(report, "tolcal_findings", None):
            self.findings[report.nodeid] = [Finding(**fields) for fields in findings]
        self.notes.update(dict.fromkeys(getattr(report, "tolcal_notes", ())))
        self.found_helpers.update(getattr(report, "tolcal_helpers", ()))

    def _all_findings(self) -> list[Finding]:
        """In an order that does not depend on xdist's workers."""
        return [finding for test in sorted(self.findings) for finding in self.findings[test]]

    def pytest_sessionfinish(self) -> None:
        if not self.path or hasattr(self.config, "workerinput") or self.config.option.collectonly:
            return
        findings = self._all_findings()
        if self.path.suffix.lower() in (".html", ".htm"):
            text = page.render(findings)
        else:
            text = json.dumps(as_json(findings), indent=1, allow_nan=False) + "\n"
        try:
            self.path.write_text(text, encoding="utf-8", errors="replace")
            self.notes[f"Written to {self.path}"] = None
        except OSError as error:
            self.notes[f"The audit could not be written: {error}"] = None

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.config.option.collectonly:
            return
        terminalreporter.section("tolcal audit")
        findings = self._all_findings()
        for line in terminal.lines(findings) if findings else [NOTHING]:
            terminalreporter.line(line)
        for name in (name for name in self.helpers if name not in self.found_helpers):
            terminalreporter.line(f"tolcal_audit_helpers: no Python function {name} was found")
        for note in self.notes:
            terminalreporter.line(note)


NOTHING = (
    "No comparison of floats was seen. If the suite has a helper of its own for them, name it in "
    "tolcal_audit_helpers."
)
