"""The complex ops of rotary embeddings, as ops on real and imaginary parts."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._rerun.rule import Arguments, Rule
from .table import add, respelled

aten: Any = torch.ops.aten


def _parts(x: Any) -> tuple[Any, ...]:
    if not isinstance(x, Tensor):
        return x.real, x.imag
    if x.is_conj():
        real, imaginary = _parts(x.conj())
        return real, -imaginary
    return torch.view_as_real(x).unbind(-1) if x.is_complex() else (x, 0.0)


def _joined(real: Tensor, imaginary: Tensor) -> Tensor:
    return torch.view_as_complex(torch.stack(torch.broadcast_tensors(real, imaginary), -1))


def product(x: Any, y: Any) -> Tensor:
    (a, b), (c, d) = _parts(x), _parts(y)
    return _joined(a * c - b * d, a * d + b * c)


def clone(x: Tensor, **_: Any) -> Tensor:
    return _joined(*_parts(x))


def index(x: Tensor, at: Any) -> Tensor:
    return _joined(*(aten.index(part, at) for part in _parts(x)))


def variant(meaning: Callable[..., Tensor]) -> Callable[[Arguments], Rule | None]:
    """For an op that has another rule where all its operands are real."""
    rule = respelled(meaning)

    def if_complex(arguments: Arguments) -> Rule | None:
        for x in arguments.values():
            if x.is_complex() if isinstance(x, Tensor) else isinstance(x, complex):
                return rule
        return None

    return if_complex


add(respelled(_joined), "complex.default")
add(respelled(lambda size, angle: _joined(size * angle.cos(), size * angle.sin())), "polar.default")
