"""What a verdict of check_kernel costs beside the kernel's runs, over `check` of its output."""

import time
from collections.abc import Callable

import tolcal
import torch
import torch.nn.functional as F
from torch import Tensor

REPEATS = 3
MOST = {"right": 1.15, "noisy": 3, "imprecise": 3, "wrong": 3}  # the first, but for timing's noise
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


def ratio(kernel: Function, reference: Function, inputs: tuple[Tensor, ...]) -> tuple[str, float]:
    spent = [0.0]

    def timed(*args: Tensor) -> Tensor:
        start = time.process_time()
        result = kernel(*args)
        spent[0] += time.process_time() - start
        return result

    output, ours, plain = kernel(*inputs), [], []
    for _ in range(REPEATS):
        spent[0], start = 0, time.process_time()
        verdict = tolcal.check_kernel(timed, reference, *inputs).verdict
        middle = time.process_time()
        tolcal.check(output, reference, *inputs)
        ours.append(middle - start - spent[0])
        plain.append(time.process_time() - middle)
    return verdict, min(ours) / min(plain)


def main() -> None:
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
            lambda x: x * (1 / (1 + (-x).exp())),
        ),
        "A loop over 64 tokens": (
            scan,
            (torch.randn(64, 128).half(), torch.rand(64, 128).half()),
            lambda x, gates: scan(x, gates, torch.float16),
        ),
    }
    for name, (reference, inputs, noisy) in problems.items():
        kernels = reference, noisy, lambda *x, noisy=noisy: noisy(*x) * 1.01
        ratios = [ratio(kernel, reference, inputs) for kernel in kernels]
        cells = (f"{verdict} {x:.2f}{', MISSED' * (x > MOST[verdict])}" for verdict, x in ratios)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
