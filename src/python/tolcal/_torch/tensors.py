"""Other libraries' arrays, as tensors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from .._binding.views import is_foreign


def as_tensor(x: Any) -> Any:
    if is_foreign(x):
        return from_dlpack(x)
    if not isinstance(x, np.ndarray | np.generic):
        return x
    copy = np.array(x, x.dtype.newbyteorder("="), order="C")
    if not hasattr(torch, x.dtype.name):  # fp4 and fp6, all of whose values e4m3 holds
        return torch.from_numpy(copy.astype(np.float32)).to(torch.float8_e4m3fn)
    bits = torch.from_numpy(copy.view(f"i{copy.itemsize}"))
    return bits.view(getattr(torch, x.dtype.name))


def as_output(y: Any) -> Tensor:
    if callable(y):
        raise TypeError(
            "the first argument is the kernel's result, and not the kernel: use assert_kernel"
        )
    y = as_tensor(y)
    return y.detach() if isinstance(y, Tensor) else torch.tensor(y, device="cpu")
