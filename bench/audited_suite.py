"""`pytest --tolcal-audit` on other projects' own tests, unedited and with no setting.

usage: audited_suite.py [PROJECT...]. pip downloads each suite to $BUILD/bench. Its cases run three
times: as they are, audited, and on a fresh seed with the audit's tolerances.
"""

import json
import os
import subprocess
import sys
import tarfile
from collections import Counter
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

PIP = [sys.executable, "-m", "pip", "-q"]


@dataclass(frozen=True)
class Suite:
    name: str
    version: str
    tests: tuple[str, ...]  # patterns of files
    mention: str = ""  # that a file must have
    plugins: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # from PyPI, beside PyTorch's own


SUITES = [
    # Triton kernels against PyTorch, compared by a helper of the suite's own.
    Suite(
        "liger_kernel", "0.8.7", ("test/transformers/test_*.py",), "close(", ("suites.liger_cases",)
    ),
    # unittest classes that inherit their tests. Many of the methods are iterative.
    Suite(
        "linear_operator",
        "0.6.1",
        (
            "test/functions/*.py",
            "test/utils/*.py",
            "test/operators/test_toeplitz_*.py",
            "test/operators/test_diag_*.py",
        ),
    ),
    # Identities that are compared by hand, in f32 and f64, through TorchScript and torch.fx.
    Suite(
        "e3nn",
        "0.6.0",
        ("tests/o3/[acnrsw]*_test.py", "tests/math/*_test.py"),
        needs=("opt_einsum_fx==0.1.4", "opt_einsum"),
    ),
]


def fetch(suite: Suite, folder: Path) -> Path | None:
    root = folder / f"{suite.name}-{suite.version}"
    if root.is_dir():
        return root
    flags = ["--no-deps", "--no-binary", suite.name, "-d", str(folder)]
    commands = [[*PIP, "download", *flags, f"{suite.name}=={suite.version}"]]
    commands += [[*PIP, "install", "--no-deps", "-t", f"{folder}/needs", x] for x in suite.needs]
    if any(subprocess.run(command).returncode for command in commands):
        return None
    with tarfile.open(f"{root}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return root


def run_pytest(suite: Suite, root: Path, stage: str, *arguments: str) -> Any:
    files = sorted(path for pattern in suite.tests for path in root.glob(pattern))
    tests = [str(path) for path in files if suite.mention in path.read_text()]
    plugins = ["no:tolcal", "tolcal._pytest", "suites.recorder", *suite.plugins]
    quiet = ["-q", "--tb=no", "-o", "log_cli=false", "--continue-on-collection-errors"]
    paths = [Path(__file__).resolve().parent, root.parent / "needs", os.environ.get("PYTHONPATH")]
    variables = {
        "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path),
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
        "STAGE": stage,
    }
    flags = [*(f"-p{name}" for name in plugins), *quiet, *arguments]
    (root / f"{stage}.json").unlink(missing_ok=True)
    with open(root / f"{stage}.log", "w") as log:
        command = [sys.executable, "-m", "pytest", *tests, *flags]
        subprocess.run(command, cwd=root, env=os.environ | variables, stdout=log)
    return json.loads((root / f"{stage}.json").read_text())


def audit_suite(suite: Suite, root: Path) -> bool:
    """Whether the audit left every test's result as it was."""
    plain = run_pytest(suite, root, "plain")
    audited = run_pytest(suite, root, "audited", "--tolcal-audit=audit.json")
    holding = run_pytest(suite, root, "fresh", "--tolcal-audit=")["holding"]
    broken = [place for place, holds in holding if not holds]
    audit = json.loads((root / "audit.json").read_text())
    own, whole = sum(plain["tests"].values()), sum(audited["tests"].values())
    changed = plain["tests"].keys() - audited["tests"].keys()
    concerns = Counter(concern for place in audit["places"] for concern in place["concerns"])
    reasons = Counter(c["reason"].partition(":")[0] for c in audit["comparisons"] if c["reason"])

    print(f"The audit of {suite.name} {suite.version}'s tests; {root}/audit.json has it all")
    print(f"  {len(plain['tests'])} cases taken; {plain['failed']} more fail here with no audit")
    print(f"  {len(changed)} results changed by the audit", *changed)
    print(f"  {len(audit['comparisons'])} comparisons: {audit['counts']}")
    for reason, count in reasons.most_common(8):
        print(f"    {count:4} unjudged: {reason}")
    for found in audit["comparisons"]:
        if found["verdict"] in ("wrong", "imprecise"):
            print(f"    {found['verdict']}, by {found['error']:.2g}: {found['place']}")
    print(f"  {len(audit['places'])} places: {dict(concerns.most_common())}")
    print(f"  {len(broken)} of {len(holding)} fail the suggestions on a fresh seed", *broken)
    print(f"  {whole / own:.1f} times the suite's own {own:.0f} s", flush=True)
    return not changed


def main() -> int:
    needs = ("torch", "triton", "transformers", "ml_dtypes", "scipy")
    folder = Path(os.environ.get("BUILD", "build")).resolve() / "bench"
    status = 0
    for suite in SUITES:
        if sys.argv[1:] and suite.name not in sys.argv[1:]:
            continue
        if not all(map(find_spec, needs)) or not (root := fetch(suite, folder)):
            print(f"SKIP  the audit of {suite.name}, which needs PyPI and {', '.join(needs)}")
        elif not audit_suite(suite, root):
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
