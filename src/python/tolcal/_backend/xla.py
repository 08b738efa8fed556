"""jax:PLATFORM"""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from .devices import BINARY, FUNCTIONS, NORM_EPSILON, Result, Unusable, import_library, processor
from .formats import Array, Format

COLUMN_SUM = "column-sum"
FP8_DOT = "fp8-dot"


def _functions(jax: Any) -> dict[str, Callable[..., Any]]:
    """JAX has no norms of its own. These take their statistics in f32, as its layer libraries
    do."""
    jnp = jax.numpy

    def layernorm(x: Any) -> Any:
        return jax.nn.standardize(x.astype("float32"), epsilon=NORM_EPSILON).astype(x.dtype)

    def rmsnorm(x: Any) -> Any:
        wide = x.astype("float32")
        squares = jnp.mean(wide * wide, -1, keepdims=True)
        return (wide * jax.lax.rsqrt(squares + NORM_EPSILON)).astype(x.dtype)

    return {
        **{op: getattr(jax.lax, op) for op in [*BINARY, *FUNCTIONS]},
        **{op: getattr(jax.nn, op) for op in ("sigmoid", "silu", "relu", "softmax")},
        "gelu": lambda x: jax.nn.gelu(x, approximate=False),
        "gelu_tanh": lambda x: jax.nn.gelu(x, approximate=True),
        "round": jnp.round,
        "sum": lambda x: x.sum(-1),
        COLUMN_SUM: lambda x: x.sum(0),
        "dot": jnp.matmul,
        FP8_DOT: lambda a, b: jnp.matmul(a, b, preferred_element_type=jnp.float32),
        "layernorm": layernorm,
        "rmsnorm": rmsnorm,
        "attention": lambda *qkv: jax.nn.dot_product_attention(*(x[:, None] for x in qkv))[:, 0],
    }


class Jax:
    tile = 16

    def __init__(self, name: str, index: int):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        jax = self.jax = import_library("jax", "JAX (jax)")
        try:
            self.device = jax.devices(name)[index]
        except (RuntimeError, IndexError) as error:
            raise Unusable(f"JAX has no device {index} on the platform {name!r}: {error}") from None
        self.name = processor() if self.device.platform == "cpu" else self.device.device_kind
        self.versions = f"jax {jax.__version__}"
        if jax.config.jax_default_matmul_precision:
            self.versions += f" / precision {jax.config.jax_default_matmul_precision}"
        self.functions = {op: jax.jit(function) for op, function in _functions(jax).items()}

    def defines(self, op: str) -> bool:
        return op in self.functions

    def compute(self, op: str, format: Format, *operands: Array) -> Result:
        dtype = getattr(self.jax.numpy, format.name)
        if self.jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise NotImplementedError("JAX would narrow it; set JAX_ENABLE_X64=1")
        if op == "sum" and not operands[0].flags.c_contiguous:  # JAX would copy it into rows
            op, operands = COLUMN_SUM, (operands[0].T,)
        elif format.is_fp8:
            op = FP8_DOT
        with self.jax.default_device(self.device):
            result = np.asarray(
                self.functions[op](*(x.astype(dtype, copy=False) for x in operands))
            )
        return Result(result.astype(format.held_as, copy=False), result.itemsize == 2)
