"""Copies of a call's arguments, for a function that may overwrite them."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only


def _is_plain(x: Tensor) -> bool:
    has_flags = x.is_conj() or x.is_neg() or x.is_quantized
    return type(x) in (Tensor, torch.nn.Parameter) and x.layout == torch.strided and not has_flags


def _byte_span(x: Tensor) -> tuple[int, int]:
    first = int(x.storage_offset())
    last = first + sum(
        (extent - 1) * step for extent, step in zip(x.shape, x.stride(), strict=True)
    )
    return first * x.itemsize, (last + 1) * x.itemsize


ALIGNMENT = 256  # bytes. Kernels choose their path by it, so a copy is as misaligned as its source


def copies(tree: Any) -> Any:
    """The same tree with new tensors, which keep their strides and share memory as before."""
    spans: dict[int, tuple[int, int]] = {}
    for x in tree_leaves(tree):
        if isinstance(x, Tensor) and _is_plain(x) and x.numel():
            key, (start, stop) = x.untyped_storage()._cdata, _byte_span(x)
            earliest, latest = spans.get(key, (start, stop))
            spans[key] = min(start - start % ALIGNMENT, earliest), max(stop, latest)
    memory: dict[int, torch.UntypedStorage] = {}
    made: dict[int, Tensor] = {}

    def copy_of(x: Tensor) -> Tensor:
        if not (_is_plain(x) and x.numel()):
            return x.detach().clone()
        key = x.untyped_storage()._cdata
        start, stop = spans[key]
        if key not in memory:
            memory[key] = x.untyped_storage()[start:stop].clone()
        offset = int(x.storage_offset()) - start // x.itemsize
        blank = torch.empty(0, dtype=x.dtype, device=x.device)
        return blank.set_(memory[key], offset, x.shape, x.stride())

    def shared_copy_of(x: Tensor) -> Tensor:
        if id(x) not in made:
            made[id(x)] = copy_of(x).requires_grad_(x.requires_grad)
        return made[id(x)]

    return tree_map_only(Tensor, shared_copy_of, tree)
