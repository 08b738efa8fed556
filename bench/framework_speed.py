"""Times `tolcal measure --backend torch:cpu` beside a plain script that does the same.

usage: framework_speed.py BUILD [RUNS]
Both are counted in processor time on one thread, tolcal's with its child's, and without start-up.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

N = 1024
SIDE = 64  # of a product's result, as in the layout nn
BATCH_TERMS = 1 << 15  # of a sum: the size at which the script is fastest
RUNS = 3
TARGETS = {"sum": 1, "dot": 0.8}


def script_seconds(op: str, dtype: torch.dtype, trials: int) -> float:
    """Draws the inputs, computes in that type and in double, and keeps the largest error."""
    rows = BATCH_TERMS // N
    largest = 0.0
    start = time.process_time()
    for _ in range(trials // (rows if op == "sum" else SIDE * SIDE)):
        if op == "sum":
            terms = (torch.randn(rows, N) + torch.randn(rows, N)).to(dtype)
            error = terms.sum(-1) - terms.sum(-1, dtype=torch.float64)
        else:
            a, b = torch.randn(SIDE, N).to(dtype), torch.randn(N, SIDE).to(dtype)
            error = a @ b - a.double() @ b.double()
        largest = max(largest, float(error.abs().max()))
    return time.process_time() - start


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def tolcal_seconds(command: Path, op: str, dtype: str, trials: int) -> float:
    layout = "rows" if op == "sum" else "nn"
    case = f"--op {op} --dtype {dtype} --layout {layout} --sizes {N} --trials {trials}"
    environment = {**os.environ, "PYTHON": sys.executable, "OMP_NUM_THREADS": "1"}
    start = children_seconds()
    with tempfile.TemporaryDirectory() as folder:
        arguments = [str(command), "measure", "--backend", "torch:cpu", *case.split()]
        subprocess.run(
            [*arguments, "--into", folder], env=environment, check=True, capture_output=True
        )
    return children_seconds() - start


def main() -> None:
    command = Path(sys.argv[1], "tolcal")
    runs = int(sys.argv[2]) if len(sys.argv) > 2 else RUNS
    torch.set_num_threads(1)
    print(f"| Through torch:cpu, n = {N} | tolcal | A plain script | Ratio | Target |")
    print("|---|--:|--:|--:|--:|")
    start_up = min(tolcal_seconds(command, "sum", "f32", 32) for _ in range(runs))
    for op, name, dtype, trials in (
        ("sum", "f32", torch.float32, 1 << 17),
        ("dot", "f32", torch.float32, 1 << 21),
        ("sum", "bf16", torch.bfloat16, 1 << 17),
        ("dot", "bf16", torch.bfloat16, 1 << 19),
    ):
        ours = min(tolcal_seconds(command, op, name, trials) for _ in range(runs)) - start_up
        theirs = min(script_seconds(op, dtype, trials) for _ in range(runs))
        rates = [f"{N * trials / seconds / 1e6:.0f} M/s" for seconds in (ours, theirs)]
        target = TARGETS[op]
        verdict = "" if theirs / ours >= target else ", MISSED"
        print(
            f"| {op}, {name} | {rates[0]} | {rates[1]} | {theirs / ours:.2f} | {target}{verdict} |",
            flush=True,
        )


main()
