"""Kernels that take or return indices, lengths or quantised values."""

from collections.abc import Callable

import torch
from blind.base import BF16, F16, F32, Case, build, randn
from torch import Tensor
from torch.nn import functional as fn


def cross_entropy() -> Case:
    def ref(x: Tensor, target: Tensor) -> Tensor:
        return fn.cross_entropy(x, target)

    def kernel(name: str, x: Tensor, target: Tensor) -> Tensor:
        keep = target != -100
        at = torch.where(keep, target, 0)[:, None]
        shifted = x - x.amax(1, keepdim=True)
        loss = shifted.exp().sum(1).log() - shifted.gather(1, at)[:, 0]
        if name == "log_of_softmax":
            # Exposed by a target logit more than 104 below the row's maximum.
            loss = -x.softmax(1).gather(1, at)[:, 0].log()
        # counts_ignored is exposed by a target of -100.
        count = len(x) if name == "counts_ignored" else int(keep.sum())
        return torch.where(keep, loss, 0.0).sum() / count

    inputs = randn(F32, 32, 100), torch.randint(100, (32,))
    return build(ref, kernel, inputs, "fused", "log_of_softmax counts_ignored")


def index_add() -> Case:
    def ref(base: Tensor, index: Tensor, src: Tensor) -> Tensor:
        return base.index_add(0, index, src)

    def kernel(name: str, base: Tensor, index: Tensor, src: Tensor) -> Tensor:
        out = base.clone()
        if name == "no_atomics":
            # Exposed by a repeated index.
            out[index] = base[index] + src
            return out
        return out.index_put_((index,), src, accumulate=True)

    inputs = randn(F32, 64, 32), torch.randperm(64)[:16], randn(F32, 16, 32)
    return build(ref, kernel, inputs, "atomics", "no_atomics")


def argmax() -> Case:
    def ref(x: Tensor) -> Tensor:
        return x.argmax(1)

    def kernel(name: str, x: Tensor) -> Tensor:
        hit = (x == x.amax(1, keepdim=True)) | x.isnan()
        column = torch.arange(x.shape[1])
        if name == "last_tie":
            # Exposed by a row whose maximum occurs twice.
            return torch.where(hit, column, 0).amax(1)
        return torch.where(hit, column, x.shape[1]).amin(1)

    return build(ref, kernel, (randn(F32, 16, 128),), "first_tie", "last_tie")


def embedding() -> Case:
    def ref(table: Tensor, ids: Tensor) -> Tensor:
        return table[ids]

    def kernel(name: str, table: Tensor, ids: Tensor) -> Tensor:
        flat = ids.flatten()
        if name == "no_wrap":
            # Exposed by a negative index, which reads as zeros.
            rows = torch.where(flat[:, None] >= 0, table[flat], 0.0)
        else:
            rows = table.index_select(0, torch.where(flat < 0, flat + len(table), flat))
        return rows.reshape(*ids.shape, table.shape[1])

    inputs = randn(BF16, 100, 64), torch.randint(100, (4, 16))
    return build(ref, kernel, inputs, "select", "no_wrap")


def length_sum() -> Case:
    def ref(x: Tensor, lengths: Tensor) -> Tensor:
        keep = torch.arange(x.shape[1]) < lengths[:, None]
        return torch.where(keep[..., None], x.float(), 0.0).sum(1).to(x.dtype)

    def kernel(name: str, x: Tensor, lengths: Tensor) -> Tensor:
        if name == "mask_by_multiply":
            # Exposed by inf or NaN in the padding past a length.
            keep = torch.arange(x.shape[1]) < lengths[:, None]
            return (x.float() * keep[..., None]).sum(1).to(x.dtype)
        # first_step_peeled is exposed by a length of 0.
        least = 1 if name == "first_step_peeled" else 0
        pairs = zip(x.float(), lengths.tolist(), strict=True)
        return torch.stack([row[: max(n, least)].sum(0) for row, n in pairs]).to(x.dtype)

    inputs = randn(F16, 8, 32, 16), torch.randint(1, 33, (8,))
    return build(ref, kernel, inputs, "sliced", "mask_by_multiply first_step_peeled")


def rotary() -> Case:
    def angles(x: Tensor, position: Tensor) -> Tensor:
        half = x.shape[1] // 2
        return position.float()[:, None] * 10000.0 ** (-torch.arange(half) / half)

    def ref(x: Tensor, position: Tensor) -> Tensor:
        t = angles(x, position).repeat(1, 2)
        a, b = x.float().chunk(2, 1)
        return (x.float() * t.cos() + torch.cat([-b, a], 1) * t.sin()).to(x.dtype)

    def kernel(name: str, x: Tensor, position: Tensor) -> Tensor:
        if name == "row_as_position":
            # Exposed by positions other than 0, 1, 2, ...
            position = torch.arange(len(x))
        if name == "bf16_position":
            # Exposed by an odd position above 256.
            position = position.to(x.dtype)
        t = angles(x, position)
        a, b = x.float().chunk(2, 1)
        return torch.cat([a * t.cos() - b * t.sin(), a * t.sin() + b * t.cos()], 1).to(x.dtype)

    inputs = randn(BF16, 32, 64), torch.arange(32)
    return build(ref, kernel, inputs, "pairs", "row_as_position bf16_position")


def fake_quantize() -> Case:
    def ref(x: Tensor, scale: Tensor) -> Tensor:
        return (x / scale).round().clamp(-128, 127) * scale

    def kernel(name: str, x: Tensor, scale: Tensor) -> Tensor:
        if name == "no_saturation":
            # Exposed by a value above 127.5 times the scale.
            return (x / scale).round().to(torch.int32).to(torch.int8) * scale
        return scale * torch.round(torch.clamp(x / scale, -128, 127))

    inputs = randn(F32, 16, 128), torch.tensor([0.05])
    return build(ref, kernel, inputs, "clamp_first", "no_saturation")


CASES: list[Callable[[], Case]] = [
    cross_entropy,
    index_add,
    argmax,
    embedding,
    length_sum,
    rotary,
    fake_quantize,
]
