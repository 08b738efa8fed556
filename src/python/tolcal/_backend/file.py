"""python:FILE.py"""

import importlib.util
import sys
from pathlib import Path
from typing import Any

import numpy as np

from .devices import ACTIVATIONS, BINARY, FUNCTIONS, OVER_ROWS, Result, Unusable
from .formats import Array, Format
from .own_ops import OwnOp, numpy_type, read_own_ops

KNOWN = ["dot", "sum", "attention", *BINARY, *FUNCTIONS, *ACTIVATIONS, *OVER_ROWS]


def _result_shape(op: str, operands: tuple[Array, ...]) -> tuple[int, ...]:
    if op == "dot":
        return operands[0].shape[0], operands[1].shape[1]
    return operands[0].shape[:1] if op == "sum" else operands[0].shape


class File:
    """A user's own matmul(a, b), sum(a), other ops under tolcal's names, and OPS."""

    tile = 32  # larger, since each call may run a loop in Python

    def __init__(self, name: str, index: int):
        if index:
            raise Unusable("a file has only device 0")
        path = Path(name).resolve()
        specification = importlib.util.spec_from_file_location("tolcal_device", path)
        if specification is None or specification.loader is None:
            raise Unusable(f"{name} is not a .py file")
        sys.path.insert(0, str(path.parent))  # as if it were run, so that it finds its neighbours
        self.module = importlib.util.module_from_spec(specification)
        sys.modules[specification.name] = self.module
        specification.loader.exec_module(self.module)
        self.own_ops: dict[str, OwnOp] = read_own_ops(getattr(self.module, "OPS", {}))
        if not self.own_ops and not any(self.defines(op) for op in KNOWN):
            raise Unusable(f"{name} defines neither matmul(a, b) nor sum(a), nor any other op")
        self.name = path.stem
        self.versions = f"numpy {np.__version__}"

    def _function(self, op: str) -> Any:
        return getattr(self.module, "matmul" if op == "dot" else op, None)

    def defines(self, op: str) -> bool:
        """A file may well import sqrt from math for its own use."""
        function = self._function(op)
        return callable(function) and getattr(function, "__module__", None) != "math"

    def compute(self, op: str, format: Format, *operands: Array) -> Result:
        if operands[0].ndim == 3:  # it need only multiply one pair of matrices
            results = [self.compute(op, format, *pair) for pair in zip(*operands, strict=True)]
            return Result(np.stack([result.values for result in results]), results[0].is_narrow)
        dtype = numpy_type(format.name)
        result = np.asarray(self._function(op)(*(x.astype(dtype) for x in operands)))
        shape = _result_shape(op, operands)
        if result.shape != shape:
            given = " and ".join(str(x.shape) for x in operands)
            raise Unusable(f"it returned the shape {result.shape} for {given}, and not {shape}")
        if format.is_fp8 and result.itemsize == 1:
            raise NotImplementedError("an fp8 result hides the product's error; return f32")
        is_narrow = format.is_narrow and result.dtype == dtype
        return Result(result.astype(format.held_as, copy=False), is_narrow)
