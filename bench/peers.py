"""The scripts that people write instead of tolcal. Each prints its rate, per second.

usage: peers.py numpy|torch|torch-cuda N TRIALS, or peers.py assert-close COUNT
Exits 3 if the library, or the GPU, is missing.
"""

import importlib
import sys
import time
from collections.abc import Callable
from typing import Any

MISSING = 3
CACHE_TERMS = 1 << 15  # of 2^12 to 2^20, the batch size at which both were fastest on a CPU
DEVICE_TERMS = 1 << 27


def load(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        sys.exit(MISSING)


def numpy_batch(n: int) -> Callable[[int], float]:
    np = load("numpy")
    generator = np.random.Generator(np.random.SFC64(7))

    def run(rows: int) -> float:
        a = generator.standard_normal((rows, n), dtype=np.float32)
        b = generator.standard_normal((rows, n), dtype=np.float32)
        exact = a.sum(axis=1, dtype=np.float64) + b.sum(axis=1, dtype=np.float64)
        return float(np.abs((a + b).sum(axis=1) - exact).max())

    return run


def torch_batch(n: int, device: str) -> Callable[[int], float]:
    torch = load("torch")
    torch.set_num_threads(1)
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit(MISSING)

    def run(rows: int) -> float:
        a = torch.randn(rows, n, device=device)
        b = torch.randn(rows, n, device=device)
        exact = a.sum(1, dtype=torch.float64) + b.sum(1, dtype=torch.float64)
        return float(((a + b).sum(1) - exact).abs().max())

    return run


def terms_per_second(peer: str, n: int, trials: int) -> float:
    on_gpu = peer == "torch-cuda"
    run = numpy_batch(n) if peer == "numpy" else torch_batch(n, "cuda" if on_gpu else "cpu")
    rows = max((DEVICE_TERMS if on_gpu else CACHE_TERMS) // n, 1)
    batches = max(trials // rows, 1)
    run(rows)
    start = time.perf_counter()
    for _ in range(batches):
        run(rows)
    return batches * rows * n / (time.perf_counter() - start)


def elements_per_second(count: int) -> float:
    torch = load("torch")
    torch.set_num_threads(1)
    expected = 64 * torch.randn(count)
    actual = expected + 1e-5 * torch.randn(count)
    best = float("inf")
    for _ in range(3):
        start = time.perf_counter()
        torch.testing.assert_close(actual, expected, atol=2e-4, rtol=3e-6)
        best = min(best, time.perf_counter() - start)
    return count / best


if __name__ == "__main__":
    if sys.argv[1] == "assert-close":
        print(elements_per_second(int(sys.argv[2])))
    else:
        print(terms_per_second(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
