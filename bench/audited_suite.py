"""`pytest --tolcal-audit` on liger-kernel's own tests, unedited, under Triton's interpreter.

usage: audited_suite.py [PYTEST ARGUMENTS]. The suite is downloaded to $BUILD/bench, with pip.

The interpreter is slow, so a rule picks the cases. It takes each test function in
test/transformers whose file mentions a closeness check, and for each floating-point type among its
parameters, the first case that makes no tensor over MOST_ELEMENTS and launches no grid over
MOST_PROGRAMS. That case is audited if it passes here without the audit, within MOST_VALUES of the
interpreter's. The suite is told that the device has bf16. This file is also the plug-in that
applies the rule.

The cases run three times: as they are, audited, and on a fresh seed with the audit's tolerances.
"""

import json
import math
import os
import subprocess
import sys
import tarfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Generator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pytest

VERSION = "0.8.7"
MOST_ELEMENTS = 2**18
MOST_PROGRAMS = 300
MOST_VALUES = 20_000  # about half a second
FACTORIES = "empty zeros ones full rand randn randint".split()


class Selection:
    """Inside pytest."""

    def __init__(self, stage: str) -> None:
        self.stage, self.is_audited = stage, stage != "plain"
        self.holding: list[tuple[str, bool]] = []
        self.taken: set[tuple[str, str]] = set()
        self.passed: list[str] = []
        self.failed = 0
        self.values: int | None = None  # interpreted for the test in progress
        self.seconds: dict[str, float] = defaultdict(float)
        self.by_test: dict[str, float] = {}

    def _limit_sizes(self) -> None:
        import torch
        from triton.runtime import interpreter  # type: ignore[import-untyped]

        def limited(factory: Callable[..., Any]) -> Callable[..., Any]:
            def make(*args: Any, **kwargs: Any) -> Any:
                shapes = [x for x in (*args, kwargs.get("size")) if isinstance(x, tuple | list)]
                shape = shapes[0] if shapes else [n for n in args if isinstance(n, int)]
                if self.values is not None and math.prod(shape) > MOST_ELEMENTS:
                    raise TooLarge
                return factory(*args, **kwargs)

            return make

        def set_grid(*grid: int) -> None:
            if math.prod(grid) > MOST_PROGRAMS:
                raise TooLarge
            set_any_grid(*grid)

        def count_value(handle: Any) -> None:
            self.values = (self.values or 0) + 1
            if self.values > MOST_VALUES:
                raise TooLarge
            check_value(handle)

        for name in FACTORIES:
            setattr(torch, name, limited(getattr(torch, name)))
        builder = interpreter.interpreter_builder
        set_any_grid, builder.set_grid_dim = builder.set_grid_dim, set_grid
        check_value, interpreter.TensorHandle.__post_init__ = (
            interpreter.TensorHandle.__post_init__,
            count_value,
        )

    def _time(self, owner: Any, name: str) -> None:
        method = getattr(owner, name)

        def timed(*args: Any, **kwargs: Any) -> Any:
            start = time.process_time()
            try:
                return method(*args, **kwargs)
            finally:
                self.seconds[name] += time.process_time() - start

        setattr(owner, name, timed)

    def _paste_tolerances(self) -> None:
        """Every seed becomes another, and each comparison is held to the audit's suggestion."""
        import torch
        from tolcal._audit.item import ItemAudit

        audit = json.loads(Path("audit.json").read_text())
        rows = {(p["place"], row["dtype"]): row for p in audit["places"] for row in p["types"]}
        types = {(c["test"], c["place"]): c["dtype"] for c in audit["comparisons"]}

        def judge(test: Any, has_raised: bool) -> list[Any]:
            for comparison in test.watch.comparers.comparisons:
                found = test._finding_for(comparison)
                if row := rows.get((found.place, types.get((found.test, found.place)))):
                    x, y = (side.tensor().double() for side in comparison.sides)
                    holds = torch.allclose(x, y, row["suggested_rtol"], row["suggested_atol"], True)
                    self.holding.append((found.place, holds))
            return []

        seed = torch.manual_seed
        torch.manual_seed = lambda number: seed(number + 1000)  # type: ignore[assignment]
        ItemAudit.judge = judge  # type: ignore[method-assign, assignment]

    def pytest_sessionstart(self) -> None:
        sys.modules["test.utils"].supports_bfloat16 = lambda: True  # type: ignore[attr-defined]

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if not self.is_audited:
            self._limit_sizes()
            return
        from tolcal._audit import again, item

        chosen = json.loads(Path("plain.json").read_text())["tests"]
        items[:] = [each for each in items if each.nodeid in chosen]
        if self.stage == "fresh":
            self._paste_tolerances()
        self._time(item.ItemAudit, "judge")
        self._time(again.Rerunner, "again")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        start = time.process_time()
        yield
        self.by_test[item.nodeid] = time.process_time() - start

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if _kind_of(item) in self.taken and not self.is_audited:
            pytest.skip("an earlier case was taken")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, Any]:
        self.values = 0
        try:
            result = yield
        except TooLarge:
            if self.values > MOST_VALUES:
                self.taken.add(_kind_of(item))
            pytest.skip("too large")
        except Exception:
            self.taken.add(_kind_of(item))
            self.failed += 1
            raise
        finally:
            self.values = None
        self.taken.add(_kind_of(item))
        self.passed.append(item.nodeid)
        return result

    def pytest_sessionfinish(self) -> None:
        tests = {test: self.by_test[test] for test in self.passed}
        record = {"tests": tests, "failed": self.failed, "holding": self.holding, **self.seconds}
        Path(f"{self.stage}.json").write_text(json.dumps(record))


class TooLarge(BaseException):
    """Neither a test nor the interpreter catches it."""


def _kind_of(item: Any) -> tuple[str, str]:
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    types = [str(x) for x in parameters if type(x).__name__ == "dtype"]
    return item.nodeid.partition("[")[0], "".join(types[:1])


def pytest_load_initial_conftests() -> None:
    from outside import interpreter

    interpreter.install()


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Selection(os.environ["STAGE"]))


# ---- Outside pytest ----


def fetch_suite(folder: Path) -> Path | None:
    suite = folder / f"liger_kernel-{VERSION}"
    if not suite.is_dir():
        flags = ["-q", "--no-deps", "--no-binary", "liger-kernel", "-d", str(folder)]
        command = [sys.executable, "-m", "pip", "download", *flags, f"liger-kernel=={VERSION}"]
        if subprocess.run(command).returncode:
            return None
        with tarfile.open(f"{suite}.tar.gz") as archive:
            archive.extractall(folder, filter="data")
    return suite


def run_pytest(suite: Path, stage: str, *arguments: str) -> Any:
    files = sorted((suite / "test/transformers").glob("test_*.py"))
    tests = [str(path) for path in files if "close(" in path.read_text()]
    plugins = ["-p", "no:tolcal", "-p", "tolcal._pytest", "-p", "audited_suite"]
    quiet = ["-q", "--tb=no", "-o", "log_cli=false", "--continue-on-collection-errors"]
    paths = [str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH", "")]
    variables = {
        "PYTHONPATH": os.pathsep.join(paths),
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
    }
    (suite / f"{stage}.json").unlink(missing_ok=True)
    with open(suite / f"{stage}.log", "w") as log:
        subprocess.run(
            [sys.executable, "-m", "pytest", *plugins, *quiet, *tests, *arguments, *sys.argv[1:]],
            cwd=suite,
            env={**os.environ, **variables, "STAGE": stage},
            stdout=log,
        )
    return json.loads((suite / f"{stage}.json").read_text())


def main() -> int:
    needs = ("torch", "triton", "transformers", "ml_dtypes")
    folder = Path(os.environ.get("BUILD", "build")).resolve() / "bench"
    if not all(map(find_spec, needs)) or not (suite := fetch_suite(folder)):
        print(f"SKIP  the audit of liger-kernel's tests, which needs PyPI and {', '.join(needs)}")
        return 0
    plain = run_pytest(suite, "plain")
    helper = ("-o", "tolcal_audit_helpers=assert_verbose_allclose")
    audited = run_pytest(suite, "audited", "--tolcal-audit=audit.json", *helper)
    holding = run_pytest(suite, "fresh", "--tolcal-audit=", *helper)["holding"]
    broken = [place for place, holds in holding if not holds]
    audit = json.loads((suite / "audit.json").read_text())
    counts, total = audit["counts"], len(audit["comparisons"])
    own, whole = sum(plain["tests"].values()), sum(audited["tests"].values())
    changed = plain["tests"].keys() - audited["tests"].keys()
    concerns = Counter(concern for place in audit["places"] for concern in place["concerns"])
    reasons = Counter(c["reason"].partition(":")[0] for c in audit["comparisons"] if c["reason"])

    print(f"The audit of liger-kernel {VERSION}'s tests; {suite}/audit.json has it all")
    print(f"  {len(plain['tests'])} cases taken; {plain['failed']} more fail here with no audit")
    print(f"  {len(changed)} results changed by the audit", *changed)
    print(f"  {total - counts['unjudged']} of {total} comparisons judged: {counts}")
    for reason, count in reasons.most_common():
        print(f"    {count:4} unjudged: {reason}")
    for found in audit["comparisons"]:
        if found["verdict"] in ("wrong", "imprecise"):
            print(f"    {found['verdict']}, by {found['error']:.2g}: {found['place']}")
    print(f"  {len(audit['places'])} places: {dict(concerns.most_common())}")
    print(
        f"  {len(broken)} of {len(holding)} fail the suggested tolerances on a fresh seed", *broken
    )
    print(f"  CPU time, against the suite's own {own:.0f} s:")
    print(f"    outside checks {(whole - audited['judge']) / own:.2f}")
    print(
        f"    with the reruns too {(whole - audited['judge'] + audited.get('again', 0)) / own:.2f}"
    )
    print(f"    in all {whole / own:.2f}")
    return bool(changed or counts["wrong"] or whole - audited["judge"] > 3 * own)


if __name__ == "__main__":
    sys.exit(main())
