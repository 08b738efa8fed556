"""Matrix products, quantised products, experts and convolutions."""

import torch
from torch import Tensor
from torch.nn import functional as fn

from .base import BF16, F16, F32, FP8, Case, build, dot, randn, running_sum


def gemm_f16() -> Case:
    """A product with a long inner dimension that ends in a part tile."""

    def ref(a: Tensor, b: Tensor) -> Tensor:
        return a @ b

    def kernel(mode: str, a: Tensor, b: Tensor) -> Tensor:
        size = 1026 if mode == "split_k_f16_partials" else 16
        pairs = zip(a.split(size, 1), b.split(size), strict=True)
        parts = torch.stack([dot(x, y) for x, y in pairs])
        parts = parts.half() if mode == "split_k_f16_partials" else parts
        parts = parts[:-1] if mode == "tail_dropped" else parts
        return running_sum(parts, F16 if mode == "f16_accumulator" else F32).half()

    inputs = (randn(F16, 16, 4104), randn(F16, 4104, 32))
    return build(ref, kernel, inputs, "tiled split_k_f16_partials", "tail_dropped f16_accumulator")


def int4_gemm_f16() -> Case:
    """A product with 4-bit weights, which have a scale and a zero point for each group."""

    def ref(x: Tensor, q: Tensor, zero: Tensor, scale: Tensor) -> Tensor:
        return (x.float() @ ((q - zero) * scale.float()).flatten(0, 1)).to(x.dtype)

    def kernel(mode: str, x: Tensor, q: Tensor, zero: Tensor, scale: Tensor) -> Tensor:
        if mode == "zero_wraps":
            zero = ((zero - 1) & 15) + 1
        if mode == "stale_last_scale":
            scale = torch.cat([scale[:-1], scale[-2:-1]])
        if mode == "scale_after_sum":
            h = x.float().view(16, 8, 64).transpose(0, 1)
            return ((dot(h, q) - h.sum(-1, keepdim=True) * zero) * scale).sum(0).half()
        return dot(x, ((q - zero) * scale).flatten(0, 1), F16).half()

    q, zero = torch.randint(16, (8, 64, 96)), torch.randint(6, 10, (8, 1, 96))
    zero[3, 0, 17] = 0
    inputs = (randn(F16, 16, 512), q, zero, (0.01 + 0.002 * torch.rand(8, 1, 96)).half())
    return build(ref, kernel, inputs, "f16_weights scale_after_sum", "zero_wraps stale_last_scale")


def block_scaled_fp8() -> Case:
    """An fp8 product with a scale for each block of 128, and a bf16 result."""

    def ref(a: Tensor, b: Tensor, sa: Tensor, sb: Tensor) -> Tensor:
        return torch.einsum("gmk,gkn->mn", a.float() * sa, b.float() * sb).to(BF16)

    def kernel(mode: str, a: Tensor, b: Tensor, sa: Tensor, sb: Tensor) -> Tensor:
        if mode == "last_row_scale":
            sa = sa[:, torch.arange(33).clamp_max(31)]
        if mode == "dequantised_to_bf16":
            return dot(a.float() * sa, b.float() * sb, BF16).sum(0).to(BF16)
        return running_sum(dot(a, b) * sa * (sb[0] if mode == "first_scale" else sb), F32).to(BF16)

    sa, sb = (0.02 + 0.005 * torch.rand(8, n, 1) for n in (33, 1))
    inputs = (randn(FP8, 8, 33, 128, std=50), randn(FP8, 8, 128, 64, std=50), sa, sb)
    return build(ref, kernel, inputs, "promoted dequantised_to_bf16", "last_row_scale first_scale")


def moe_bf16() -> Case:
    """A SwiGLU mixture of experts with two experts for each token."""

    def ref(x: Tensor, up: Tensor, down: Tensor, logits: Tensor) -> Tensor:
        w, ids = logits.topk(2)
        a, b = (x @ up).chunk(2, -1)
        y = ((fn.silu(a) * b) @ down)[ids, torch.arange(len(x))[:, None]]
        return (y * w.softmax(-1).to(x.dtype)[..., None]).sum(1)

    def kernel(mode: str, x: Tensor, up: Tensor, down: Tensor, logits: Tensor) -> Tensor:
        w, ids = logits.softmax(-1).topk(2)
        w = w if mode == "not_renormalised" else w / w.sum(-1, keepdim=True)
        out = torch.zeros(x.shape)
        for e in range(4):
            rows, slot = (ids == e).nonzero().T
            if mode == "token_dropped" and e == 3:
                rows, slot = rows[:-1], slot[:-1]
            a, b = dot(x[rows], up[e]).chunk(2, -1)
            h, gate = fn.silu(a) * b, w[rows, slot, None]
            early = mode == "weight_before_down"
            out[rows] += dot(h * gate, down[e], BF16) if early else dot(h, down[e], BF16) * gate
        return out.to(BF16)

    up, down = randn(BF16, 4, 64, 128, std=0.12), randn(BF16, 4, 64, 64, std=0.12)
    inputs = (randn(BF16, 48, 64), up, down, randn(F32, 48, 4))
    return build(
        ref, kernel, inputs, "grouped weight_before_down", "not_renormalised token_dropped"
    )


def winograd_f16() -> Case:
    """A padded 3x3 convolution by Winograd's F(2, 3), or as an implicit product."""

    def ref(x: Tensor, w: Tensor) -> Tensor:
        return fn.conv2d(x.float(), w.float(), padding=1).to(x.dtype)

    def kernel(mode: str, x: Tensor, w: Tensor) -> Tensor:
        h = fn.pad(x.float(), (1, 1, 1, 1))
        if mode == "halo_wraps":
            h[..., 1:-2, -1] = x[..., 1:, 0]
        if mode == "implicit_gemm":
            return dot(w.flatten(1), fn.unfold(h, 3)).view(1, 16, 16, 16).half()
        bt = torch.tensor([[1.0, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
        g = torch.tensor([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
        at = torch.tensor([[1.0, 1, 1, 0], [0, 1, -1, -1]])
        kind = BF16 if mode == "bf16_transforms" else F16
        u = (g @ w.float() @ g.T).to(kind).float()
        v = (bt @ h.unfold(2, 4, 2).unfold(3, 4, 2) @ bt.T).to(kind).float()
        y = at @ torch.einsum("ocij,nchwij->nohwij", u, v) @ at.T
        return y.transpose(3, 4).reshape(1, 16, 16, 16).half()

    inputs = (randn(F16, 1, 32, 16, 16), randn(F16, 16, 32, 3, 3, std=0.06))
    return build(ref, kernel, inputs, "winograd implicit_gemm", "halo_wraps bf16_transforms")


def fft_conv_f32() -> Case:
    """A long causal convolution with a decaying filter, by FFT."""

    def ref(x: Tensor, w: Tensor) -> Tensor:
        return fn.conv1d(fn.pad(x, (299, 0)), w.flip(-1)[:, None], groups=8)

    def kernel(mode: str, x: Tensor, w: Tensor) -> Tensor:
        n = {"twice_the_length": 600, "wraps_around": 512}.get(mode, 1024)
        y = torch.fft.rfft(x, n) * torch.fft.rfft(w, n)
        if mode == "nyquist_dropped":
            y[..., -1] = 0
        out: Tensor = torch.fft.irfft(y, n)[..., :300]
        return out

    inputs = (randn(F32, 2, 8, 300), randn(F32, 8, 300) * (-torch.arange(300) / 30).exp())
    bad = "wraps_around nyquist_dropped"
    return build(ref, kernel, inputs, "twice_the_length power_of_two", bad)


CASES = [gemm_f16, int4_gemm_f16, block_scaled_fp8, moe_bf16, winograd_f16, fft_conv_f32]
