"""Each framework's way to compute an op on its device."""

import importlib.util
import os
import platform
import sys
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from .formats import Array, Format


class Result(NamedTuple):
    values: Array
    is_narrow: bool  # the device rounded them to a 16-bit type


class Device(Hashable, Protocol):
    name: str
    versions: str
    tile: int  # the side of the matrices whose diagonals give the products of independent rows

    def defines(self, op: str) -> bool: ...

    def compute(self, op: str, format: Format, *operands: Array) -> Result:
        """A sum is over the last axis. A dot is a matrix product, or a stack of them."""


class Unusable(Exception):
    """The message is all that the user needs."""


# The pointwise ops that PyTorch and JAX both have, under tolcal's names.
POINTWISE = "add sub mul div exp exp2 expm1 tanh sigmoid sin cos erf".split()


def _import(name: str, install_as: str) -> Any:
    if importlib.util.find_spec(name) is None:
        raise Unusable(f"{sys.executable} has no {install_as}; install it, or set PYTHON")
    return importlib.import_module(name)


def _processor() -> str:
    return f"{platform.machine()} CPU"


class Torch:
    tile = 16  # the least that fills a tensor core

    def __init__(self, name: str, index: int):
        torch = self.torch = _import("torch", "PyTorch (torch)")
        try:
            self.device = torch.device(name, index) if index else torch.device(name)
            if self.device.type == "cpu" and self.device.index:
                raise RuntimeError("the CPU is device 0, and there is no other")
            torch.ones(1, device=self.device).cpu()
        except Exception as error:
            reason = str(error).partition("\n")[0]
            raise Unusable(f"PyTorch has no device {name!r}: {reason}") from None
        self.versions = f"torch {torch.__version__}"
        if self.device.type == "cpu":
            self.name = f"{_processor()} with {torch.backends.cpu.get_cpu_capability()}"
        else:
            name_of = getattr(getattr(torch, self.device.type, None), "get_device_name", str)
            self.name = name_of(self.device)
        # As on the cuda back end: a query declares narrow partial sums, with split-k and partial.
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        self.functions: dict[str, Callable[..., Any]] = {op: getattr(torch, op) for op in POINTWISE}
        self.functions.update(dot=torch.matmul, sum=lambda x: x.sum(-1))

    def defines(self, op: str) -> bool:
        return op in self.functions

    def compute(self, op: str, format: Format, *operands: Array) -> Result:
        torch = self.torch
        dtype = getattr(torch, format.name)
        result = self.functions[op](
            *(torch.from_numpy(x).to(dtype).to(self.device) for x in operands)
        ).cpu()
        if result.element_size() == 2:
            return Result(result.float().numpy(), True)
        return Result(result.numpy(), False)


class Jax:
    tile = 16

    def __init__(self, name: str, index: int):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        jax = self.jax = _import("jax", "JAX (jax)")
        try:
            self.device = jax.devices(name)[index]
        except (RuntimeError, IndexError) as error:
            raise Unusable(f"JAX has no device {index} on the platform {name!r}: {error}") from None
        self.name = _processor() if self.device.platform == "cpu" else self.device.device_kind
        self.versions = f"jax {jax.__version__}"
        if jax.config.jax_default_matmul_precision:
            self.versions += f" / precision {jax.config.jax_default_matmul_precision}"
        functions = {op: getattr(jax.lax, op) for op in POINTWISE if op != "sigmoid"}
        functions.update(dot=jax.numpy.matmul, sum=lambda x: x.sum(-1), sigmoid=jax.nn.sigmoid)
        self.functions = {op: jax.jit(function) for op, function in functions.items()}

    def defines(self, op: str) -> bool:
        return op in self.functions

    def compute(self, op: str, format: Format, *operands: Array) -> Result:
        dtype = getattr(self.jax.numpy, format.name)
        if self.jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise NotImplementedError("JAX would narrow it; set JAX_ENABLE_X64=1")
        with self.jax.default_device(self.device):
            result = np.asarray(
                self.functions[op](*(x.astype(dtype, copy=False) for x in operands))
            )
        return Result(result.astype(format.held_as, copy=False), result.itemsize == 2)


class File:
    """A user's own matmul(a, b), sum(a), and pointwise ops under tolcal's names."""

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
        if not any(self.defines(op) for op in ["dot", "sum", *POINTWISE]):
            raise Unusable(f"{name} defines neither matmul(a, b) nor sum(a), nor a pointwise op")
        self.name = path.stem
        self.versions = f"numpy {np.__version__}"

    def _function(self, op: str) -> Any:
        return getattr(self.module, "matmul" if op == "dot" else op, None)

    def defines(self, op: str) -> bool:
        return callable(self._function(op))

    def compute(self, op: str, format: Format, *operands: Array) -> Result:
        if operands[0].ndim == 3:  # it need only multiply one pair of matrices
            results = [self.compute(op, format, *pair) for pair in zip(*operands, strict=True)]
            return Result(np.stack([result.values for result in results]), results[0].is_narrow)
        library = _import("ml_dtypes", "ml_dtypes") if format.name == "bfloat16" else np
        dtype = getattr(library, format.name)
        result = np.asarray(self._function(op)(*(x.astype(dtype) for x in operands)))
        if op == "dot":
            shape = (operands[0].shape[0], operands[1].shape[1])
        else:
            shape = operands[0].shape[:1]
        if result.shape != shape:
            given = " and ".join(str(x.shape) for x in operands)
            raise Unusable(f"it returned the shape {result.shape} for {given}, and not {shape}")
        return Result(result.astype(format.held_as), format.is_narrow and result.itemsize == 2)


def open_device(which: str, index: int) -> Device:
    kind, _, name = which.partition(":")
    if not name:
        raise Unusable(f"name a device after the colon, as in {kind}:cpu")
    kinds: dict[str, Callable[[str, int], Device]] = {"torch": Torch, "jax": Jax, "python": File}
    return kinds[kind](name, index)
