"""A tensor in the reference and in each rerun, and its place in a storage."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .tape import Place


@dataclass(slots=True)
class Value:
    """Floats that were computed are doubles. Those that were only moved keep their own type.

    A storage's value is flat.
    """

    exact: Tensor
    reruns: Tensor | None = None  # with a first axis for the rerun; None if all equal `exact`


def _within(flat: Tensor, place: Place) -> Tensor:
    """`flat` may have the reruns' axis."""
    if place.dtype != place.storage.dtype:
        flat = flat.to(place.storage.dtype).contiguous().view(torch.uint8).view(place.dtype)
    if place.index is not None:
        return flat[..., place.index.to(flat.device)]
    shape, strides = (*flat.shape[:-1], *place.shape), (*flat.stride()[:-1], *place.strides)
    return flat.as_strided(shape, strides, flat.storage_offset() + place.offset)


def read(stored: Value, place: Place) -> Value:
    reruns = None if stored.reruns is None else _within(stored.reruns, place)
    return Value(_within(stored.exact, place), reruns)


def _flattened(y: Tensor, place: Place, rerun_axes: int) -> Tensor:
    size, leading = place.storage.size, y.shape[:rerun_axes]
    is_laid_out = y.numel() == size * leading.numel() and not place.offset
    for extent, wanted, stride, own in zip(
        place.shape, place.strides, y.stride()[rerun_axes:], y.shape[rerun_axes:], strict=True
    ):
        if own != extent:
            raise NotImplementedError("the shape of an op's result depends on rounding")
        is_laid_out &= extent == 1 or stride == wanted
    if is_laid_out:
        return y.as_strided((*leading, size), (*y.stride()[:rerun_axes], 1))
    flat = y.new_zeros(*leading, size)
    _within(flat, place).copy_(y)
    return flat


def laid_out(y: Value, place: Place) -> Value:
    """The value of a new storage that has y at that place."""
    reruns = None if y.reruns is None else _flattened(y.reruns, place, 1)
    return Value(_flattened(y.exact, place, 0), reruns)


def _with_part(flat: Tensor, place: Place, part: Tensor, is_spare: bool) -> Tensor:
    dtype = max(flat.dtype, part.dtype, key=lambda t: t.itemsize)
    if flat.dtype != part.dtype and flat.itemsize == part.itemsize:
        dtype = torch.float64
    flat = flat.to(dtype, copy=not is_spare, memory_format=torch.contiguous_format)
    if place.index is None:
        _within(flat, place).copy_(part)
    else:
        flat[..., place.index.to(flat.device)] = part.to(dtype)
    return flat


def written(old: Value, place: Place, part: Value, is_spare: bool) -> Value:
    """The old value with a part replaced: in its own memory, if nothing else needs that."""
    reruns = None
    varying = part.reruns if old.reruns is None else old.reruns
    if varying is not None:
        before = old.exact.expand(len(varying), -1) if old.reruns is None else old.reruns
        new = part.exact.expand(len(varying), *place.shape) if part.reruns is None else part.reruns
        reruns = _with_part(before, place, new, is_spare and old.reruns is not None)
    return Value(_with_part(old.exact, place, part.exact, is_spare), reruns)
