"""Finding the two sides of a comparison in the log. They may have left PyTorch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .comparison import Comparison
from .log import Log
from .memory import Place, Value, is_plain
from .stack import Stack


def _place_of_array(log: Log, array: np.ndarray[Any, Any], here: Stack) -> Place | None:
    """An array from numpy(), and any slice of it, still lies in the tensor's storage."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if not isinstance(owner, Tensor) or min(array.strides, default=0) < 0:
        return None
    if str(owner.dtype) != f"torch.{array.dtype.name}":
        return None
    offset = (array.ctypes.data - owner.untyped_storage().data_ptr()) // array.itemsize
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return Place(log.place_of(owner, here).storage, owner.dtype, array.shape, strides, offset)


def _value_of(log: Log, x: Any, here: Stack, taken: Value | None) -> Value | None:
    """None for an array that never was a tensor."""
    if isinstance(x, Tensor):
        return log.value_of(log.place_of(x, here), here)
    array = np.asarray(x)
    if place := _place_of_array(log, array, here):
        return log.value_of(place, here)
    for export in reversed(log.exports):  # a copy, as from astype() or item()
        is_candidate = export is not taken and export.bits.size == array.size
        if is_candidate and np.array_equal(export.tensor().double().numpy().ravel(), array.ravel()):
            return export
    return None


def _as_given(log: Log, x: Any, here: Stack) -> Value | None:
    array = np.asarray(x)
    if array.dtype.kind not in "fciub":
        return None
    copy = torch.from_numpy(array.astype(array.dtype.name))
    return log.value_of(log.place_of(copy, here, True), here)


def take_sides(log: Log, comparison: Comparison, first: Any, second: Any, is_resting: bool) -> None:
    here, tensors = comparison.stack, [x for x in (first, second) if isinstance(x, Tensor)]
    if not all(map(is_plain, tensors)):
        comparison.reason = "one side is a sparse, quantised or wrapped tensor"
        return
    if is_resting and not (len(tensors) == 2 and all(map(log.is_up_to_date, tensors))):
        return
    right = _value_of(log, second, here, None)
    left = _value_of(log, first, here, right)
    if left or right:
        left, right = left or _as_given(log, first, here), right or _as_given(log, second, here)
    if left and right:
        comparison.sides = left, right
