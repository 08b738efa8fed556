"""Fused kernels, correct and broken, under tolcal's two drivers and under two common rules.

The kernels in fused/ were written without sight of tolcal's model. A broken one counts if its RMS
error, overall or in one row, is 3 times the worst correct kernel's.
"""

import argparse
import os
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import get_context

import tolcal
import torch
from fused.cases import Case, Recipe, recipes
from gate import Mistakes, is_worse
from graphs import Graph
from rules import compile_rule, flash_attention_rule
from torch import Tensor

COUNTED_FROM = 3
GRAPH, PYTHON = "tolcal, a graph in C", "tolcal, from Python"
KERNEL = "tolcal, check_kernel"
ON_RECORD = {GRAPH: Mistakes(0, 12), PYTHON: Mistakes(0, 13), KERNEL: Mistakes(0, 37)}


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
    truth = torch.from_numpy(graph.validate(eager, cause_budget=-1).reference)
    return {
        GRAPH: lambda y: graph.validate(y, cause_budget=-1, **words),
        PYTHON: lambda y: tolcal.check(y, case.reference, *case.inputs, **words),
        "FlashAttention's rule": lambda y: flash_attention_rule(y, eager, truth),
        "torch.compile's rule": lambda y: compile_rule(y, eager, truth),
    }, truth


def judge_kernel(case: Case, entry: Entry, _: Tensor) -> tolcal.Report:
    return tolcal.check_kernel(entry.kernel, case.reference, *case.inputs)


@dataclass
class Score:
    kernels: Counter[bool] = field(default_factory=Counter)  # by whether they are correct
    mistakes: Counter[tuple[str, bool]] = field(default_factory=Counter)
    margins: Counter[str] = field(default_factory=Counter)  # the most that a correct kernel needs


def note_margins(report: tolcal.Report, score: Score) -> None:
    for name, needed in report.details["outputs"][0].items():
        if name.startswith("needed_"):
            score.margins[name] = max(score.margins[name], needed)


def score_of(recipe: Recipe, args: argparse.Namespace) -> Score:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", tolcal.ToleranceWarning)
    case, score = recipe.build(args.seed, args.small), Score()
    rules, truth = judges(case, {})
    for entry in entries(case, truth):
        score.kernels[entry.is_correct] += 1
        rules[KERNEL] = partial(judge_kernel, case, entry)
        for name, passes in rules.items():
            if any(part in name for part in args.without):
                continue
            verdict = passes(entry.output)
            is_wrong = bool(verdict) != entry.is_correct
            score.mistakes[name, entry.is_correct] += is_wrong
            if not isinstance(verdict, tolcal.Report):
                continue
            if is_wrong:
                kind = "rejected" if entry.is_correct else "passed"
                why = " ".join(verdict.text.splitlines()[:3]) if entry.is_correct else ""
                why = why or getattr(verdict, "verdict", "")
                print(f"{name} {kind} {case.family} {case.label}: {entry.name} {why}", flush=True)
            elif entry.is_correct and name != KERNEL:
                note_margins(verdict, score)
    return score


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a few thousand outputs each")
    parser.add_argument("--only", default="", help="the recipes whose description has this")
    parser.add_argument("--without", nargs="*", default=[], help="judges whose names have these")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    total = Score()
    with get_context("spawn").Pool(args.jobs) as pool:
        chosen = [recipe for recipe in recipes() if args.only in str(recipe)]
        for score in pool.imap(partial(score_of, args=args), chosen):
            total.kernels.update(score.kernels)
            total.mistakes.update(score.mistakes)
            total.margins |= score.margins
    print(f"\n{total.kernels[True]} correct and {total.kernels[False]} broken fused kernels")
    print("| Rule | Correct, rejected | Broken, passed |\n|---|---|---|")
    names = dict.fromkeys(name for name, _ in total.mistakes)
    rows = {name: {kind: total.mistakes[name, kind] for kind in (True, False)} for name in names}
    for name, wrong in rows.items():
        shares = (f"{n} ({n / total.kernels[kind]:.1%})" for kind, n in wrong.items())
        print(f"| {name} | {' | '.join(shares)} |")
    print(*(f"{name} {needed:.3f}" for name, needed in total.margins.items()), sep=", ")
    if args.small or args.seed:
        return 0
    ours = [name for name in ON_RECORD if name in rows]
    return sum(is_worse(name, Mistakes(*rows[name].values()), ON_RECORD[name]) for name in ours)


if __name__ == "__main__":
    sys.exit(main())
