"""PyTorch's own op database: each op's kernel, judged against the op itself as the reference."""

import argparse
import copy
import random
import sys
import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import tolcal
import torch
from gate import Mistakes, is_worse
from torch import Tensor
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

DTYPES = torch.float32, torch.float16, torch.bfloat16
# The ops that are judged, and the mistakes.
ON_RECORD = {
    "float32": (503, Mistakes(9, 1)),
    "float16": (474, Mistakes(12, 1)),
    "bfloat16": (480, Mistakes(19, 6)),
}
SAMPLES = 6  # of each op in each type
# Their results are random, or are not set.
UNDEFINED = """empty rand dropout normal uniform bernoulli multinomial cauchy exponential
    geometric rrelu resize""".split()

# Why PyTorch's CPU kernel fails against its own op, by a part of the op's name.
CAUSES = {
    "polygamma": "it rounds pi * x before a sine, or adds up its series in 16 bits",
    "log_softmax": "it rounds the sum of the exponentials to 16 bits",
    "softmin": "along any axis but the last, it rounds the exponentials to 16 bits",
    "soft_margin_loss": "its exponential overflows in f16",
    "grid_sample": "it reflects its coordinates in 16 bits",
    "kaiser": "the window's ends are the root of a difference that cancels, and cannot be judged",
}


@dataclass
class Tally:
    judged: set[str] = field(default_factory=set)
    samples: Counter[str] = field(default_factory=Counter)
    lines: list[str] = field(default_factory=list)


def planted(outputs: list[Tensor]) -> list[Tensor] | None:
    """The same, with the largest finite value of the first output half as large again."""
    y = outputs[0].detach().clone(memory_format=torch.contiguous_format)
    sizes = y.double().abs().nan_to_num(0, 0, 0).view(-1)
    if not y.numel() or not sizes.max():
        return None
    place = int(sizes.argmax())
    y.view(-1)[place] = y.view(-1)[place] * 1.5 if y.is_floating_point() else 0
    return [y, *outputs[1:]]


def try_sample(op: Any, sample: Any, name: str, tally: Tally) -> bool:
    def function(x: Any, args: Any, kwargs: Any) -> list[Tensor]:
        return [y for y in tree_leaves(op(x, *args, **kwargs)) if isinstance(y, Tensor)]

    inputs = sample.input, sample.args, sample.kwargs
    try:
        outputs = function(*copy.deepcopy(inputs))
    except (RuntimeError, AssertionError):  # PyTorch itself has no such kernel here
        return False
    if not outputs or any(y.is_complex() or y.layout != torch.strided for y in outputs):
        return False
    try:
        report = tolcal.check(outputs, function, *inputs, equal_nan=True)
    except NotImplementedError:
        tally.samples["refused"] += 1
        return False
    except Exception as error:
        tally.samples["error"] += 1
        tally.lines.append(f"error in {name}: {type(error).__name__} {str(error)[:150]!r}")
        return False
    tally.samples["judged"] += 1
    if not report.passed:
        tally.samples["false alarms"] += 1
        cause = next((text for part, text in CAUSES.items() if part in name), None)
        tally.samples["unexplained"] += not cause
        tally.lines.append(f"false alarm on {name}: {cause or report.text}")
    wrong = planted(outputs)
    if wrong and report.passed:
        tally.samples["planted"] += 1
        again = tolcal.check(wrong, function, *inputs, equal_nan=True)
        if again.passed:
            said_so = again.notes & {"too-wide", "zeros-pass"} or report.resolution >= 0.5
            tally.samples["missed, and said so" if said_so else "missed"] += 1
            tally.lines.append(f"missed in {name}: {sorted(again.notes)} {report.resolution:.2g}")
    return True


def survey(ops: Iterable[Any], dtype: torch.dtype) -> Tally:
    tally = Tally()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for op in ops:
            name = f"{op.name} {op.variant_test_name}".strip()
            if dtype not in op.supported_dtypes("cpu") or any(word in name for word in UNDEFINED):
                continue
            torch.manual_seed(0)
            samples = list(islice(op.sample_inputs("cpu", dtype), 200))
            chosen = random.Random(name).sample(samples, min(SAMPLES, len(samples)))
            if sum(try_sample(op, sample, name, tally) for sample in chosen):
                tally.judged.add(name)
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dtypes", nargs="*", default=[str(t)[6:] for t in DTYPES])
    torch.set_num_threads(1)
    is_short = False
    for name in parser.parse_args().dtypes:
        tally = survey(op_db, getattr(torch, name))
        for line, count in Counter(tally.lines).items():
            print(f"  {line}" + (f" ({count} samples)" if count > 1 else ""))
        print(f"{name}: {len(tally.judged)} of {len(op_db)} ops; samples: {dict(tally.samples)}")
        counts = tally.samples
        missed = counts["missed"] + counts["missed, and said so"]
        judged, mistakes = ON_RECORD[name]
        is_short |= is_worse(name, Mistakes(counts["false alarms"], missed), mistakes)
        is_short |= len(tally.judged) < judged
        is_short |= any(counts[name] for name in ("unexplained", "error", "missed"))
    return is_short


if __name__ == "__main__":
    sys.exit(main())
