"""An audit's time on suites of many cheap comparisons, and its memory on a large one."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

MOST_TIME, MEMORY = 5, 512  # times the suite's own; and MiB
HEAD = """
import os, pytest, torch, torch.nn.functional as F
SIZES = range(8, 8 + int(os.environ["COUNT"]))
def silu(x): return x * (1 / (1 + (-x).exp()))
def long_way(x): return sum(silu(x) for _ in range(16)) / 16
def compare(kernel, *shape):
    x = torch.randn(shape)
    torch.testing.assert_close(kernel(x), F.silu(x), atol=1e-4, rtol=1e-4)
"""
CASES = """
@pytest.mark.parametrize("n", SIZES)
def test_it(n): compare({}, 4, 8 + n % 64)
"""
SUITES = {
    "cases of 7 ops": CASES.format("silu"),
    "cases of 100 ops": CASES.format("long_way"),
    "turns of a loop": "def test_it():\n    for n in SIZES: compare(silu, 4, 8 + n % 64)",
}
LARGE = """
@pytest.mark.parametrize("doublings", range(int(os.environ["COUNT"])))
def test_it(doublings): compare(lambda x: silu(x) * 1.00001, 1 << doublings, 1024)
"""


def cost(suite: str, count: int, *flags: str) -> tuple[float, float]:
    """Processor seconds, and the peak in MiB."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_it.py").write_text(HEAD + suite)
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:tolcal", "-p", "tolcal._pytest"]
        variables = {**os.environ, "COUNT": str(count), "OMP_NUM_THREADS": "1"}
        with subprocess.Popen(
            [*command, *flags], cwd=folder, env=variables, stdout=subprocess.DEVNULL
        ) as child:
            _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> int:
    """Start-up is what a run of one case takes."""
    flags = ["--tolcal-audit", "-o", f"tolcal_audit_memory={MEMORY}"]
    is_missed = False
    for name, suite in SUITES.items():
        count = 20_000 if "loop" in name else 4000
        plain, audited = (cost(suite, count, *f)[0] - cost(suite, 1, *f)[0] for f in ((), flags))
        print(
            f"{count} {name}: {audited / plain:.1f} times the suite's own {plain:.1f} s", flush=True
        )
        is_missed |= audited > MOST_TIME * plain
    flags += ["-o", "tolcal_audit_sample=all"]
    plain, audited = (cost(LARGE, 15, *f)[1] - cost(LARGE, 1, *f)[1] for f in ((), flags))
    print(f"Tensors of up to 2^24 values: {audited - plain:.0f} MiB more, with a limit of {MEMORY}")
    if is_missed or audited - plain > MEMORY:
        print(f"MISSED: the targets are {MOST_TIME} times, and that limit")
    return 0


if __name__ == "__main__":
    sys.exit(main())
