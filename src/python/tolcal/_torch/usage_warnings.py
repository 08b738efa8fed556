"""The slips that would void a verdict."""

from collections.abc import Iterator

import torch
from torch import Tensor

from .._binding.report import CACHED
from .._rerun.rule import Kind
from .._rerun.tape import Place, Storage, Tape


def _copies_of(tape: Tape, originals: set[Storage]) -> set[Storage]:
    found = set(originals)
    for step in tape.steps:
        if step.rule.kind is Kind.CAST and step["self"].storage in found:
            found.add(step.result.storage)
    return found


def _arguments_of(tape: Tape) -> set[Storage]:
    return {x.storage for x in tape.arguments.values()}


def require_known_values(tape: Tape) -> None:
    """Moving unset values is how a tensor is filled in parts. Computing with them is not."""
    unset = _copies_of(tape, tape.unset)
    moves = Kind.EXACT, Kind.CAST, Kind.WRITE
    steps = tape.steps_behind(tape.outputs)
    used = [x for step in steps if step.rule.kind not in moves for x in step.inputs]
    if any(x.storage in unset and all(x.shape) for x in (*used, *tape.outputs)):
        raise NotImplementedError(
            "no PyTorch op writes a tensor that the reference uses, so tolcal cannot follow it. "
            "The kernel's result comes first, and then a reference in plain PyTorch."
        )


def _is_at(x: Place, y: Tensor, tape: Tape) -> bool:
    if x.storage not in tape.given or not y.numel():
        return False
    return tape.given[x.storage].data_ptr() + x.offset * x.dtype.itemsize == y.data_ptr()


def _has_overwritten_an_input(outputs: list[Tensor], tape: Tape) -> bool:
    """An input that the reference hands back as it is may rightly be an output."""
    read = [x for step in tape.steps for x in step.inputs if x.storage in tape.given]
    return any(
        place.storage not in tape.given and any(_is_at(x, y, tape) for x in read)
        for y, place in zip(outputs, tape.outputs, strict=True)
    )


def _computes_nothing(outputs: list[Tensor], tape: Tape) -> bool:
    pairs = list(zip(tape.outputs, outputs, strict=True))
    captured = _copies_of(tape, tape.given.keys() - _arguments_of(tape))
    is_cached = any(x.storage in captured and y.numel() for x, y in pairs)
    return is_cached or all(_is_at(x, y, tape) for x, y in pairs)


def _ignores_its_inputs(tape: Tape) -> bool:
    read = {x.storage for step in tape.steps_behind(tape.outputs) for x in step.inputs}
    read.update(y.storage for y in tape.outputs)
    has_values = any(x.size > 0 and x.dtype.is_floating_point for x in _arguments_of(tape))
    return has_values and read.isdisjoint(_arguments_of(tape)) and not read.isdisjoint(tape.given)


def _is_coarser_than_all(y: Tensor, tape: Tape) -> bool:
    types = {x.dtype for x in tape.given} | {step.dtype for step in tape.steps}
    steps = [torch.finfo(dtype).eps for dtype in types if dtype.is_floating_point]
    return y.is_floating_point() and torch.finfo(y.dtype).eps > max(steps, default=1)


def doubts(outputs: list[Tensor], tape: Tape, is_out_stated: bool) -> Iterator[str]:
    if _has_overwritten_an_input(outputs, tape):
        yield (
            "An output of the kernel is also an input of the reference. If the kernel works in "
            "place, the reference was given its result: give it a clone that was made beforehand."
        )
    if _computes_nothing(outputs, tape) or _ignores_its_inputs(tape):
        yield CACHED
    for y in outputs:
        if not is_out_stated and _is_coarser_than_all(y, tape):
            yield (
                f"The kernel gave {y.dtype}, and is allowed that rounding, though the reference "
                f"has no type so coarse. If that is meant, end the reference with .to({y.dtype})."
            )
