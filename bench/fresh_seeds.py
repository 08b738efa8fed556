"""What the audit says of tolerances from one seed, against what happens on fresh ones."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import tolcal
import torch
import torch.nn.functional as F
from tolcal._audit.appraisal import appraise
from tolcal._audit.findings import FLAKY
from torch import Tensor

Function = Callable[..., Tensor]


@dataclass(frozen=True)
class Case:
    kernel: Function  # on f32; its result is rounded once
    reference: Function
    shapes: list[tuple[int, ...]]


def _softmax_gradient(x: Tensor, dy: Tensor) -> Tensor:
    p = x.softmax(-1)
    return p * (dy - (p * dy).sum(-1, keepdim=True))


def _softmax(x: Tensor) -> Tensor:
    weights = (x - x.amax(-1, keepdim=True)).exp()
    return weights * weights.sum(-1, keepdim=True).reciprocal()


def _layer_norm(x: Tensor, w: Tensor) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return centred * w / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt()


def _in_halves(a: Tensor, b: Tensor) -> Tensor:
    return a[:, ::2] @ b[::2] + a[:, 1::2] @ b[1::2]


CASES = {
    "softmax": Case(_softmax, lambda x: x.softmax(-1), [(8, 256)]),
    "softmax's gradient": Case(
        lambda x, dy: _softmax(x) * dy - _softmax(x) * (_softmax(x) * dy).sum(-1, keepdim=True),
        _softmax_gradient,
        [(8, 256), (8, 256)],
    ),
    "layer norm": Case(_layer_norm, lambda x, w: F.layer_norm(x, w.shape, w), [(8, 256), (256,)]),
    "SwiGLU": Case(lambda g, u: g * u * g.sigmoid(), lambda g, u: F.silu(g) * u, [(4096,)] * 2),
    "product": Case(_in_halves, torch.matmul, [(32, 256), (256, 32)]),
    "4 sums": Case(lambda x: x.view(4, 4, 256).sum(2).sum(1), lambda x: x.sum(1), [(4, 1024)]),
    "a loss": Case(lambda x, y: ((x - y) ** 2).flip(0).sum() / 999, F.mse_loss, [(999,)] * 2),
    "a dot": Case(lambda x, y: (x * y).sum(), lambda x, y: (x[None] @ y)[0], [(999,)] * 2),
}
TYPES = (torch.float32, torch.bfloat16, torch.float16)


class Seeds:
    """Seed 0 is the one that is audited."""

    def __init__(self, case: Case, dtype: torch.dtype, count: int) -> None:
        actual, expected = [], []
        for seed in range(count, -1, -1):
            torch.manual_seed(seed)
            inputs = [torch.randn(shape).to(dtype) for shape in case.shapes]
            actual.append(case.kernel(*(x.float() for x in inputs)).to(dtype))
            expected.append(case.reference(*inputs))
        report = tolcal.check(actual[-1], case.reference, *inputs)
        self.arrays = {"actual": actual.pop(), "expected": expected.pop()}
        self.arrays |= {"exact": report.reference, "allowances": report.allowance}
        self.sizes = torch.stack(expected).double().abs().view(count, -1)
        self.differences = (
            (torch.stack(actual).double() - torch.stack(expected)).abs().view(count, -1)
        )

    def fullest(self, atol: float, rtol: float) -> Tensor:
        """For each fresh seed, the greatest share of its tolerance that an output takes."""
        return (self.differences / (atol + rtol * self.sizes)).nan_to_num(0).amax(1)

    def suggestion(self) -> tuple[float, float]:
        appraisal = appraise(self.arrays)
        return appraisal.atol, appraisal.rtol

    def chances(self) -> Iterator[tuple[float, float]]:
        """The estimated and the true chance of a failure, for guesses that pass on seed 0."""
        actual, expected = (self.arrays[side].double() for side in ("actual", "expected"))
        for tolerance in (10 ** (-half / 2) for half in range(2, 17)):
            for atol, rtol in ((tolerance, tolerance), (1e-8, tolerance), (tolerance, 0)):
                if torch.allclose(actual, expected, rtol, atol):
                    estimate = appraise(self.arrays, atol=atol, rtol=rtol).flake_chance
                    yield estimate, float((self.fullest(atol, rtol) > 1).double().mean())


def main(count: int = 2000) -> None:
    torch.set_num_threads(1)
    failures, margins = 0, []
    chances: list[tuple[float, float]] = []
    for case in CASES.values():
        for dtype in TYPES:
            seeds = Seeds(case, dtype, count)
            atol, rtol = seeds.suggestion()
            fullest = seeds.fullest(atol, rtol)
            failures += int((fullest > 1).sum())
            margins.append(1 / float(fullest.max()) if fullest.any() else float("inf"))
            chances += seeds.chances()
    print(f"The audit's atol and rtol, from one seed each of {len(margins)} kernels and types:")
    print(f"  {failures} of {count * len(margins)} fresh seeds fail them")
    print(f"  the median is {statistics.median(margins):.1f} times what the worst seed needs")
    flaky = [estimate >= FLAKY for estimate, true in chances if true >= 10 * FLAKY]
    steady = [estimate >= FLAKY for estimate, true in chances if not true]
    print("Guessed tolerances that pass on that seed, and are called flaky:")
    print(f"  {sum(flaky)} of the {len(flaky)} that fail on 1% of fresh seeds or more")
    print(f"  {sum(steady)} of the {len(steady)} that fail on none")


if __name__ == "__main__":
    main()
