"""The complex ops of rotary embeddings, as ops on real and imaginary parts."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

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


def _product(x: Any, y: Any) -> Tensor:
    (a, b), (c, d) = _parts(x), _parts(y)
    return _joined(a * c - b * d, a * d + b * c)


MEANINGS: dict[Any, Callable[..., Tensor]] = {
    aten.complex.default: _joined,
    aten.polar.default: lambda size, angle: _joined(size * angle.cos(), size * angle.sin()),
    aten.mul.Tensor: _product,
    aten.clone.default: lambda x, **_: _joined(*_parts(x)),
    aten.index.Tensor: lambda x, at: _joined(*(aten.index(part, at) for part in _parts(x))),
}


def meaning_of(op: Any, args: Any) -> Callable[..., Tensor] | None:
    is_complex = op in (aten.complex.default, aten.polar.default) or any(
        x.is_complex() if isinstance(x, Tensor) else isinstance(x, complex)
        for x in tree_leaves(args)
    )
    return MEANINGS.get(op) if is_complex else None
