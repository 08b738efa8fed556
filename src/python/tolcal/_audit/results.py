"""The audit's hooks where the reports arrive: its files, its summary, and the run's exit status."""

import json
from pathlib import Path
from typing import Any

import pytest

from .._host.files import replacing
from . import child, page, terminal
from .findings import Finding, as_json
from .flags import Flags
from .patch import patch_for

NOTHING = (
    "No comparison of floats was seen. If the suite has a helper of its own for them, name it in "
    "tolcal_audit_helpers."
)
FINISHED = pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED


class Results:
    def __init__(self, flags: Flags) -> None:
        self.flags = flags
        self.by_test: child.Findings = {}  # of each one's last attempt
        self.unseen: set[str] = set()
        self.found_helpers: set[str] = set()
        self.notes: dict[str, None] = {}  # in order, and once each
        self.failures: list[str] = []  # why the audit fails the run

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if findings := getattr(report, "tolcal_findings", None):
            self.by_test[report.nodeid] = [Finding(**fields) for fields in findings]
        if getattr(report, "tolcal_is_unseen", False):
            self.unseen.add(report.nodeid)
        self.notes.update(dict.fromkeys(getattr(report, "tolcal_notes", ())))
        self.found_helpers.update(getattr(report, "tolcal_helpers", ()))

    def _findings(self) -> list[Finding]:
        """In an order that does not depend on xdist's workers."""
        return [finding for test in sorted(self.by_test) for finding in self.by_test[test]]

    def _settle_by_reruns(self) -> None:
        tests = [test for test, found in self.by_test.items() if any(f.needs_reruns for f in found)]
        try:
            again = child.audit_in_a_child(self.flags.config, tests) if tests else {}
        except RuntimeError as error:
            self.notes[f"The reruns failed: {error}"] = None
            return
        for test, theirs in again.items():
            ours = self.by_test[test]
            if [f.place for f in ours] != [f.place for f in theirs]:
                continue
            for i in (
                i for i, f in enumerate(ours) if f.needs_reruns and theirs[i].verdict != "unjudged"
            ):
                ours[i] = theirs[i]
                if ours[i].is_faulty and self.flags.fails and not self.flags.baseline:
                    self.failures.append(f"{ours[i].place}: {test} is {ours[i].verdict}")

    def _write(self, path: Path, content: bytes, said: str = "Written to") -> None:
        try:
            with replacing(path) as file:
                file.write(content)
            self.notes[f"{said} {path}"] = None
        except OSError as error:
            self.failures.append(f"{path} could not be written: {error}")

    def _write_files(self, findings: list[Finding]) -> None:
        unseen = sorted(self.unseen)
        for path in self.flags.paths:
            if path.suffix.lower() in (".html", ".htm"):
                text = page.render(findings, unseen)
            else:
                text = json.dumps(as_json(findings, unseen), indent=1, allow_nan=False) + "\n"
            self._write(path, text.encode(errors="replace"))
        if self.flags.patch:
            patch, count = patch_for(findings, self.flags.config.rootpath)
            self._write(self.flags.patch, patch, f"New tolerances for {count} calls are in")

    def _hold_to_baseline(self, findings: list[Finding], is_finished: bool) -> None:
        flags, baseline = self.flags, self.flags.baseline
        assert baseline
        if flags.updates and is_finished:
            text = baseline.updated(findings, flags.runs_whole, flags.selection)
            self._write(baseline.path, text.encode(), "The baseline is now")
        elif flags.updates:
            self.notes["The baseline is as it was, since the run stopped early."] = None
        elif news := baseline.news(findings, lambda name: is_finished and flags.runs_whole(name)):
            self.failures += [*news, "If that is all meant, run with --tolcal-baseline-update."]
        else:
            self.notes[f"Nothing is new since {baseline.path}"] = None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.flags.config.option.collectonly:
            return
        if child.tests_to_rerun() is not None:
            child.hand_back(self.by_test)
            return
        is_finished = session.exitstatus in FINISHED and not (
            session.shouldfail or session.shouldstop
        )
        if self.flags.reruns and is_finished:
            self._settle_by_reruns()
        findings = self._findings()
        self._write_files(findings)
        if self.flags.baseline:
            self._hold_to_baseline(findings, is_finished)
        if self.flags.fails and not any(finding.is_judged for finding in findings):
            self.failures.append("--tolcal-audit-fail: no comparison was judged")
        if self.failures and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.flags.config.option.collectonly:
            return
        terminalreporter.section("tolcal audit")
        findings = self._findings()
        lines = list(terminal.lines(findings)) if findings else [NOTHING]
        if self.unseen:
            lines.append(terminal.unseen_line(sorted(self.unseen)))
        missing = (name for name in self.flags.helpers if name not in self.found_helpers)
        lines += [f"tolcal_audit_helpers: no Python function {name} was found" for name in missing]
        for line in (*lines, *self.notes):
            terminalreporter.line(line)
        if self.failures:
            terminalreporter.section("tolcal audit FAILED", red=True)
        for line in self.failures:
            terminalreporter.line(line)
