"""Counts the instructions per term in the sum kernels' inner loop, from their sm_90 SASS.

usage: instructions.py BUILD
A count, not a timing. It needs cuobjdump and nvdisasm, from the toolkit or from PyPI's
nvidia-cuda-cuobjdump and nvidia-cuda-nvdisasm.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

TARGET = 120
TERMS_PER_PASS = 4  # of one lane
ORDERS = {1: "tree", 2: "parallel", 3: "serial", 0: "all three at once"}
INSTRUCTION = re.compile(r"^\s+/\*([0-9a-f]{4,})\*/\s+(.*?);", re.MULTILINE)


def longest_loop(code: str) -> int:
    """The instructions from a backward branch's target to the branch, of the longest such span."""
    instructions = [(int(at, 16), text) for at, text in INSTRUCTION.findall(code)]
    last_exit = max(at for at, text in instructions if "EXIT" in text)  # slow paths follow it
    spans = [
        sum(int(jump[1], 16) <= other <= at for other, _ in instructions)
        for at, text in instructions
        if at < last_exit and (jump := re.search(r"\bBRA\b.*0x([0-9a-f]+)", text))
    ]
    return max(spans)


def main() -> None:
    wheels = Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin")
    path = os.pathsep.join([os.environ["PATH"], *map(str, wheels)])
    kernels = Path(sys.argv[1]) / "obj" / "kernels" / "sums.cu.o"
    if not kernels.exists() or not all(
        shutil.which(t, path=path) for t in ("cuobjdump", "nvdisasm")
    ):
        print("SKIPPED: counting instructions needs nvcc, cuobjdump and nvdisasm")
        return
    command = ["cuobjdump", "-sass", "-arch", "sm_90", str(kernels)]
    sass = subprocess.check_output(command, env={**os.environ, "PATH": path}, text=True)
    functions = dict(re.findall(r"Function : \S*plain_sumsILi(\d)E(.*?)\.{10}", sass, re.DOTALL))
    if not functions:
        print("SKIPPED: this build has no sm_90 code to count")
        return
    print("| Order | sm_90 instructions per term (a count, not a timing) | Target |\n|---|--:|--:|")
    for order, name in ORDERS.items():
        count = longest_loop(functions[str(order)]) / TERMS_PER_PASS
        target = f"{TARGET}{', MISSED' if count > TARGET else ''}" if order else ""
        print(f"| {name} | {count:.0f} | {target} |")


main()
