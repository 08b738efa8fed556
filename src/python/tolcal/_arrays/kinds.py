"""Reading, writing, nudging and widening the arrays of NumPy, JAX and PyTorch."""

import ctypes
import sys
from functools import cache
from typing import Any

import numpy as np

from .._binding import c
from .._binding.views import is_foreign, is_tensor, view_of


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
    return "float" in type_name(x) or is_complex(x)


def real_parts(x: Any) -> Any:
    """A view in which each complex value is two real ones, along a new last axis."""
    if not is_complex(x):
        return x
    if is_tensor(x):
        return sys.modules["torch"].view_as_real(x.resolve_conj())
    return x[..., None].view(x.real.dtype)


def type_name(x: Any) -> str:
    return str(getattr(x.dtype, "name", x.dtype)).removeprefix("torch.")


def is_plain(x: Any) -> bool:
    """Whether it is nothing but numbers at some strides, in a type that the library knows."""
    if is_tensor(x):
        torch = sys.modules["torch"]
        is_exotic = x.layout != torch.strided or x.is_quantized or x.is_nested or x.is_meta
        if is_exotic or type(x) not in (torch.Tensor, torch.nn.Parameter):
            return False
    elif type(x) is not np.ndarray and not is_jax(x):
        return False
    return _is_known_type(type_name(x)) and x.ndim + is_complex(x) <= c.MAX_RANK


@cache
def _is_known_type(name: str) -> bool:
    return name.startswith("complex") or c.library.tolcal_word_value(b"dtype", name.encode()) >= 0


def own_part(x: Any) -> tuple[slice, ...]:
    """The index of the part of an expanded array that has memory of its own."""
    strides = x.stride() if is_tensor(x) else x.strides
    return tuple(slice(None if stride else 1) for stride in strides)


def write(target: Any, values: Any) -> None:
    """Both are NumPy's, or both PyTorch's. Autograd does not notice."""
    if is_tensor(target):
        with sys.modules["torch"].inference_mode(target.is_inference()):
            target.data[own_part(target)].copy_(values.detach()[own_part(target)])
    else:
        target[...] = values


def as_bytes(x: Any) -> Any:
    """A dense array of its bits, in the same framework and on the same device."""
    if is_tensor(x):
        flat = x.detach().resolve_conj().resolve_neg().reshape(-1)
        return (flat if flat.stride(0) == 1 else flat.new_empty(flat.shape).copy_(flat)).view(
            sys.modules["torch"].uint8
        )
    return np.ascontiguousarray(x).reshape(-1).view(np.uint8)


def have_same_bits(x: Any, y: Any) -> bool:
    if (is_tensor(x), x.shape, x.dtype) != (is_tensor(y), y.shape, y.dtype):
        return False
    x, y = as_bytes(x), as_bytes(y)
    return bool(x.equal(y.to(x.device)) if is_tensor(x) else np.array_equal(x, y))


def nudge_in_place(x: Any, nudging: c.Nudging | c.WeightNudging) -> Any:
    """For a dense array on the host."""
    view = view_of(real_parts(x).reshape(-1))
    is_weight = isinstance(nudging, c.WeightNudging)
    nudge = c.library.tolcal_nudge_weight if is_weight else c.library.tolcal_nudge
    if nudge(ctypes.byref(view.struct), ctypes.c_void_p(view.struct.data), ctypes.byref(nudging)):
        raise ValueError(f"there is no nudged run {nudging.run} of size {nudging.size}")
    return x


def dense_on_host(x: Any) -> Any:
    """A new array."""
    if is_tensor(x):
        torch = sys.modules["torch"]
        plain = x.detach().resolve_conj().resolve_neg()
        return plain.to("cpu", memory_format=torch.contiguous_format, copy=True)
    return np.array(x, x.dtype.newbyteorder("="), order="C")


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
