"""The pytest plug-in: it lists the weakest of tolcal's checks, and audits a suite if asked to.

pytest loads it in every run, so it imports nothing that pytest has not.
"""

import math
import os
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from ._binding.observers import observers

if TYPE_CHECKING:
    from ._binding.report import Report

LISTED = 5
AUDITING = "audit audit_fail audit_reruns baseline baseline_update patch".split()


class Passed(NamedTuple):
    place: str
    headroom: float  # with the last rounding taken off, which any correct kernel can fill
    resolution: float


class Summary:
    """Checks travel in the tests' reports, which xdist sends from its workers."""

    def __init__(self) -> None:
        self.unsent: list[Passed] = []
        self.passed: list[Passed] = []

    def note(self, place: str, report: "Report") -> None:
        if report.passed:
            test = os.environ.get("PYTEST_CURRENT_TEST", "").removesuffix(" (call)")
            where = f"{os.path.relpath(place)} {test.rpartition('::')[2]}"
            self.unsent.append(Passed(where, report.noise_headroom, report.resolution))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        outcome = yield
        if self.unsent:
            outcome.get_result().tolcal_passed = [tuple(check) for check in self.unsent]
            self.unsent = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.passed += [Passed(*check) for check in getattr(report, "tolcal_passed", ())]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self.passed:
            return
        terminalreporter.section(f"tolcal: the weakest of {len(self.passed)} passing checks")
        nearest = sorted(
            (c for c in self.passed if c.headroom < math.inf), key=lambda c: c.headroom
        )
        if nearest:
            terminalreporter.line("Least headroom (allowance / error, before the last rounding):")
        for check in nearest[:LISTED]:
            terminalreporter.line(f"  {check.headroom:8.3g}  {check.place}")
        terminalreporter.line("Coarsest resolution (the smallest relative error that would fail):")
        for check in sorted(self.passed, key=lambda c: -c.resolution)[:LISTED]:
            terminalreporter.line(f"  {check.resolution:8.2g}  {check.place}")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tolcal")
    group.addoption(
        "--tolcal-audit",
        action="append",
        nargs="?",
        const="",
        metavar="FILE",
        help="judge every comparison of floats, and its atol and rtol; "
        "--tolcal-audit=FILE also writes JSON, or a page if FILE ends in .html; "
        "give it twice for both",
    )
    group.addoption(
        "--tolcal-audit-fail",
        action="store_true",
        help="audit, and fail each test whose kernel is wrong or imprecise",
    )
    group.addoption(
        "--tolcal-audit-reruns",
        action="store_true",
        help="audit, and settle undecided kernels by running their tests again, in a child process",
    )
    group.addoption(
        "--tolcal-baseline", metavar="FILE", help="audit, and fail only on what is new since FILE"
    )
    group.addoption(
        "--tolcal-baseline-update", action="store_true", help="write that FILE from this run"
    )
    group.addoption(
        "--tolcal-patch",
        metavar="FILE",
        help="audit, and write the suggested tolerances as a patch",
    )
    parser.addini(
        "tolcal_audit_sample",
        'the cases of each test and type that are judged, or "all"',
        default="8",
    )
    parser.addini(
        "tolcal_precision", 'the limit on the noise of every kernel: a type, bits or "reference"'
    )
    parser.addini(
        "tolcal_audit_helpers",
        "the suite's own functions that compare two tensors, as name or module.name",
        type="args",
    )
    parser.addini(
        "tolcal_audit_memory", "MiB that the audit may take to follow one test", default="2048"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    """In `pytest --tolcal-audit tests`, argparse would take the tests for the flag's FILE."""
    for i, (flag, following) in enumerate(zip(args, args[1:], strict=False)):
        if flag == "--tolcal-audit" and not following.endswith((".json", ".html")):
            args[i] = "--tolcal-audit="
            if not following.startswith("-"):
                early_config.known_args_namespace.file_or_dir.append(following)


def _set_precision(config: pytest.Config, precision: str) -> None:
    from ._public import set_precision

    try:
        before = set_precision(precision)
    except ValueError as error:
        raise pytest.UsageError(f"tolcal_precision: {error}") from None
    config.add_cleanup(lambda: set_precision(before))


def pytest_configure(config: pytest.Config) -> None:
    if precision := config.getini("tolcal_precision"):
        _set_precision(config, precision)
    config.addinivalue_line(
        "markers", "tolcal(precision, approximation, skip): what tolcal's audit allows this test"
    )
    if any(config.getoption(f"tolcal_{name}") for name in AUDITING):
        from ._audit.plugin import register

        register(config)
    summary = Summary()
    config.pluginmanager.register(summary)
    observers.append(summary.note)
    config.add_cleanup(lambda: observers.remove(summary.note))
