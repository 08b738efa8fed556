"""Elementwise ops, indexing and pooling."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from blind.base import BF16, F16, F32, Case, build, randn
from torch import Tensor

from .launch import bounded, cdiv, floats, indices, need, packed


def gelu() -> Case:
    def reference(x: Tensor) -> Tensor:
        return F.gelu(x, approximate="tanh")

    def kernel(name: str, x: Tensor) -> Tensor:
        bounded(x)
        z = x.float()
        inner = math.sqrt(2 / math.pi) * (z + 0.044715 * z * z * z)
        if name == "sigmoid_form":
            return (z * torch.sigmoid(2 * inner)).to(x.dtype)
        tanh = inner.tanh()
        if name == "tanh_from_exp":
            # Exposed by a value above about 10.1: exp overflows and gives inf / inf.
            e = (2 * inner).exp()
            tanh = (e - 1) / (e + 1)
        return (0.5 * z * (1 + tanh)).to(x.dtype)

    inputs = (randn(F16, 32, 512),)
    return build(reference, kernel, inputs, "tanh_form sigmoid_form", "tanh_from_exp")


def swiglu() -> Case:
    def reference(gate: Tensor, up: Tensor) -> Tensor:
        return F.silu(gate) * up

    def kernel(name: str, gate: Tensor, up: Tensor) -> Tensor:
        bounded(gate, up)
        need(gate.shape == up.shape and gate.ndim >= 1, "rows of equal shape")
        if name == "second_input_not_contiguous":
            # Exposed by gate and up that are the two halves of one fused projection.
            up = packed(up)
        width = gate.shape[-1]
        if name == "vector_tail_skipped":
            # Exposed by a width that is no multiple of 8.
            width -= width % 8
        out = gate.new_zeros(gate.shape)
        g = gate[..., :width].float()
        out[..., :width] = g * g.sigmoid() * up[..., :width].float()
        return out

    inputs = (randn(BF16, 2, 16, 352), randn(BF16, 2, 16, 352))
    bad = "second_input_not_contiguous vector_tail_skipped"
    return build(reference, kernel, inputs, "fused", bad)


def add() -> Case:
    def reference(x: Tensor, y: Tensor) -> Tensor:
        return x + y

    def kernel(name: str, x: Tensor, y: Tensor) -> Tensor:
        floats(x, y)
        left, right = torch.broadcast_tensors(x, y)
        n = left.numel()
        other = right.flatten()
        if name == "broadcast_by_modulo":
            # Exposed by y that broadcasts along a trailing axis, such as [rows, 1].
            other = y.flatten()[torch.arange(n) % y.numel()]
        blocks = cdiv(n, 256)
        if name == "grid_capped":
            # Exposed by more than 2**20 elements: the grid is capped with no grid-stride loop.
            blocks = min(blocks, 4096)
        out = x.new_zeros(n)
        end = blocks * 256
        out[:end] = left.flatten()[:end].float() + other[:end].float()
        return out.view(left.shape)

    inputs = (randn(F16, 4, 32, 128), randn(F16, 128))
    return build(reference, kernel, inputs, "flat", "broadcast_by_modulo grid_capped")


def remainder() -> Case:
    def reference(x: Tensor, y: Tensor) -> Tensor:
        return torch.remainder(x, y)

    def kernel(name: str, x: Tensor, y: Tensor) -> Tensor:
        bounded(x, y)
        divisor = y.float()
        rest = torch.fmod(x.float(), divisor)
        # Exposed (sign_of_dividend) by operands of opposite sign.
        if name != "sign_of_dividend":
            rest = torch.where((rest != 0) & ((rest < 0) != (divisor < 0)), rest + divisor, rest)
        return rest.to(x.dtype)

    inputs = (torch.rand(32, 128) * 10, torch.rand(32, 128) + 1)
    return build(reference, kernel, inputs, "fmod_then_fix", "sign_of_dividend")


def take_rows() -> Case:
    def reference(table: Tensor, index: Tensor) -> Tensor:
        return table[index]

    def kernel(name: str, table: Tensor, index: Tensor) -> Tensor:
        floats(table)
        need(table.ndim == 2, "a matrix")
        indices(index, -len(table), len(table))
        row = index.long()
        # Exposed (negative_not_wrapped) by a negative index, such as -1 for the last row.
        if name != "negative_not_wrapped":
            row = torch.where(row < 0, row + len(table), row)
        offsets = row.clamp_min(0)[:, None] * table.shape[1] + torch.arange(table.shape[1])
        return table.flatten()[offsets].masked_fill(row[:, None] < 0, 0.0)

    inputs = (randn(BF16, 200, 64), torch.randint(200, (48,)))
    return build(reference, kernel, inputs, "masked_load", "negative_not_wrapped")


def index_add() -> Case:
    def reference(base: Tensor, index: Tensor, source: Tensor) -> Tensor:
        return base.index_add(0, index, source)

    def kernel(name: str, base: Tensor, index: Tensor, source: Tensor) -> Tensor:
        bounded(base, source)
        need(base.ndim == 2, "a matrix")
        indices(index, 0, len(base))
        need(source.shape == (len(index), base.shape[1]), "one source row per index")
        if name == "index_stride_ignored":
            # Exposed by a strided index, such as one column of an edge list.
            index = packed(index).clamp(0, len(base) - 1)
        out = base.to(F32, copy=True)
        for rows, tile in zip(
            torch.split(index.long(), 32), torch.split(source.float(), 32), strict=True
        ):
            if name == "store_not_atomic":
                # Exposed by an index that repeats within a block of 32.
                for row, value in zip(rows.tolist(), out[rows] + tile, strict=True):
                    out[row] = value
            else:
                out.index_put_((rows,), tile, accumulate=True)
        return out.to(base.dtype)

    inputs = (randn(F32, 128, 64), torch.randperm(128)[:64].clone(), randn(F32, 64, 64))
    return build(reference, kernel, inputs, "atomic", "index_stride_ignored store_not_atomic")


def max_pool() -> Case:
    def reference(x: Tensor) -> Tensor:
        return F.max_pool2d(x, 2, ceil_mode=True)

    def kernel(name: str, x: Tensor) -> Tensor:
        floats(x)
        need(x.ndim in (3, 4), "CHW or NCHW")
        # Exposed (edge_loads_zero) by an odd height or width with negative values at that edge.
        fill = 0.0 if name == "edge_loads_zero" else -math.inf
        padded = F.pad(x, (0, x.shape[-1] % 2, 0, x.shape[-2] % 2), value=fill)
        # Exposed (nan_dropped) by a NaN, which the reference passes on.
        larger = torch.fmax if name == "nan_dropped" else torch.maximum
        rows = larger(padded[..., ::2, :], padded[..., 1::2, :])
        return larger(rows[..., ::2], rows[..., 1::2])

    inputs = (randn(F32, 2, 8, 28, 28),)
    return build(reference, kernel, inputs, "windows", "edge_loads_zero nan_dropped")


CASES: list[Callable[[], Case]] = [gelu, swiglu, add, remainder, take_rows, index_add, max_pool]
