"""A check of the indices of the largest scores, and of their values."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._binding import c
from .._binding.options import with_remarks
from .._binding.report import Report
from .._binding.views import view_of
from .driver import Reference, computation_of
from .tensors import as_output


class _Choice:
    """The judge is shown the exact scores at the kernel's indices, and at the right ones."""

    def __init__(self, indices: Tensor, dim: int, extent: int, has_values: bool) -> None:
        self.indices, self.dim, self.extent, self.has_values = indices, dim, extent, has_values
        self.chosen = torch.empty(indices.shape, dtype=torch.float64, device="cpu")

    def _find(self, x: Tensor) -> None:
        given = self.indices.to(x.device).sort().values
        is_usable = (given >= 0) & (given < self.extent)
        is_usable[..., 1:] &= given.diff() != 0
        places = given.clamp(0, self.extent - 1)
        self.exact, order = x.gather(-1, places).sort(descending=True)
        self.places = places.gather(-1, order)
        self.right = x.topk(given.shape[-1]).indices
        self.chosen.copy_(self.exact.where(is_usable.gather(-1, order), torch.nan))

    def __call__(self, values: list[Tensor], is_reference: bool) -> list[Tensor]:
        x = values[0].movedim(self.dim, -1).double()
        if is_reference:
            if not values[0].is_floating_point() and (x.abs() >= 2**53).any():
                raise ValueError("scores are ranked as doubles, so integers must be under 2^53")
            self._find(x)
        noise = (x.gather(-1, self.places) - self.exact).nan_to_num(0, 0, 0)
        ranking = x.gather(-1, self.right) - noise
        if not self.has_values:
            return [ranking]
        return [ranking, x.gather(-1, self.indices.to(x.device).clamp(0, self.extent - 1))]


def check_top_k(
    result: Any,
    scores: Callable[..., Any],
    inputs: tuple[Any, ...],
    dim: int,
    words: dict[str, Any],
    options: c.Options,
) -> Report:
    is_pair = (
        isinstance(result, tuple | list)
        and len(result) == 2
        and not isinstance(result[0], int | list)
    )
    *values, indices = map(as_output, result if is_pair else [result])
    reference = Reference.of(scores, inputs, words)
    tape = reference.record(None, values).tape
    if len(tape.outputs) != 1 or indices.is_floating_point():
        raise TypeError(
            "top-k takes integer indices, or (values, indices), and a function that gives one "
            "tensor of scores"
        )
    shape = list(tape.outputs[0].shape)
    if any(y.shape != indices.shape for y in values):
        raise ValueError(
            f"values {tuple(values[0].shape)} do not fit {tuple(indices.shape)} indices"
        )
    *values, indices = (
        (y.unsqueeze(dim) if y.ndim < len(shape) else y).movedim(dim, -1)
        for y in (*values, indices)
    )
    extent = shape.pop(dim)
    if list(indices.shape[:-1]) != shape or indices.shape[-1] > extent:
        raise ValueError(
            f"indices {tuple(indices.shape)} do not fit scores {tape.outputs[0].shape}"
        )
    if not indices.shape[-1]:
        raise ValueError("there are no indices to check: k is 0")
    choice = _Choice(indices.long(), dim, extent, bool(values))
    computation, said = computation_of(tape, [None], reference.words, choice)
    names = ["indices", "values"] if values else [""]
    views = [view_of(y) for y in (choice.chosen, *values)]
    return computation.judge(views, names, with_remarks(options, said))
