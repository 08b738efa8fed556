"""Fused kernels, correct and broken, under tolcal's two drivers and under two common rules.

The kernels in fused/ were written without sight of tolcal's model. A broken one counts if its RMS
error, overall or in one row, is 3 times the worst correct kernel's.
"""

import argparse
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import tolcal
import torch
from fused.cases import Case, recipes
from graphs import Graph
from rules import compile_rule, flash_attention_rule
from torch import Tensor

COUNTED_FROM = 3
GRAPH, PYTHON = "tolcal, a graph in C", "tolcal, from Python"
KERNEL = "tolcal, check_kernel"


@dataclass(frozen=True)
class Entry:
    name: str
    is_correct: bool
    kernel: Callable[..., Tensor]
    output: Tensor


def rms(x: Tensor, axis: int | None = None) -> Tensor:
    return x.square().mean(axis).sqrt().nan_to_num(torch.inf)


def entries(case: Case, truth: Tensor) -> Iterator[Entry]:
    correct = [Entry(name, True, run, run(*case.inputs)) for name, run in case.correct.items()]
    yield from correct
    overall = max(float(rms(e.output - truth)) for e in correct)
    rows = torch.stack([rms(e.output - truth, -1) for e in correct]).amax(0)
    for name, kernel in case.broken.items():
        output = kernel(*case.inputs)
        error = output - truth
        in_a_row = (rms(error, -1) > COUNTED_FROM * rows.clamp_min(overall)).any()
        if float(rms(error)) > COUNTED_FROM * overall or in_a_row:
            yield Entry(name, False, kernel, output)


def judges(
    case: Case, words: dict[str, float]
) -> tuple[dict[str, Callable[[Tensor], object]], Tensor]:
    graph, eager = Graph(case), case.reference(*case.inputs)
    truth = torch.from_numpy(graph.validate(eager).reference)
    return {
        GRAPH: lambda y: graph.validate(y, **words),
        PYTHON: lambda y: tolcal.check(y, case.reference, *case.inputs, **words),
        "FlashAttention's rule": lambda y: flash_attention_rule(y, eager, truth),
        "torch.compile's rule": lambda y: compile_rule(y, eager, truth),
    }, truth


def judge_kernel(case: Case, entry: Entry, _: Tensor) -> tolcal.Report:
    return tolcal.check_kernel(entry.kernel, case.reference, *case.inputs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a few thousand outputs each")
    parser.add_argument("--only", default="", help="the recipes whose description has this")
    parser.add_argument("--without", default="", help="leave out the judge whose name has this")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", tolcal.ToleranceWarning)
    kernels: Counter[bool] = Counter()
    mistakes: dict[str, Counter[bool]] = {}
    for recipe in (r for r in recipes() if args.only in str(r)):
        case = recipe.build(args.seed, args.small)
        rules, truth = judges(case, {})
        for entry in entries(case, truth):
            kernels[entry.is_correct] += 1
            rules[KERNEL] = partial(judge_kernel, case, entry)
            for name, passes in rules.items():
                if args.without and args.without in name:
                    continue
                verdict = passes(entry.output)
                is_wrong = bool(verdict) != entry.is_correct
                mistakes.setdefault(name, Counter())[entry.is_correct] += is_wrong
                if is_wrong and isinstance(verdict, tolcal.Report):
                    kind = "rejected" if entry.is_correct else "passed"
                    why = " ".join(verdict.text.splitlines()[:2]) if entry.is_correct else ""
                    why = why or getattr(verdict, "verdict", "")
                    print(
                        f"{name} {kind} {case.family} {case.label}: {entry.name} {why}", flush=True
                    )
    print(f"\n{kernels[True]} correct and {kernels[False]} broken fused kernels")
    print("| Rule | Correct, rejected | Broken, passed |\n|---|---|---|")
    for name, wrong in mistakes.items():
        shares = (f"{wrong[kind]} ({wrong[kind] / kernels[kind]:.1%})" for kind in (True, False))
        print(f"| {name} | {' | '.join(shares)} |")
    by_kernel = mistakes.get(KERNEL, Counter())
    if by_kernel[True] or by_kernel[False] > 0.025 * kernels[False]:
        return 1
    ours = [mistakes[name] for name in (GRAPH, PYTHON) if name in mistakes]
    return any(wrong[True] or 100 * wrong[False] > kernels[False] for wrong in ours)


if __name__ == "__main__":
    sys.exit(main())
