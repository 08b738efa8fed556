"""Calibrates torch:cpu, and holds its fused tables against fresh outputs at sizes off the plan.

usage: fused_tables.py BUILD [PROFILE]
With a PROFILE that was measured on torch:cpu, it skips the calibration.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import tolcal
import torch
from torch.nn import functional

OUTPUTS = 10_000_000
BATCH = 1 << 20
LOOSEST = 4  # the target for the limit over the worst error
CALIBRATION_SECONDS = 180
ROW_SIZES = (17, 100, 777, 3000, 20001, 50000)
KEYS = (13, 100, 777, 3000)

OPS: dict[str, Callable[..., torch.Tensor]] = {
    "softmax": lambda x: x.softmax(-1),
    "layernorm": lambda x: functional.layer_norm(x, x.shape[-1:], eps=1e-5),
    "rmsnorm": lambda x: functional.rms_norm(x, x.shape[-1:], eps=1e-5),
    "attention": functional.scaled_dot_product_attention,
}


def draw(op: str, n: int, dtype: torch.dtype) -> list[torch.Tensor]:
    if op == "attention":
        return [torch.randn(1, 16, length, 64).to(dtype) for length in (1024, n, n)]
    return [torch.randn(max(BATCH // n, 1), n).to(dtype)]


def worst_share(op: str, n: int, dtype: torch.dtype, profile: Path) -> float:
    """The largest error, as a share of its allowance."""
    limit = tolcal.tolerance(op=op, dtype=dtype, n=n, profile=profile)
    worst, outputs = 0.0, 0
    while outputs < OUTPUTS:
        inputs = draw(op, n, dtype)
        exact = OPS[op](*(x.double() for x in inputs))
        error = (OPS[op](*inputs).double() - exact).abs()
        worst = max(worst, float((error / (limit.atol + limit.rtol * exact.abs())).max()))
        outputs += exact.numel()
    return worst


def calibrate(folder: str) -> Path:
    command = [str(Path(sys.argv[1], "tolcal").resolve()), "calibrate", "--backend", "torch:cpu"]
    start = time.perf_counter()
    environment = {**os.environ, "PYTHON": sys.executable}
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    seconds = time.perf_counter() - start
    print(f"A short calibration of torch:cpu: {seconds:.0f} s (target: {CALIBRATION_SECONDS}).\n")
    return Path(folder, "tables/local")


def main() -> int:
    torch.manual_seed(0)
    is_broken = False
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(sys.argv[2]) if len(sys.argv) > 2 else calibrate(folder)
        print("| Limit over the worst of 1e7 outputs | Least | Most | Target |\n|---|--:|--:|--:|")
        for op in OPS:
            for dtype in (torch.float32, torch.float16, torch.bfloat16):
                sizes = KEYS if op == "attention" else ROW_SIZES
                ratios = [1 / worst_share(op, n, dtype, profile) for n in sizes]
                is_broken |= min(ratios) < 1
                verdict = "" if min(ratios) >= 1 and max(ratios) <= LOOSEST else ", MISSED"
                name = f"{op}, {str(dtype).removeprefix('torch.')}"
                row = (
                    f"| {name} | {min(ratios):.2f} | {max(ratios):.2f} | 1 to {LOOSEST}{verdict} |"
                )
                print(row, flush=True)
    return is_broken


sys.exit(main())
