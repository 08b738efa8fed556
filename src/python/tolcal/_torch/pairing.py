"""Pairing a kernel's outputs with its reference's, and the slips that would void the verdict."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .record import Place, Tape


def keyed_as(actual: Any, results: Any, allows_none: bool = False) -> Any:
    """Two dicts of outputs are paired by key, in whatever order and at whatever depth."""
    are_sequences = isinstance(actual, tuple | list) and isinstance(results, tuple | list)
    if are_sequences and len(actual) == len(results):
        pairs = list(zip(actual, results, strict=True))
        for i, (y, wanted) in enumerate(pairs):
            if (y is None) != (wanted is None) and not allows_none:
                raise ValueError(f"output {i} is None on one side only")
        return [keyed_as(y, wanted, allows_none) for y, wanted in pairs]
    if not (isinstance(actual, dict) and isinstance(results, dict)):
        return results
    if actual.keys() != results.keys():
        raise ValueError(f"the kernel gave {list(actual)}, but the reference gives {list(results)}")
    return [keyed_as(actual[key], results[key], allows_none) for key in actual]


def require_pairs(outputs: list[Tensor], tape: Tape) -> None:
    if len(outputs) != len(tape.outputs):
        raise ValueError(
            f"the kernel gave {len(outputs)} outputs, but the reference gives {len(tape.outputs)}"
        )
    blank = {y.storage for step in tape.steps if "empty" in step.name for y in step.outputs if y}
    if any(y.storage in blank - tape.written and all(y.shape) for y in tape.outputs):
        raise NotImplementedError(
            "no PyTorch op writes the reference's output, so tolcal cannot follow it. The kernel's "
            "result comes first, and then a reference in plain PyTorch."
        )


def _is_read(y: Tensor, tape: Tape) -> bool:
    def starts_at_y(x: Place) -> bool:
        return tape.storages[x.storage].address + x.offset * x.dtype.itemsize == y.data_ptr()

    return y.numel() > 0 and any(starts_at_y(x) for step in tape.steps for x in step.reads)


def _has_overwritten_an_input(outputs: list[Tensor], tape: Tape) -> bool:
    """An input that the reference hands back as it is may rightly be an output."""
    unchanged = tape.given.keys() - tape.written
    return any(
        place.storage not in unchanged and _is_read(y, tape)
        for y, place in zip(outputs, tape.outputs, strict=True)
    )


def _is_coarser_than_all(y: Tensor, tape: Tape) -> bool:
    steps = [torch.finfo(x.dtype).eps for x in tape.storages if x.dtype.is_floating_point]
    return y.is_floating_point() and torch.finfo(y.dtype).eps > max(steps, default=1)


def doubts(outputs: list[Tensor], tape: Tape, is_out_stated: bool) -> Iterator[str]:
    if _has_overwritten_an_input(outputs, tape):
        yield (
            "An output of the kernel is also an input of the reference. If the kernel works in "
            "place, the reference was given its result: give it a clone that was made beforehand."
        )
    for y in outputs:
        if not is_out_stated and _is_coarser_than_all(y, tape):
            yield (
                f"The kernel gave {y.dtype}, and is allowed that rounding, though the reference "
                f"has no type so coarse. If that is meant, end the reference with .to({y.dtype})."
            )


def gives_rankings(tape: Tape) -> bool:
    indices = {y.storage for y in tape.outputs if y.dtype == torch.int64}
    rankings = (s for s in tape.steps if s.name in "argmax argmin max min topk sort".split())
    return any(y and y.storage in indices for step in rankings for y in step.outputs)
