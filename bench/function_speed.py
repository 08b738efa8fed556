"""Times a sweep of every f32 argument beside a NumPy script, and checks the sample's margin.

usage: function_speed.py BUILD
Both run on one thread, and are counted in processor time, tolcal's with its child's.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

COMMAND = str(Path(sys.argv[1], "tolcal"))
CHUNK = 1 << 14  # the size at which the script is fastest
SHARE = 16  # the script tries one chunk in so many, spread over all arguments
MARGIN = 1.5  # UNSEEN_MARGIN in src/calibrate/store/ranges.h


def script_seconds(function: np.ufunc) -> float:
    """Keeps only the largest error in ulps, which is less than tolcal keeps."""
    largest = 0.0
    start = time.process_time()
    for first in range(0, 1 << 32, CHUNK * SHARE):
        x = (np.arange(CHUNK, dtype=np.uint32) + np.uint32(first)).view(np.float32)
        exact = function(x.astype(np.float64))
        ulps = np.abs(function(x) - exact) / np.spacing(np.abs(exact).astype(np.float32))
        largest = max(largest, float(np.fmax.reduce(ulps, initial=0)))
    return (time.process_time() - start) * SHARE


def accuracy(backend: str, op: str, *flags: str) -> tuple[float, float, float]:
    """The largest error, the seconds, and the megabytes of the largest process."""
    command = [COMMAND, *f"accuracy --op {op} --dtype f32 --threads 1 --json".split(), *flags]
    environment = {**os.environ, "PYTHON": sys.executable, "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(
        [*command, "--backend", backend],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as child:
        assert child.stdout
        (found,) = json.load(child.stdout)
        usage = os.wait4(child.pid, 0)[2]
    return found["max_ulps"], usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    np.seterr(all="ignore")
    print(
        "| All 2^32 arguments | tolcal | NumPy | Ratio | Target | Memory | Over a sample's ulps |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        device = Path(folder, "device.py")
        device.write_text("from numpy import exp, tanh\n")
        for op in ("exp", "tanh"):
            theirs = script_seconds(getattr(np, op))
            for name, backend in (("NumPy's", f"python:{device}"), ("glibc's", "cpu")):
                worst, ours, megabytes = accuracy(backend, op, "--exhaustive")
                unseen = worst / accuracy(backend, op)[0]
                verdict = "" if theirs >= ours else ", MISSED"
                excess = "" if unseen <= MARGIN else ", OVER THE MARGIN"
                print(
                    f"| {name} {op} | {ours:.0f} s | {theirs:.0f} s | {theirs / ours:.2f} "
                    f"| 1{verdict} | {megabytes:.0f} MB | {unseen:.2f}{excess} |",
                    flush=True,
                )


main()
