"""Inputs on which a kernel failed, and their file."""

import os
import pickle
from typing import Any, NamedTuple

import numpy as np

from .._arrays.copies import Buffers, Layout
from .._host.files import replacing


class FailingInputs(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    grad_outputs: Any = None


def _with_strides(values: Any, strides: tuple[int, ...]) -> Any:
    return Buffers([Layout(values, values.shape, strides, 0)]).filled([values])[0]


class _Pickler(pickle.Pickler):
    """NumPy would drop the strides, which may be what the kernel fails on."""

    def reducer_override(self, x: Any) -> Any:
        if type(x) is np.ndarray and not x.flags.c_contiguous and not x.dtype.hasobject:
            return _with_strides, (np.ascontiguousarray(x), x.strides)
        return NotImplemented


def save_inputs(inputs: FailingInputs, path: str | os.PathLike[str]) -> None:
    with replacing(path) as file:
        _Pickler(file).dump(tuple(inputs))


def load_inputs(path: str | os.PathLike[str]) -> FailingInputs:
    """Reads what a report's `save` wrote. That is a pickle, so load only a file that you trust."""
    with open(path, "rb") as file:
        try:
            return FailingInputs(*pickle.load(file))
        except (pickle.UnpicklingError, EOFError, TypeError) as error:
            raise ValueError(f"{path} does not hold a report's inputs: {error}") from None
