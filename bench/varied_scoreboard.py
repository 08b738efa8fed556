"""What vary="all" finds, what it fails falsely, and what it costs.

The broken kernels of the latent*/ folders are right on their example, and were written
without sight of the kinds of variant. The correct kernels are those beside them, and those of the
blind sets. `outside_scoreboard.py --vary` does the same for other people's kernels.
"""

import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import blind
import blind_modules
import latent
import latent_second
import latent_third
import tolcal
import torch
from blind.base import Case
from gate import Mistakes, is_worse

LATENT = latent.CASES, latent_second.CASES, latent_third.CASES
MISSES_ON_RECORD = 3, 3, 8
LEAST_FOUND, MOST_FALSE, MOST_COST = 0.9, 0.02, 30

# Kernels that are labelled correct, and yet are at fault on a variant. Each failure has been read.
TRUE_FAULTS = {
    "it holds a length of the example as a constant": """backward_bf16 group_norm_silu_f16 moe_bf16
        fft_conv_f32 window_attention_bf16.flash add_rms_norm_f16
        pairwise_distance_f16.by_matmul""",
    "it makes NaN of an infinity, where the reference is finite": """ssd_bf16 gla_f16
        distillation_f32 adamw_f32""",
    "its variance is taken from the squares": "layer_norm_f32.one_pass",
    "it overflows f16 inside": "fused_qkv_f16.f16_copy",
}
KINDS_OF_FAULT = dict(zip(TRUE_FAULTS, ("size", "special", "offset", "scale"), strict=True))


def true_fault(label: str, name: str, variant: str | None) -> str | None:
    """A kernel's fault of one kind does not excuse its failing on another."""
    for why, kernels in TRUE_FAULTS.items():
        is_listed = {label, f"{label}.{name}"} & set(kernels.split())
        if is_listed and str(variant).startswith(KINDS_OF_FAULT[why]):
            return why
    return None


def cases_of(builders: list[Callable[[], Case]]) -> Iterator[tuple[str, Case]]:
    for build in builders:
        torch.manual_seed(0)
        yield build.__name__, build()


def timed(case: Case, kernel: Any, **words: Any) -> tuple[tolcal.KernelReport, float]:
    start = time.process_time()
    report = tolcal.check_kernel(kernel, case.reference, *case.inputs, **words)
    return report, time.process_time() - start


def score_broken(builders: list[Callable[[], Case]], on_record: int) -> bool:
    found = []
    for label, case in cases_of(builders):
        for name, kernel in case.broken.items():
            found.append(not timed(case, kernel, vary="all")[0].passed)
            if not found[-1]:
                print(f"missed: {label}, {name}", flush=True)
    print(f"{sum(found)} of {len(found)} bugs that need other inputs were found")
    if is_short := sum(found) < LEAST_FOUND * len(found):
        print(f"MISSED the target of {LEAST_FOUND:.0%}")
    worse = is_worse("vary", Mistakes(0, found.count(False)), Mistakes(0, on_record))
    return not (is_short or worse)


def score_correct() -> bool:
    count, true, false, costs = 0, 0, 0, []
    for label, case in cases_of([*chain(*LATENT), *blind.CASES, *blind_modules.CASES]):
        for name, kernel in case.correct.items():
            if not timed(case, kernel)[0].passed:
                continue
            count += 1
            report, seconds = timed(case, kernel, vary="all")
            if report.passed:
                costs.append(seconds / timed(case, kernel)[1])
            elif why := true_fault(label, name, report.variant):
                true += 1
                print(f"a true fault: {label}, {name}, on {report.variant}: {why}", flush=True)
            else:
                false += 1
                print(f"FALSE: {label}, {name}\n{report.text}", flush=True)
    print(f"Of {count} correct kernels, {true} have a true fault and {false} failed falsely")
    middle, most = statistics.median(costs), max(costs)
    print(f"A pass costs {middle:.0f} plain checks at the median, and at most {most:.0f}")
    return false <= MOST_FALSE * count and most <= MOST_COST


def main() -> int:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", tolcal.ToleranceWarning)
    return not all([*map(score_broken, LATENT, MISSES_ON_RECORD), score_correct()])


if __name__ == "__main__":
    sys.exit(main())
