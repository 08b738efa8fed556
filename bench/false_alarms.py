"""The false-alarm rate of reruns: correct kernels over a thousand seeds, at a stated 1e-2."""

import sys
import warnings
from multiprocessing import get_context

import tolcal
import torch
from fused.cases import Recipe
from graphs import Graph

STATED, SEEDS = 1e-2, 1000
RECIPES = [
    Recipe("attention", torch.bfloat16, "zero-mean", "plain"),
    Recipe("attention", torch.float16, "positive", "plain"),
    Recipe("swiglu", torch.bfloat16, "outliers"),
    Recipe("layernorm", torch.float32, "positive"),
    Recipe("cumsum", torch.float32, "zero-mean"),
    Recipe("rope", torch.float16, "zero-mean"),
]


def failures(recipe: Recipe) -> list[int]:
    """Of a graph in C, and from Python."""
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", tolcal.ToleranceWarning)
    counts = [0, 0]
    for seed in range(SEEDS):
        case = recipe.build(seed, small=True)
        y = list(case.correct.values())[seed % len(case.correct)](*case.inputs)
        counts[0] += not Graph(case).validate(y, cause_budget=-1, false_alarm=STATED)
        counts[1] += not tolcal.check(y, case.reference, *case.inputs, false_alarm=STATED)
    return counts


def main() -> int:
    most = 0
    with get_context("spawn").Pool() as pool:
        for recipe, counts in zip(RECIPES, pool.imap(failures, RECIPES), strict=True):
            most = max(most, *counts)
            what = f"{recipe.family} {recipe.dtype} {recipe.data}"
            print(
                f"{what}: of {SEEDS}, {counts[0]} failed in C and {counts[1]} in Python", flush=True
            )
    return most > 2 * STATED * SEEDS  # which chance gives once in 600 at the stated rate


if __name__ == "__main__":
    sys.exit(main())
