"""check_model on pretrained models: ports that others wrote, planted mistakes, and the cost.

The models are downloaded from Hugging Face. model_mistakes.py has the mistakes.
"""

import argparse
import copy
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import tolcal
import torch
from model_mistakes import MISTAKES
from outside import interpreter
from torch import nn

LEAST_NAMED, MOST_FORWARD_PASSES = 0.95, 100
DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
IMAGE_SIDES = {"microsoft/resnet-50": 64, "facebook/dinov2-small": 56}
TEXT = "The tolerance that a test needs depends on the order in which its kernel adds up the terms."
TOKENS = 16


class Port(NamedTuple):
    name: str
    make: Callable[[], nn.Module]
    is_autocast: bool = False


def load(name: str, **settings: Any) -> nn.Module:
    import transformers

    kind = transformers.AutoModelForCausalLM if name == DECODER else transformers.AutoModel
    model: nn.Module = kind.from_pretrained(name, **{"dtype": torch.float32, **settings})
    return model.eval()


def inputs_for(name: str) -> dict[str, Any]:
    import transformers

    if side := IMAGE_SIDES.get(name):
        generator = torch.Generator().manual_seed(0)
        return {"pixel_values": torch.randn(1, 3, side, side, generator=generator)}
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt")
    return {"input_ids": tokens["input_ids"][:, :TOKENS]}


def with_liger(model: nn.Module) -> nn.Module:
    """Only this model is patched, and not its class, which the reference shares."""
    from transformers.models.llama import modeling_llama

    names = dict(vars(modeling_llama))
    import_module("liger_kernel.transformers").apply_liger_kernel_to_llama(
        rope=False, fused_linear_cross_entropy=False, model=model
    )
    vars(modeling_llama).update(names)
    return model


def ports_of(name: str) -> Iterator[Port]:
    """The reference has eager attention, in f32. These have PyTorch's fused one, or another."""
    yield Port("f32", lambda: load(name))
    yield Port("bf16", lambda: load(name, dtype=torch.bfloat16))
    yield Port("autocast", lambda: load(name), is_autocast=True)
    if name != DECODER:
        yield Port("compiled", lambda: torch.compile(load(name)))  # type: ignore[arg-type,return-value]
    elif find_spec("liger_kernel"):
        yield Port("Liger, f32", lambda: with_liger(load(name)))
        yield Port("Liger, bf16", lambda: with_liger(load(name, dtype=torch.bfloat16)))
    else:
        print("SKIP  the ports by liger-kernel, which is not installed")


def count_rejected(name: str, reference: nn.Module) -> int:
    rejected = 0
    for port in ports_of(name):
        model, start = port.make(), time.perf_counter()
        with torch.autocast("cpu", torch.bfloat16) if port.is_autocast else nullcontext():
            report = tolcal.check_model(model, reference, kwargs=inputs_for(name))
        print(
            f"| {name} | {port.name} | {report.verdict} | {len(report.layers)} calls | "
            f"{report.coverage:.0%} judged | {time.perf_counter() - start:.0f} s |",
            flush=True,
        )
        if not report.passed:
            rejected += 1
            print(report)
    return rejected


def name_mistakes(name: str, reference: nn.Module, dtype: torch.dtype) -> list[bool]:
    sound, named = load(name, dtype=dtype), []
    for mistake in MISTAKES[name]:
        model = copy.deepcopy(sound)
        mistake.plant(model)
        report = tolcal.check_model(model, reference, kwargs=inputs_for(name))
        named.append(report.first_bad == mistake.path)
        if not named[-1] or report.failures[1:]:
            blamed = [layer.path for layer in report.failures]
            print(f"{name} {dtype}, {mistake.name} in {mistake.path!r}: {blamed}", flush=True)
    return named


def forward_passes(reference: nn.Module) -> float:
    """What a check of the decoder in f32 costs, in its own forward passes."""
    model, inputs = load(DECODER), inputs_for(DECODER)

    def best(job: Callable[[], object], tries: int) -> float:
        times = []
        for _ in range(tries):
            start = time.process_time()
            job()
            times.append(time.process_time() - start)
        return min(times)

    with torch.no_grad():
        forward = best(lambda: model(**inputs), 5)
    return best(lambda: tolcal.check_model(model, reference, kwargs=inputs), 2) / forward


def main() -> int:
    parts = ["ports", "mistakes", "cost"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the models whose names have this")
    parser.add_argument("--parts", nargs="+", default=parts, choices=parts)
    args = parser.parse_args()
    if not find_spec("transformers"):
        print(f"SKIP  the pretrained models: {sys.executable} lacks transformers")
        return 0
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    os.environ["TRANSFORMERS_VERBOSITY"] = "error"
    if find_spec("liger_kernel"):
        interpreter.install()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    rejected, named, cost = 0, [], 0.0
    for name in (name for name in MISTAKES if args.only in name):
        reference = load(name, attn_implementation="eager")
        if "cost" in args.parts and name == DECODER:
            cost = forward_passes(reference)
            print(f"A check of {name} on {TOKENS} tokens costs {cost:.0f} forward passes")
        if "ports" in args.parts:
            rejected += count_rejected(name, reference)
        for dtype in (torch.float32, torch.bfloat16) if "mistakes" in args.parts else ():
            named += name_mistakes(name, reference, dtype)
    print(f"{rejected} correct ports were rejected")
    print(f"The right module was named for {sum(named)} of {len(named)} mistakes")
    return bool(rejected or sum(named) < LEAST_NAMED * len(named) or cost > MOST_FORWARD_PASSES)


if __name__ == "__main__":
    sys.exit(main())
