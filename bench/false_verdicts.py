"""How often check_kernel fails a kernel that has nothing but noise, at a stated 1e-3.

The references are NumPy's, so every check takes the nudged runs. The first kernels add noise of a
chosen shape. The others really round, and their errors are uniform, and not normal.
"""

import argparse
import sys
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import tolcal

STATED = 1e-3
ROWS, WIDTH = 16, 64
Function = Callable[..., Any]
random = np.random.default_rng()  # each count seeds it anew


def noisy(draw: Function, shape: tuple[int, ...] = (ROWS, WIDTH)) -> tuple[Function, Function, Any]:
    return lambda x: (x + 1e-3 * draw(x)).astype(x.dtype), np.positive, [shape]


def normal(*shape: int) -> Any:
    return random.standard_normal(shape)


def half(x: Any) -> Any:
    return x.astype(np.float16).astype(np.float32)


def softmax(x: Any, rounded: Function = np.positive) -> Any:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return rounded(weights) / rounded(weights.sum(-1, keepdims=True))


CASES: dict[str, tuple[Function, Function, Any]] = {
    "independent": noisy(lambda x: normal(*x.shape)),
    "one output": noisy(lambda x: x * normal(1), (1,)),
    "heavy tails": noisy(lambda x: random.laplace(size=x.shape) / 2),
    "rows of uneven noise": noisy(lambda x: normal(*x.shape) * 0.5 ** np.arange(ROWS)[:, None]),
    "a factor for each row": noisy(lambda x: x * normal(ROWS, 1)),
    "an offset for each column": noisy(lambda x: normal(WIDTH)),
    "one factor for all": noisy(lambda x: x * normal(1)),
    "a tenth of it shared": noisy(lambda x: normal(*x.shape) + x * normal(ROWS, 1) / 3),
    "a product of f16 factors": (lambda a, b: half(a) @ half(b), np.matmul, [(16, 64), (64, 16)]),
    "a softmax with an f16 sum": (lambda x: softmax(x, half), softmax, [(ROWS, WIDTH)]),
    "tanh through exp": (lambda x: 2 / (1 + np.exp(-2 * x)) - 1, np.tanh, [(ROWS, WIDTH)]),
    "one rounding of one output": (half, np.positive, [(1,)]),
    "one rounding of four outputs": (half, np.positive, [(4,)]),
    "one rounded factor": (lambda x, s: x * half(s), np.multiply, [(ROWS, WIDTH), (1,)]),
    "a rounded factor for each row": (lambda x, s: x * half(s), np.multiply, [(4, WIDTH), (4, 1)]),
}


def failures(name: str, trials: int, false_alarm: float = STATED) -> int:
    kernel, reference, shapes = CASES[name]
    random.bit_generator.state = np.random.PCG64(zlib.crc32(name.encode())).state
    count = 0
    for _ in range(trials):
        inputs = [normal(*shape).astype(np.float32) for shape in shapes]
        report = tolcal.check_kernel(
            kernel, reference, *inputs, precision="bf16", false_alarm=false_alarm
        )
        count += not report.passed
    return count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5000)
    trials = parser.parse_args().trials
    most = 0
    for name in CASES:
        count = failures(name, trials)
        most = max(most, count)
        print(f"{name}: {count} of {trials} failed", flush=True)
    expected = STATED * trials
    return int(most > expected + 3 * expected**0.5)


if __name__ == "__main__":
    sys.exit(main())
