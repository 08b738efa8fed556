"""Notes which cases pass and what they take, in STAGE.json. The stages after `plain` run only the
cases that passed in it."""

import json
import os
import random
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

STAGE = os.environ["STAGE"]
seconds: dict[str, float] = {}
passed: set[str] = set()
failed: set[str] = set()
holding: list[tuple[str, bool]] = []
random.seed(0)  # some suites draw their parameters


def _paste_tolerances() -> None:
    """Every seed becomes another, and each comparison is held to the audit's suggestion."""
    import torch
    from tolcal._audit.item import ItemAudit

    audit = json.loads(Path("audit.json").read_text())
    rows = {(p["place"], row["dtype"]): row for p in audit["places"] for row in p["types"]}
    judged = (c for c in audit["comparisons"] if c["suggested_atol"] is not None)
    types = {(c["test"], c["place"], *c["via"]): c["dtype"] for c in judged}

    def judge(test: ItemAudit, has_raised: bool) -> list[Any]:
        for comparison in test.watch.comparisons:
            found = test.finding_for(comparison)
            row = rows.get((found.place, types.get((found.test, found.place, *found.via))))
            if row and row["suggested_atol"] is not None and comparison.sides:
                x, y = (side.tensor().double() for side in comparison.sides)
                holds = torch.allclose(x, y, row["suggested_rtol"], row["suggested_atol"], True)
                holding.append((found.place, holds))
        return []

    seed = torch.manual_seed
    torch.manual_seed = lambda number: seed(number + 1000)  # type: ignore[assignment]
    ItemAudit.judge = judge  # type: ignore[method-assign, assignment]


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if STAGE != "plain":
        chosen = json.loads(Path("plain.json").read_text())["tests"]
        items[:] = [item for item in items if item.nodeid in chosen]
    if STAGE == "fresh":
        _paste_tolerances()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, Any]:
    import torch

    torch.manual_seed(0)  # for the tests that set no seed
    start = time.process_time()
    result = yield
    seconds[item.nodeid] = time.process_time() - start
    return result


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.failed:
        failed.add(report.nodeid)
    elif report.passed and report.when == "call":
        passed.add(report.nodeid)


def pytest_sessionfinish() -> None:
    tests = {test: seconds[test] for test in passed - failed}
    record = {"tests": tests, "failed": len(failed), "holding": holding}
    Path(f"{STAGE}.json").write_text(json.dumps(record))
