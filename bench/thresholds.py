"""Measures the constants of the kernels' judge that are marked MEASURED.

Each is made lower and then higher, in a copy of the library. The table shows how many correct
kernels are then rejected, and how many broken ones pass. A constant is well set if neither move
lowers both. The kernels are those of the blind sets, and the fused ones at small sizes.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
MARKED = re.compile(r"#define (\w+) ([\d.]+) +/\* MEASURED")
STEP = 1.5


def kernels(every: int) -> Iterator[tuple[bool, Any, Any]]:
    """Whether each is correct, the kernel, and its case."""
    import blind
    import blind_modules
    import torch
    from fused.cases import recipes
    from fused_scoreboard import entries
    from tolcal._torch.api import exact

    for build in (*blind.CASES, *blind_modules.CASES):
        torch.manual_seed(0)
        case = build()
        yield from ((True, kernel, case) for kernel in case.correct.values())
        yield from ((False, kernel, case) for kernel in case.broken.values())
    for recipe in recipes()[::every]:
        fused = recipe.build(0, small=True)
        (truth,) = exact(fused.reference, fused.inputs, {})
        yield from ((entry.is_correct, entry.kernel, fused) for entry in entries(fused, truth))


def score(every: int) -> str:
    import tolcal
    import torch

    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    mistakes = [
        is_correct
        for is_correct, kernel, case in kernels(every)
        if tolcal.check_kernel(kernel, case.reference, *case.inputs).passed != is_correct
    ]
    return f"{mistakes.count(True)} and {mistakes.count(False)}"


def score_of(copy: Path, every: int) -> str:
    subprocess.run(
        ["make", "-s", "python", "NVCC="], cwd=copy, check=True, stdout=subprocess.DEVNULL
    )
    command = [sys.executable, __file__, "--score", f"--every={every}"]
    variables = {**os.environ, "PYTHONPATH": str(copy / "build/python")}
    return subprocess.check_output(command, env=variables, text=True).strip()


def measure(copy: Path, names: list[str], every: int) -> None:
    print(f"Rejected and passed, as the constants are: {score_of(copy, every)}")
    print(f"| Constant | Divided by {STEP} | Times {STEP} |\n|---|---|---|", flush=True)
    for path in sorted(copy.glob("src/lib/kernel/*.[ch]")):
        text = path.read_text()
        for found in (x for x in MARKED.finditer(text) if x[1] in names or not names):
            cells = []
            for value in float(found[2]) / STEP, float(found[2]) * STEP:
                path.write_text(f"{text[: found.start(2)]}{value}{text[found.end(2) :]}")
                cells.append(score_of(copy, every))
            path.write_text(text)
            print(f"| {found[1]} = {found[2]} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the constants to move; all")
    parser.add_argument("--every", type=int, default=1, help="take one fused recipe in so many")
    parser.add_argument("--score", action="store_true", help="only score the tolcal on the path")
    args = parser.parse_args()
    if args.score:
        print(score(args.every))
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "tolcal")
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns("build", ".*"))
        measure(copy, args.names, args.every)


if __name__ == "__main__":
    main()
