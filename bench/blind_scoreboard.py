"""Correct and broken kernels that were written without sight of tolcal, under five rules.

Nothing in tolcal may be tuned on these. Once something is, they are no longer blind.
"""

import sys
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import blind
import blind_modules
import tolcal
import torch
from blind.base import Case
from gate import Mistakes, is_worse
from outside_scoreboard import passes_defaults
from rules import compile_rule, flash_attention_rule
from tolcal._torch.api import exact
from torch.utils._pytree import tree_leaves

KERNEL, CHECK = "tolcal, check_kernel", "tolcal, check"
SETS = {
    "functions": (blind.CASES, Mistakes(rejected=1, passed=1)),
    "functions and modules": (blind_modules.CASES, Mistakes(rejected=0, passed=0)),
}


def verdicts(case: Case, kernel: Callable[..., Any]) -> dict[str, object]:
    inputs, reference = case.inputs, case.reference
    actual, eager = (f(*(x.clone() for x in inputs)) for f in (kernel, reference))
    try:
        checked: object = tolcal.check(actual, reference, *inputs)
        truth = exact(reference, inputs, {})
    except NotImplementedError:
        checked = False
        truth = tree_leaves(
            reference(*(x.double() if x.is_floating_point() else x for x in inputs))
        )
    pairs = [(y, z.to(y.dtype)) for y, z in zip(*map(tree_leaves, (actual, eager)), strict=True)]
    # The peers' rules do arithmetic, which fp8 has none of.
    pairs = [(y.float(), z.float()) if y.itemsize == 1 else (y, z) for y, z in pairs]
    three = [(*pair, x.double()) for pair, x in zip(pairs, truth, strict=True)]
    return {
        KERNEL: tolcal.check_kernel(kernel, reference, *inputs),
        CHECK: checked,
        "torch.testing.assert_close": all(passes_defaults(*pair) for pair in pairs),
        "FlashAttention's rule": all(flash_attention_rule(*each) for each in three),
        "torch.compile's rule": all(compile_rule(*each) for each in three),
    }


def score(builders: list[Callable[[], Case]]) -> Mistakes:
    kernels: Counter[bool] = Counter()
    mistakes: dict[str, Counter[bool]] = {}
    for build in builders:
        torch.manual_seed(0)
        case = build()
        for is_correct, named in (True, case.correct), (False, case.broken):
            for name, kernel in named.items():
                kernels[is_correct] += 1
                for rule, verdict in verdicts(case, kernel).items():
                    is_wrong = bool(verdict) != is_correct
                    mistakes.setdefault(rule, Counter())[is_correct] += is_wrong
                    if is_wrong and isinstance(verdict, tolcal.KernelReport):
                        lines = "\n".join(verdict.text.splitlines()[:4])
                        print(f"{build.__name__}, {name}, is called {verdict.verdict}:\n{lines}")
    print(f"\n{kernels[True]} correct and {kernels[False]} broken kernels")
    print("| Rule | Correct, rejected | Broken, passed |\n|---|---|---|")
    for rule, wrong in mistakes.items():
        shares = (f"{wrong[kind]} ({wrong[kind] / kernels[kind]:.1%})" for kind in (True, False))
        print(f"| {rule} | {' | '.join(shares)} |")
    return Mistakes(mistakes[KERNEL][True], mistakes[KERNEL][False])


def main() -> int:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", tolcal.ToleranceWarning)
    return sum(is_worse(name, score(cases), record) for name, (cases, record) in SETS.items())


if __name__ == "__main__":
    sys.exit(main())
