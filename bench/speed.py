"""Times tolcal beside NumPy and PyTorch, and prints each ratio with its target.

usage: speed.py BUILD [--gpu]
Every figure is the best of five runs (on a GPU, two), taken in turn with its peer's.
"""

import os
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

BUILD = Path(sys.argv[1])
RUNS = 5
PEER_MISSING = 3
CHECKED = 1 << 24


def peer(*arguments: object) -> float:
    """The peer's rate, or 0 if it is not installed."""
    command = [sys.executable, str(Path(__file__).with_name("peers.py")), *map(str, arguments)]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=False)
    if done.returncode == PEER_MISSING:
        return 0
    done.check_returncode()
    return float(done.stdout)


def run_together(*commands: list[str]) -> tuple[float, float]:
    """The seconds until all have ended, and the largest resident size among them in MB."""
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    children = [subprocess.Popen(command, stdout=quiet, stderr=quiet) for command in commands]
    megabytes = 0.0
    for child in children:
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = status
        if status:
            sys.exit(f"failed: {child.args!r}")
        megabytes = max(megabytes, usage.ru_maxrss / 1024)
    return time.perf_counter() - start, megabytes


def measure(folder: Path, n: int, trials: int, flags: str) -> list[str]:
    case = f"measure --op sum --dtype f32 --data randn --sizes {n} --trials {trials} --seed 7"
    return [str(BUILD / "tolcal"), *case.split(), *flags.split(), "--into", str(folder)]


def best_in_turn(*contenders: Callable[[], float], runs: int = RUNS) -> list[float]:
    rounds = [[contender() for contender in contenders] for _ in range(runs)]
    return [max(rates) for rates in zip(*rounds, strict=True)]


def row(what: str, ours: float, peer_name: str, theirs: float, target: float) -> None:
    if not theirs:
        print(f"| {what} | {ours / 1e6:.0f} M/s | SKIPPED: no {peer_name} here | | {target} |")
        return
    verdict = "" if ours / theirs >= target else ", MISSED"
    print(
        f"| {what} | {ours / 1e6:.0f} M/s | {peer_name}, {theirs / 1e6:.0f} M/s "
        f"| {ours / theirs:.2f} | {target}{verdict} |",
        flush=True,
    )


def measuring(folder: Path, n: int, order: str, target: float) -> None:
    trials = 409_600_000 // (n + 8)
    command = measure(folder, n, trials, f"--backend cpu --threads 1 --order {order}")
    ours, numpy, torch = best_in_turn(
        lambda: n * trials / run_together(command)[0],
        lambda: peer("numpy", n, trials // 8),
        lambda: peer("torch", n, trials // 8),
    )
    name = "NumPy" if numpy >= torch else "PyTorch"
    if not numpy or not torch:
        print(f"SKIPPED: {'NumPy' if not numpy else 'PyTorch'} is not installed", file=sys.stderr)
    row(f"measure, {order}, n = {n}, one core", ours, name, max(numpy, torch), target)


def scaling(folder: Path) -> None:
    n, trials = 4096, 200_000
    threads = measure(folder, n, 2 * trials, "--backend cpu --threads 2")
    apart = [measure(folder / name, n, trials, "--backend cpu --threads 1") for name in "ab"]
    ours, theirs = best_in_turn(
        lambda: 2 * n * trials / run_together(threads)[0],
        lambda: 2 * n * trials / run_together(*apart)[0],
    )
    row("measure, two threads", ours, "two processes", theirs, 0.9)


def checking() -> None:
    command = [str(BUILD / "bench" / "check_speed"), str(CHECKED)]
    ours, theirs = best_in_turn(
        lambda: float(subprocess.check_output(command)), lambda: peer("assert-close", CHECKED)
    )
    row("tolcal_check, f32, one core", ours, "torch.testing.assert_close", theirs, 15)


def on_gpu(folder: Path) -> None:
    what = "measure --gpu-reference, n = 4096"
    devices = [str(BUILD / "tolcal"), "devices", "--backend", "cuda"]
    if subprocess.run(devices, capture_output=True, check=False).returncode:
        print(f"| {what} | SKIPPED: no GPU here | | | 3 |")
        return
    n, trials = 4096, 200_000_000
    command = measure(folder, n, trials, "--backend cuda --gpu-reference")
    ours, theirs = best_in_turn(
        lambda: n * trials / run_together(command)[0],
        lambda: peer("torch-cuda", n, trials // 16),
        runs=2,
    )
    row(what, ours, "PyTorch with CUDA", theirs, 3)


def memory(folder: Path) -> None:
    shapes = [(1 << 26, 32), (4, 100_000_000)]
    peak = max(run_together(measure(folder, n, t, "--backend cpu"))[1] for n, t in shapes)
    print(f"\nmeasure at n = 2^26, and with 1e8 trials: at most {peak:.0f} MB (target: 256).")

    seconds = []
    for count in (10_000_000, 100_000_000):
        path = folder / "values.bin"
        with path.open("wb") as file:
            for _ in range(count // 1000):
                file.write(struct.pack("f", 1.5) * 1000)
        flags = f"--dtype f32 --shape {count} --n 8 --scale 1".split()
        command = [str(BUILD / "tolcal"), "compare", str(path), str(path), *flags]
        seconds.append(min(run_together(command)[0] for _ in range(RUNS)))
    print(f"compare, on 400 MB files against 40 MB: {seconds[1] / seconds[0]:.1f} times the time.")


def main() -> None:
    print("| Job | tolcal | Peer | Ratio | Target |\n|---|--:|---|--:|--:|", flush=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if "--gpu" in sys.argv:
            on_gpu(folder)
            return
        measuring(folder, 4096, "parallel", 7)
        measuring(folder, 4096, "serial", 4)
        measuring(folder, 16, "parallel", 4)
        measuring(folder, 4, "parallel", 4)
        scaling(folder)
        checking()
        on_gpu(folder)
        memory(folder)


main()
