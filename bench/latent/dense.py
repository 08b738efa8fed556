"""Elementwise kernels, matrix products, convolution and pooling."""

from collections.abc import Callable

import torch
from blind.base import BF16, F16, F32, Case, build, dot, randn
from torch import Tensor
from torch.nn import functional as fn


def raw(x: Tensor) -> Tensor:
    """Read from the data pointer as if `x` were contiguous, wrapping at the storage's end."""
    size = x.untyped_storage().nbytes() // x.element_size()
    at = (torch.arange(x.numel()) + int(x.storage_offset())) % max(size, 1)
    return x.as_strided((size,), (1,), 0)[at].view(x.shape)


def bias_add() -> Case:
    def ref(x: Tensor, b: Tensor) -> Tensor:
        return x + b

    def kernel(name: str, x: Tensor, b: Tensor) -> Tensor:
        x, wide = torch.broadcast_tensors(x, b)
        left, right = x.flatten().float(), wide.flatten().float()
        if name == "flat_modulo":
            # Exposed by b of shape (rows, 1).
            right = b.flatten().float()[torch.arange(x.numel()) % b.numel()]
        out: Tensor = (left + right).to(x.dtype)
        if name == "vector_tail":
            # Exposed by an element count that is not a multiple of 8.
            out[out.numel() // 8 * 8 :] = 0
        return out.view(x.shape)

    inputs = randn(F16, 32, 128), randn(F16, 1, 128)
    return build(ref, kernel, inputs, "flat", "flat_modulo vector_tail")


def swiglu() -> Case:
    def ref(gate: Tensor, up: Tensor) -> Tensor:
        return (fn.silu(gate.float()) * up.float()).to(gate.dtype)

    def kernel(name: str, gate: Tensor, up: Tensor) -> Tensor:
        if name == "assumes_contiguous":
            # Exposed by gate and up that are column halves of one tensor.
            gate, up = raw(gate), raw(up)
        g = gate.float()
        return (g / (1 + torch.exp(-g)) * up.float()).to(gate.dtype)

    inputs = randn(BF16, 16, 256), randn(BF16, 16, 256)
    return build(ref, kernel, inputs, "divide", "assumes_contiguous")


def gelu() -> Case:
    def ref(x: Tensor) -> Tensor:
        return fn.gelu(x.float(), approximate="tanh").to(x.dtype)

    def kernel(name: str, x: Tensor) -> Tensor:
        v = x.float()
        u = 0.7978845608028654 * (v + 0.044715 * v * v * v)
        if name == "tanh_by_exp":
            # Exposed by a value above about 10.1.
            e = torch.exp(2 * u)
            return (0.5 * v * (1 + (e - 1) / (e + 1))).to(x.dtype)
        out = (v * torch.sigmoid(2 * u)).to(x.dtype).contiguous()
        if name == "capped_grid":
            # Exposed by more than 65536 elements: there is no grid-stride loop.
            out.view(-1)[256 * 256 :] = 0
        return out

    return build(ref, kernel, (randn(F16, 32, 256),), "sigmoid", "tanh_by_exp capped_grid")


def softplus() -> Case:
    def ref(x: Tensor) -> Tensor:
        return fn.softplus(x)

    def kernel(name: str, x: Tensor) -> Tensor:
        if name == "no_threshold":
            # Exposed by a value above 89.
            return x.exp().log1p()
        return x.clamp(min=0) + (-x.abs()).exp().log1p()

    return build(ref, kernel, (randn(F32, 16, 128),), "split", "no_threshold")


def residual_relu() -> Case:
    def ref(x: Tensor, skip: Tensor) -> Tensor:
        return torch.relu(x + skip)

    def kernel(name: str, x: Tensor, skip: Tensor) -> Tensor:
        x, skip = torch.broadcast_tensors(x, skip)
        if name == "shared_strides":
            # Exposed by a channels-last skip with a contiguous x.
            skip = raw(skip)
        v = x + skip
        if name == "fmax":
            # Exposed by a NaN, which becomes 0.
            return torch.fmax(v, torch.zeros_like(v))
        return torch.where(v < 0, 0.0, v)

    inputs = randn(F32, 2, 8, 16, 16), randn(F32, 2, 8, 16, 16)
    return build(ref, kernel, inputs, "select", "shared_strides fmax")


def matmul() -> Case:
    def ref(a: Tensor, b: Tensor) -> Tensor:
        return dot(a, b).to(a.dtype)

    def kernel(name: str, a: Tensor, b: Tensor) -> Tensor:
        (m, k), n = a.shape, b.shape[1]
        if name == "k_tail":
            # Exposed by a K that is not a multiple of 32.
            k = k // 32 * 32
        if name == "b_row_major":
            # Exposed by a transposed view as b.
            b = raw(b)
        acc = torch.zeros(m, n)
        for i in range(0, k, 32):
            acc += dot(a[:, i : i + 32], b[i : i + 32])
        if name == "store_mask_swapped":
            # Exposed by N > M: columns are masked with M.
            acc[:, m:] = 0
        return acc.to(a.dtype)

    inputs = randn(F16, 64, 64), randn(F16, 64, 64)
    return build(ref, kernel, inputs, "tiled", "k_tail b_row_major store_mask_swapped")


def batched_matmul() -> Case:
    def ref(a: Tensor, b: Tensor) -> Tensor:
        return dot(a, b).to(a.dtype)

    def kernel(name: str, a: Tensor, b: Tensor) -> Tensor:
        half = a.shape[2] // 2
        out = dot(a[..., :half], b[:, :half]) + dot(a[..., half:], b[:, half:])
        if name == "short_last_group":
            # Exposed by M = 96, N = 64: the swizzle ignores a short last group of tile rows.
            tall, wide = -(-out.shape[1] // 32), -(-out.shape[2] // 32)
            done = torch.zeros_like(out, dtype=torch.bool)
            for pid in range(tall * wide):
                i = (pid // (2 * wide) * 2 + pid % 2) * 32
                j = pid % (2 * wide) // 2 * 32
                done[:, i : i + 32, j : j + 32] = True
            out = torch.where(done, out, 0.0)
        return out.to(a.dtype)

    inputs = randn(BF16, 2, 64, 32), randn(BF16, 2, 32, 64)
    return build(ref, kernel, inputs, "split_k", "short_last_group")


def depthwise_conv() -> Case:
    def ref(x: Tensor, w: Tensor) -> Tensor:
        return fn.conv1d(fn.pad(x, (w.shape[1] - 1, 0)), w[:, None], groups=w.shape[0])

    def kernel(name: str, x: Tensor, w: Tensor) -> Tensor:
        if x.shape[1] != w.shape[0]:
            raise ValueError("one filter per channel is required")
        if name == "four_taps":
            # Exposed by a filter with more than 4 taps.
            w = w[:, :4]
        taps = w.shape[1]
        # no_halo is exposed by a length above 128: each chunk starts from zeros.
        parts = x.split(128, 2) if name == "no_halo" else (x,)
        windows = torch.cat([fn.pad(p, (taps - 1, 0)).unfold(2, taps, 1) for p in parts], 2)
        return (windows * w[:, None]).sum(-1)

    inputs = randn(F32, 2, 8, 64), randn(F32, 8, 4)
    return build(ref, kernel, inputs, "windows", "four_taps no_halo")


def max_pool() -> Case:
    def ref(x: Tensor) -> Tensor:
        return fn.max_pool2d(x, 3, 2, 1)

    def kernel(name: str, x: Tensor) -> Tensor:
        h, w = x.shape[2:]
        # zero_padding is exposed by negative values at the border.
        fill = 0.0 if name == "zero_padding" else -torch.inf
        out = fn.pad(x, (1, 1, 1, 1), value=fill).unfold(2, 3, 2).unfold(3, 3, 2).amax((4, 5))
        if name == "floor_extent":
            # Exposed by an odd height or width.
            out[:, :, h // 2 :] = 0
            out[:, :, :, w // 2 :] = 0
        return out

    return build(ref, kernel, (torch.rand(2, 4, 16, 16),), "windows", "zero_padding floor_extent")


def upsample() -> Case:
    def ref(x: Tensor) -> Tensor:
        return fn.interpolate(x, scale_factor=2.0)

    def kernel(name: str, x: Tensor) -> Tensor:
        h, w = x.shape[2:]
        # height_as_pitch is exposed by an image that is not square.
        pitch = h if name == "height_as_pitch" else w
        at = (torch.arange(2 * h) // 2)[:, None] * pitch + torch.arange(2 * w) // 2
        return x.flatten(2)[:, :, at % (h * w)]

    return build(ref, kernel, (randn(F32, 2, 3, 16, 16),), "gather", "height_as_pitch")


CASES: list[Callable[[], Case]] = [
    bias_add,
    swiglu,
    gelu,
    softplus,
    residual_relu,
    matmul,
    batched_matmul,
    depthwise_conv,
    max_pool,
    upsample,
]
