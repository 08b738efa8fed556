"""The casts, sums and matrix products that the kernels are built from."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

LOG2E = math.log2(math.e)


def rounded(x: Tensor, dtype: torch.dtype) -> Tensor:
    """An f32 value after a trip through `dtype`."""
    return x.to(dtype).float()


def tf32(x: Tensor) -> Tensor:
    """Round to ten fraction bits, ties away from zero, as cvt.rna.tf32 does."""
    return ((x.float().contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


def load(x: Tensor, bug: str = "") -> Tensor:
    if bug == "tf32 inputs":
        return tf32(x)
    return rounded(x, torch.float16) if bug == "inputs staged in f16" else x.float()


def store(x: Tensor, dtype: torch.dtype, bug: str = "") -> Tensor:
    nearest = x.to(dtype).contiguous()
    if bug != "truncating cast":
        return nearest
    went_up = nearest.float().abs() > x.abs()
    return (nearest.view(torch.int16) - went_up.to(torch.int16)).view(dtype)


def accumulator(dtype: torch.dtype, bug: str) -> torch.dtype:
    return dtype if bug == "16-bit accumulator" else torch.float32


def fma(a: Tensor, b: Tensor | float, c: Tensor) -> Tensor:
    """a * b + c in f32, with the product kept exact."""
    factor = b.double() if isinstance(b, Tensor) else torch.tensor(b).item()
    return (a.double() * factor + c.double()).float()


def pad_to(x: Tensor, multiple: int, value: float = 0.0) -> Tensor:
    return F.pad(x, (0, -x.shape[-1] % multiple), value=value)


def without_tail(n: int, tile: int) -> int:
    """How many of n items a loop covers if it misses the last tile, whole or partial."""
    return (n - 1) // tile * tile


def tree_sum(x: Tensor) -> Tensor:
    """Pairwise sum of the last axis, which is kept."""
    while x.shape[-1] > 1:
        low, high = pad_to(x, 2).chunk(2, -1)
        x = low + high
    return x


def lane_sum(x: Tensor, lanes: int = 32, acc: torch.dtype = torch.float32) -> Tensor:
    """Each lane sums a strided slice in `acc`; shuffles then combine the lanes in f32."""
    first, *rest = pad_to(x, lanes).split(lanes, -1)
    total = rounded(first, acc)
    for step in rest:
        total = rounded(total + step, acc)
    return tree_sum(total)


def tiled_matmul(a: Tensor, b: Tensor, acc: torch.dtype = torch.float32) -> Tensor:
    """a @ b in steps of 32 along K, with the running tile held in `acc`."""
    total = torch.zeros(())
    for left, right in zip(a.split(32, -1), b.split(32, -2), strict=True):
        total = rounded(total + left @ right, acc)
    return total


def split_matmul(a: Tensor, b: Tensor) -> Tensor:
    """Split-K: four f32 partial products, added as they arrive."""
    parts = [left @ right for left, right in zip(a.chunk(4, -1), b.chunk(4, -2), strict=True)]
    return sum(reversed(parts), torch.zeros(()))


def serial_matmul(a: Tensor, b: Tensor) -> Tensor:
    """One thread for each output, with a plain loop over K."""
    columns, rows = a.mT.contiguous().unsqueeze(-1), b.contiguous().unsqueeze(-2)
    total = torch.zeros_like(a[..., :1] * b[..., :1, :])
    for column, row in zip(columns.unbind(-3), rows.unbind(-3), strict=True):
        total.addcmul_(column, row)
    return total


def matmul(a: Tensor, b: Tensor, order: str, acc: torch.dtype = torch.float32) -> Tensor:
    if order == "tiled":
        return tiled_matmul(a, b, acc)
    return {"split-K": split_matmul, "serial": serial_matmul}[order](a, b)


def gelu(x: Tensor, approximate: str) -> Tensor:
    if approximate == "none":
        return 0.5 * x * (1 + torch.erf(x * math.sqrt(0.5)))
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)))
