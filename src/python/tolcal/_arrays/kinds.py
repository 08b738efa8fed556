"""Copying, nudging and widening the arrays of NumPy, JAX and PyTorch."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .._binding import c
from .._binding.views import is_foreign, is_tensor, view_of
from .trees import leaves, map_leaves

ALIGNMENT = 256  # a device allocator's


def is_jax(x: object) -> bool:
    return "jax" in sys.modules and isinstance(x, sys.modules["jax"].Array)


def is_array(x: object) -> bool:
    if is_foreign(x) and not is_jax(x):
        raise TypeError(f"tolcal can nudge arrays of NumPy, JAX and PyTorch, and not {type(x)}")
    return isinstance(x, np.ndarray) or is_tensor(x) or is_jax(x)


def is_complex(x: Any) -> bool:
    return "complex" in str(x.dtype)


def is_inexact(x: Any) -> bool:
    """By name, since NumPy does not take ml_dtypes' types for floats. Packed pairs are opaque."""
    if not is_array(x) or str(x.dtype).endswith("_x2"):
        return False
    name = getattr(x.dtype, "name", str(x.dtype))
    return "float" in name or "complex" in name


def real_parts(x: Any) -> Any:
    """A view in which each complex value is two real ones, along a new last axis."""
    if not is_complex(x):
        return x
    if is_tensor(x):
        return sys.modules["torch"].view_as_real(x.resolve_conj())
    return x[..., None].view(x.real.dtype)


def _strided_copy(x: Any) -> Any:
    """What lies between the elements is left as NaN, so that a kernel that reads it shows."""
    if not x.size or x.dtype.hasobject or type(x) is not np.ndarray:
        return x.copy()
    reaches = [(extent - 1) * stride for extent, stride in zip(x.shape, x.strides, strict=True)]
    memory = np.full(sum(map(abs, reaches)) + x.itemsize + ALIGNMENT, 0xFF, np.uint8)
    start = (x.ctypes.data - memory.ctypes.data) % ALIGNMENT
    below = -sum(reach for reach in reaches if reach < 0)
    start = (start - below) % ALIGNMENT + below
    copy = np.ndarray(x.shape, x.dtype, memory, start, x.strides)
    copy[...] = x
    return copy


def copies(tree: Any) -> Any:
    """Copies that a function may overwrite, with the strides of the originals."""
    if any(map(is_tensor, leaves(tree))):
        from .._kernels import pytorch

        tree = pytorch.copies(tree)

    def copy(x: Any) -> Any:
        if isinstance(x, np.ndarray):
            return _strided_copy(x)
        return x.copy() if is_jax(x) else x

    return map_leaves(copy, tree)


def with_values(copy: Any, original: Any, change: Callable[[Any], Any]) -> Any:
    """Fills our copy of an array with what `change` makes of a dense one on the host."""
    if is_jax(copy):
        return sys.modules["jax"].device_put(change(np.array(original, order="C")), copy.sharding)
    if isinstance(copy, np.ndarray):
        copy[...] = change(np.array(original, copy.dtype.newbyteorder("="), order="C"))
        return copy
    # PyTorch refuses to write to an expanded tensor, so write to the part that is its own.
    own = tuple(slice(None if stride else 1) for stride in copy.stride())
    dense = original.detach()[own].resolve_conj().resolve_neg().cpu().contiguous().clone()
    copy.detach()[own].copy_(change(dense))
    return copy


def nudge_in_place(x: Any, nudging: c.Nudging) -> Any:
    """For a dense array on the host."""
    view = view_of(real_parts(x).reshape(-1))
    data = ctypes.c_void_p(view.struct.data)
    if c.library.tolcal_nudge(ctypes.byref(view.struct), data, ctypes.byref(nudging)):
        raise ValueError(f"there is no nudged run {nudging.run} of size {nudging.size}")
    return x


def in_double(x: Any) -> Any:
    if not is_inexact(x):
        return x
    if is_tensor(x):
        torch = sys.modules["torch"]
        wide = x.detach().to(torch.complex128 if is_complex(x) else torch.float64)
        return wide.requires_grad_(x.requires_grad)
    return x.astype(np.complex128 if is_complex(x) else np.float64)


def at_least_single(x: Any) -> Any:
    if not is_inexact(x) or x.dtype.itemsize >= 4:
        return x
    return x.float() if is_tensor(x) else x.astype(np.float32)


def as_output(y: Any) -> Any:
    """A tensor or a NumPy array of real values. A complex axis becomes one twice as long."""
    if not is_tensor(y):
        y = np.asarray(y)
    if not is_complex(y):
        return y
    parts = real_parts(y)
    return parts.reshape(*y.shape[:-1], 2 * y.shape[-1]) if y.ndim else parts


def kept(y: Any) -> Any:
    """An output that outlasts the next call, even if the kernel uses its buffer again."""
    y = as_output(y)
    return y.detach().clone() if is_tensor(y) else y.copy()
