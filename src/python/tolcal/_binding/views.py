"""The caller's arrays, as views for the library."""

import sys
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from . import c
from .words import word_value

DLPACK_CPU = 1


@dataclass(frozen=True)
class View:
    """A tolcal_array, and whatever keeps its memory alive."""

    struct: c.Array
    owner: object

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.struct.shape[: self.struct.rank])


def is_tensor(x: object) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def is_foreign(x: object) -> bool:
    return hasattr(x, "__dlpack__") and not isinstance(x, np.ndarray) and not is_tensor(x)


@cache
def _dtype_value(dtype: Hashable) -> int:
    return word_value("dtype", dtype)


def _describe(owner: Any, address: int, dtype: Hashable, strides: tuple[int, ...]) -> View:
    if len(strides) > c.MAX_RANK:
        raise ValueError(f"an array has {len(strides)} axes, and tolcal takes {c.MAX_RANK}")
    struct = c.Array(address, _dtype_value(dtype), len(strides))
    struct.shape[: len(strides)] = tuple(owner.shape)
    struct.strides[: len(strides)] = strides
    return View(struct, owner)


def _on_the_host(x: Any) -> Any:
    """NumPy reads neither a GPU's memory nor bf16 through DLPack, so their owners convert them."""
    if hasattr(x, "get"):  # CuPy refuses __array__
        return x.get()
    if hasattr(x, "__array__"):
        return np.asarray(x)
    if "torch" in sys.modules:
        return sys.modules["torch"].from_dlpack(x)
    return (
        np.from_dlpack(x)
        if x.__dlpack_device__()[0] == DLPACK_CPU
        else np.from_dlpack(x, device="cpu")
    )


def view_of(x: Any) -> View:
    """To the library, strides that are all 0 mean contiguous; so an expanded scalar is copied."""
    if is_foreign(x):
        x = _on_the_host(x)
    if is_tensor(x):
        if type(x).__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__:
            raise TypeError(
                f"an output is a {type(x).__name__}, whose values are in tensors that it holds: "
                "pass one of those, or convert it to a plain tensor"
            )
        x = x if x.is_cpu and not x.is_neg() else x.detach().resolve_neg().cpu()
        x = x if any(x.stride()) else x.contiguous()
        return _describe(x, x.data_ptr(), x.dtype, x.stride())
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError("tolcal does not read masks: pass the values that are to be compared")
    x = np.asarray(x)
    if not any(x.strides) or not x.dtype.isnative or any(s % x.itemsize for s in x.strides):
        x = x.astype(x.dtype.newbyteorder("="), order="C")
    return _describe(x, x.ctypes.data, x.dtype.name, tuple(s // x.itemsize for s in x.strides))
