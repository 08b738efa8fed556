"""What the child asks of a device, whichever framework drives it."""

import importlib.util
import platform
import sys
from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol

from .formats import Array, Format

# The ops that every framework has, under tolcal's names.
BINARY = "add sub mul div".split()
FUNCTIONS = "exp exp2 expm1 log log1p sqrt rsqrt sin cos tanh erf neg abs floor".split()
ACTIVATIONS = "sigmoid silu gelu gelu_tanh relu round".split()
OVER_ROWS = "softmax layernorm rmsnorm".split()

NORM_EPSILON = 1e-5  # PyTorch's default for a layer norm


class Result(NamedTuple):
    values: Array
    is_narrow: bool  # the device rounded them to a 16-bit type


class Device(Hashable, Protocol):
    name: str
    versions: str
    tile: int  # the side of the matrices whose diagonals give the products of independent rows

    def defines(self, op: str) -> bool: ...

    def compute(self, op: str, format: Format, *operands: Array) -> Result:
        """A sum is over the last axis, which need not be contiguous. A dot is a matrix product, or
        a stack of them. Attention takes three matrices."""


class Unusable(Exception):
    """The message is all that the user needs."""


def import_library(name: str, install_as: str) -> Any:
    if importlib.util.find_spec(name) is None:
        raise Unusable(f"{sys.executable} has no {install_as}; install it, or set PYTHON")
    return importlib.import_module(name)


def processor() -> str:
    return f"{platform.machine()} CPU"
