"""torch:DEVICE"""

from collections.abc import Callable
from typing import Any

from .._torch import private
from .devices import BINARY, FUNCTIONS, NORM_EPSILON, Result, Unusable, import_library, processor
from .formats import Array, Format

FP8_ALIGNMENT = 16  # a GPU multiplies fp8 only in whole tiles of this


class Torch:
    tile = 16  # the least that fills a tensor core

    def __init__(self, name: str, index: int):
        torch = self.torch = import_library("torch", "PyTorch (torch)")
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
            self.name = f"{processor()} with {torch.backends.cpu.get_cpu_capability()}"
        else:
            name_of = getattr(getattr(torch, self.device.type, None), "get_device_name", str)
            self.name = name_of(self.device)
        # As on the cuda back end: a query declares narrow partial sums, with split-k and partial.
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        layers = torch.nn.functional
        self.functions: dict[str, Callable[..., Any]] = {
            **{op: getattr(torch, op) for op in [*BINARY, *FUNCTIONS, "sigmoid", "round"]},
            **{op: getattr(layers, op) for op in ("silu", "gelu", "relu")},
            "gelu_tanh": lambda x: layers.gelu(x, approximate="tanh"),
            "sum": lambda x: x.sum(-1),
            "dot": torch.matmul,
            "softmax": lambda x: x.softmax(-1),
            "layernorm": lambda x: layers.layer_norm(x, x.shape[-1:], eps=NORM_EPSILON),
            "rmsnorm": lambda x: layers.rms_norm(x, x.shape[-1:], eps=NORM_EPSILON),
            # Only with a batch and heads does it take its fused kernels.
            "attention": lambda *qkv: layers.scaled_dot_product_attention(
                *(x[None, None] for x in qkv)
            )[0, 0],
        }

    def defines(self, op: str) -> bool:
        return op in self.functions

    def _multiply_fp8(self, a: Array, b: Array, dtype: Any) -> Any:
        """PyTorch's product of fp8 takes one pair of matrices, the second by columns."""
        torch = self.torch
        if a.ndim == 3:
            return torch.stack([self._multiply_fp8(x, y, dtype) for x, y in zip(a, b, strict=True)])

        def in_whole_tiles(x: Array) -> Any:
            rows, columns = (-extent % FP8_ALIGNMENT for extent in x.shape)
            padded = torch.nn.functional.pad(torch.from_numpy(x), (0, columns, 0, rows))
            return padded.contiguous().to(dtype).to(self.device)

        one = torch.ones((), device=self.device)
        product = private.scaled_product(
            in_whole_tiles(a), in_whole_tiles(b.T).T, one, one, out_dtype=torch.float32
        )
        return product[: len(a), : b.shape[1]]

    def compute(self, op: str, format: Format, *operands: Array) -> Result:
        torch = self.torch
        dtype = getattr(torch, format.name)
        if format.is_fp8:
            a, b = operands
            return Result(self._multiply_fp8(a, b, dtype).cpu().numpy(), False)
        result = self.functions[op](
            *(torch.from_numpy(x).to(dtype).to(self.device) for x in operands)
        ).cpu()
        if result.element_size() == 2:
            return Result(result.float().numpy(), True)
        return Result(result.numpy(), False)
