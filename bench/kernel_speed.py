"""What the verdicts of check_kernel cost beside the kernel's own runs, in time and in memory."""

import sys
import time
from collections.abc import Callable
from multiprocessing import get_context
from pathlib import Path

import tolcal
import torch
import torch.nn.functional as F
from torch import Tensor

REPEATS = 3
MOST_OVER_RIGHT, MOST_BYTES = 3, 200
Function = Callable[..., Tensor]


def attention(q: Tensor, k: Tensor, v: Tensor, weights: torch.dtype = torch.float32) -> Tensor:
    p = (q.float() @ k.float().mT / 8).exp()
    return (p.to(weights).float() @ v.float() / p.sum(-1, keepdim=True)).bfloat16()


def product(a: Tensor, b: Tensor, parts: int = 1) -> Tensor:
    pairs = zip(a.chunk(parts, 1), b.chunk(parts), strict=True)
    return sum((x @ y for x, y in pairs), torch.zeros((), dtype=a.dtype))


def scan(x: Tensor, gates: Tensor, state_type: torch.dtype = torch.float32) -> Tensor:
    states = [torch.zeros(x.shape[1])]
    for row, gate in zip(x.float(), gates.float(), strict=True):
        states.append((states[-1] * gate + row).to(state_type).float())
    return torch.stack(states[1:]).half()


def unfused_silu(x: Tensor) -> Tensor:
    return x * (1 / (1 + (-x).exp()))


def seconds(kernel: Function, reference: Function, inputs: tuple[Tensor, ...]) -> tuple[str, float]:
    spent = [0.0]

    def timed(*args: Tensor) -> Tensor:
        start = time.process_time()
        result = kernel(*args)
        spent[0] += time.process_time() - start
        return result

    times = []
    for _ in range(REPEATS):
        spent[0], start = 0, time.process_time()
        verdict = tolcal.check_kernel(timed, reference, *inputs).verdict
        times.append(time.process_time() - start - spent[0])
    return verdict, min(times)


def peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def bytes_for_an_output(gain: float) -> tuple[str, float]:
    """In a process of its own. A small check, and the kernel's own run, first raise its peak."""

    def kernel(x: Tensor) -> Tensor:
        return unfused_silu(x) * gain

    x = torch.randn(2048, 1024).half()
    tolcal.check_kernel(kernel, F.silu, x[:8])
    kernel(x)
    before = peak_bytes()
    verdict = tolcal.check_kernel(kernel, F.silu, x).verdict
    return verdict, (peak_bytes() - before) / x.numel()


def main() -> int:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    problems: dict[str, tuple[Function, tuple[Tensor, ...], Function]] = {
        "Attention, 4 heads of 512 x 64": (
            attention,
            torch.randn(3, 4, 512, 64).bfloat16().unbind(),
            lambda q, k, v: attention(q, k, v, torch.bfloat16),
        ),
        "A product of 256 x 1024 x 256": (
            torch.mm,
            (torch.randn(256, 1024).bfloat16(), torch.randn(1024, 256).bfloat16()),
            lambda a, b: product(a, b, 2),
        ),
        "SiLU of 2^19 values": (
            F.silu,
            (torch.randn(512, 1024).half(),),
            unfused_silu,
        ),
        "A loop over 64 tokens": (
            scan,
            (torch.randn(64, 128).half(), torch.rand(64, 128).half()),
            lambda x, gates: scan(x, gates, torch.float16),
        ),
    }
    is_missed = False
    for name, (reference, inputs, noisy) in problems.items():
        kernels = reference, noisy, lambda *x, noisy=noisy: noisy(*x) * 1.01
        (_, right), *others = (seconds(kernel, reference, inputs) for kernel in kernels)
        cells = (f"{verdict} {x / right:.1f} times that" for verdict, x in others)
        print(f"| {name} | right {right:.2f} s | {' | '.join(cells)} |", flush=True)
        is_missed |= any(x > MOST_OVER_RIGHT * right for _, x in others)
    with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for verdict, size in pool.map(bytes_for_an_output, [1, 1.01], chunksize=1):
            print(f"{verdict}: {size:.0f} bytes an output")
            is_missed |= size > MOST_BYTES
    if is_missed:
        print(f"MISSED: the targets are {MOST_OVER_RIGHT} times, and {MOST_BYTES} bytes")
    return 0


if __name__ == "__main__":
    sys.exit(main())
