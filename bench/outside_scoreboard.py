"""Kernels of liger-kernel and fla-core, as they are and with planted mistakes, under five rules.

Each is judged on its outputs and its gradients together, with no words given. They run on a GPU if
there is one, and else under Triton's interpreter. outside/requirements.txt has their versions.
"""

import argparse
import logging
import multiprocessing
import os
import sys
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import tolcal
import torch
from gate import Mistakes, is_worse
from outside import interpreter
from outside.base import BF16, F16, F32, Case, Draw, Family
from rules import compile_rule, flash_attention_rule
from tolcal._torch.api import Gradients
from torch import Tensor

OURS = "tolcal, `check_kernel`"
ON_RECORD = Mistakes(rejected=0, passed=0)
TYPES = {"f32": F32, "f16": F16, "bf16": BF16}
LEFT_OUT = {
    ("delta_rule", "f32"): "the kernel refuses f32",
    ("group_norm", "f16"): "the kernel rounds its weights' gradients to bf16",
}


class Score(NamedTuple):
    label: str
    is_correct: bool
    verdict: str
    text: str
    passes: dict[str, bool]  # by rule


def missing_packages() -> list[str]:
    listed = Path(__file__).with_name("outside").joinpath("requirements.txt").read_text()
    missing = []
    for line in ["triton", "ml_dtypes", *(x for x in listed.splitlines() if x[0] != "#")]:
        name, _, version = line.partition("==")
        found = [package.version for package in metadata.distributions(name=name)]
        if not found or version not in ("", found[0]):
            missing.append(line)
    return missing


def families() -> dict[str, Family]:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    if torch.cuda.is_available():
        os.environ["TRITON_F32_DEFAULT"] = "ieee"  # as fla's own tests set it; TF32 needs a word
        interpreter.skip_autotuning()
    else:
        interpreter.install()
    from outside import liger, linear_attention

    return {family.__name__: family for family in liger.FAMILIES + linear_attention.FAMILIES}


def passes_defaults(output: Tensor, expected: Tensor) -> bool:
    try:
        torch.testing.assert_close(output, expected)
    except AssertionError:
        return False
    return True


def peers(case: Case) -> Callable[[], dict[str, bool]]:
    """A function that runs the kernel once, and says which rules pass all that it gives."""
    pair = Gradients(case.kernel, case.reference, case.inputs, {}, None, True)
    as_is = Gradients(case.formula, case.reference, case.inputs, {}, None, True)
    expected, eager = pair.reference(*case.inputs), as_is.kernel(*case.inputs)
    truth = as_is.kernel(*(x.double() if x.is_floating_point() else x for x in case.inputs))

    def passes_check(actual: dict[str, Any]) -> bool:
        try:
            return tolcal.check(actual, pair.reference, *case.inputs).passed
        except NotImplementedError:
            return False

    def judge() -> dict[str, bool]:
        actual = pair.kernel(*(x.detach().clone() for x in case.inputs))
        three = [(y, eager[name].to(y), truth[name]) for name, y in actual.items()]
        return {
            "tolcal, `check`": passes_check(actual),
            "`torch.testing.assert_close`": all(
                passes_defaults(y, expected[name].to(y)) for name, y in actual.items()
            ),
            "FlashAttention's rule": all(flash_attention_rule(*each) for each in three),
            "torch.compile's rule": all(compile_rule(*each) for each in three),
        }

    return judge


def case_of(name: str, dtype: str, seed: int) -> Case:
    generator = torch.Generator().manual_seed(zlib.crc32(f"{name} {dtype} {seed}".encode()))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return families()[name](Draw(TYPES[dtype], device, generator))


def scores(name: str, dtype: str, seed: int) -> Iterator[Score]:
    case = case_of(name, dtype, seed)
    judge_as_peers = peers(case)
    for mistake in (None, *case.mistakes):
        with mistake.planted() if mistake else nullcontext():
            report = tolcal.check_kernel(case.kernel, case.reference, *case.inputs, gradients=True)
            passes = {OURS: report.passed, **judge_as_peers()}
        label = f"{name} {dtype}" + (f", {mistake.name}" if mistake else "")
        text = report.text if report.passed == bool(mistake) else ""
        yield Score(label, not mistake, report.verdict, text, passes)


def score_all(problem: tuple[str, str], seed: int) -> list[Score]:
    return list(scores(*problem, seed))


def score_varied(problem: tuple[str, str], seed: int) -> list[Score]:
    """The correct kernel alone, with vary="all"."""
    case, label = case_of(*problem, seed), " ".join(problem)
    report = tolcal.check_kernel(
        case.kernel, case.reference, *case.inputs, gradients=True, vary="all"
    )
    return [Score(label, True, report.verdict, "" if report.passed else report.text, {})]


def print_table(results: list[Score]) -> bool:
    """Returns whether tolcal does as well as is on record."""
    kernels = Counter(score.is_correct for score in results)
    print(f"\n{kernels[True]} correct kernels, and {kernels[False]} with a planted mistake")
    print("| Rule | Correct, rejected | Broken, passed |\n|---|---|---|")
    wrong = {
        rule: Counter(s.is_correct for s in results if s.passes[rule] != s.is_correct)
        for rule in results[0].passes
    }
    for rule, count in wrong.items():
        shares = (f"{count[kind]} ({count[kind] / kernels[kind]:.1%})" for kind in (True, False))
        print(f"| {rule} | {' | '.join(shares)} |")
    for kind, title in (True, "correct"), (False, "broken"):
        verdicts = Counter(score.verdict for score in results if score.is_correct == kind)
        print(f"Verdicts on the {title} ones: {dict(verdicts.most_common())}")
    return not is_worse(OURS, Mistakes(wrong[OURS][True], wrong[OURS][False]), ON_RECORD)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", default=[""], help='those like "gla" or "norm bf16"')
    parser.add_argument("--jobs", type=int, default=1, help="processes; a GPU's compiles need many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--vary", action="store_true", help='the correct ones, with vary="all"')
    args = parser.parse_args()
    if missing := missing_packages():
        print(f"SKIP  the outside kernels: {sys.executable} lacks {', '.join(missing)}")
        return 0
    problems = [
        (name, dtype)
        for name in reversed(families())  # the slowest first
        for dtype in TYPES
        if (name, dtype) not in LEFT_OUT and any(x in f"{name} {dtype}" for x in args.only)
    ]
    if not problems:
        parser.error(f"--only matches none of {', '.join(families())}")
    print("On", torch.cuda.get_device_name() if torch.cuda.is_available() else "the interpreter")
    results = []
    with multiprocessing.get_context("spawn").Pool(args.jobs) as pool:
        score_one = partial(score_varied if args.vary else score_all, seed=args.seed)
        for found in pool.imap_unordered(score_one, problems):
            results += found
            for score in (score for score in found if score.text):
                lines = "\n".join(score.text.splitlines()[: 20 if args.vary else 5])
                print(f"{score.label} is called {score.verdict}:\n{lines}", flush=True)
    if args.vary:
        print(f"{sum(bool(s.text) for s in results)} of {len(results)} failed on a variant")
        return 0
    return not print_table(results)


if __name__ == "__main__":
    sys.exit(main())
