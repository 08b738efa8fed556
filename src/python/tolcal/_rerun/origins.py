"""Which products a tensor core could do, though the function widens their operands first.

`a.float() @ b.float()` is how a reference says that 16-bit or fp8 factors are added in f32.
"""

import torch

from .._torch.kinds import Kind
from .._torch.record import Place, Step, Tape

USUAL_PROMOTION = 128  # the terms that libraries leave in an fp8 core, between additions in f32


def factors_of(step: Step) -> list[Place]:
    if "convolution" in step.name:
        return step.inputs[: 3 if "backward" in step.name else 2]
    return step.inputs[-2:]


def narrow_products(tape: Tape) -> dict[Step, torch.dtype]:
    """For each such product, the widest type that one of its factors came from."""
    origins: dict[int, torch.dtype] = {}

    def widest_origin(places: list[Place]) -> torch.dtype:
        return max((origins.get(x.storage, x.dtype) for x in places), key=lambda t: t.itemsize)

    products = {}
    for step in tape.steps:
        y = step.outputs[0] if step.outputs else None
        floats = [x for x in step.reads if x.dtype.is_floating_point]
        if not y or not floats or step.dtype == torch.float64:
            continue
        if step.kind is Kind.PRODUCT:
            origin = widest_origin(factors_of(step))
            if origin.itemsize < step.dtype.itemsize and not step.factors:
                products[step] = origin
            continue
        if step.name in ("mul", "div"):  # a kernel applies fp8's scales after the core
            scaled = [x for x in floats if x.shape == y.shape and widest_origin([x]).itemsize == 1]
            floats = [x for x in scaled if "e8m0" not in str(widest_origin([x]))]
        elif step.kind not in (Kind.CAST, Kind.EXACT):
            continue
        is_narrower = floats and widest_origin(floats).itemsize < y.dtype.itemsize
        if is_narrower and y.storage not in tape.written:
            origins[y.storage] = widest_origin(floats)
    return products
