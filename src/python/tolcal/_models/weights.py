"""Comparing the weights of two paired modules."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from .._arrays.kinds import is_plain
from .._kernels.weights import fingerprint
from .modules import tensors_of


def is_cast(x: Tensor, y: Tensor) -> bool:
    """One is a cast of the other; or they have two 16-bit types, and may be casts of a third."""
    if x.shape != y.shape or not (is_plain(x) and is_plain(y)):
        return False
    x, y = x.detach(), y.detach().to(x.device)
    if x.dtype != y.dtype and x.itemsize == y.itemsize == 2 and x.is_floating_point():
        half = torch.finfo(torch.float16)
        return torch.allclose(
            x.float(), y.float(), torch.finfo(torch.bfloat16).eps, half.tiny * half.eps
        )
    narrow, wide = (x, y) if x.itemsize <= y.itemsize else (y, x)
    cast = wide.to(narrow.dtype)
    return cast.equal(narrow) or bool(((cast == narrow) | (cast.isnan() & narrow.isnan())).all())


def mark_of(module: nn.Module, coarsest: str) -> tuple[tuple[int, int, int], ...]:
    """The same for two modules whose own parameters are casts of one another, in any layout."""
    floats = [x for x in module.parameters(recurse=False) if x.is_floating_point() and is_plain(x)]
    return tuple(sorted(fingerprint(x, coarsest) for x in floats if x.numel()))


def _is_rearranged(x: Tensor, y: Tensor) -> bool:
    name = "float16" if torch.float16 in (x.dtype, y.dtype) else "bfloat16"
    return fingerprint(x, name) == fingerprint(y, name)


@dataclass
class WeightComparison:
    casts: list[str] = field(default_factory=list)  # by name
    others: dict[str, float] = field(default_factory=dict)  # how far off other parameters are


def compare_weights(tested: nn.Module, reference: nn.Module) -> WeightComparison:
    """A buffer may be a table that each side computes for itself, so only its effect is judged."""
    found, theirs = WeightComparison(), tensors_of(reference)
    for name, x in tensors_of(tested).items():
        y = theirs.get(name)
        if y is None or x.shape != y.shape or not (is_plain(x) and is_plain(y)):
            continue
        if x.is_floating_point() != y.is_floating_point():
            continue
        if is_cast(x, y):
            found.casts.append(name)
        elif (
            isinstance(y, nn.Parameter)
            and y.is_floating_point()
            and not (type(tested) is not type(reference) and _is_rearranged(x, y))
        ):
            wide = y.detach().cpu().double()
            found.others[name] = float((x.detach().cpu().double() - wide).norm() / wide.norm())
    return found


def stored_bits(tested: nn.Module, reference: nn.Module) -> float:
    """That the tested module spends on each of the reference's weights."""
    count = sum(x.numel() for x in reference.parameters(recurse=False))
    stored = sum(x.numel() * x.itemsize for x in tensors_of(tested).values() if is_plain(x))
    return 8 * stored / count if count and stored else 8
