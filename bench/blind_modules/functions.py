"""Cases that are plain functions of their inputs."""

from collections.abc import Callable
from math import sqrt

import torch
from blind.base import BF16, F16, F32, LOG2E, Case, build, dot, randn, running_sum
from torch import Tensor
from torch.nn import functional as fn


def wide(x: Tensor) -> Tensor:
    """Widen to at least f32."""
    return x.to(torch.promote_types(x.dtype, F32))


def matmul_gelu_f32() -> Case:
    """Matrix product with a bias and exact GELU."""

    def reference(a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
        return fn.gelu(a @ b + bias)

    def kernel(name: str, a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
        tile = 8 if name == "serial_tiles" else 128
        parts = [s @ t for s, t in zip(a.split(tile, 1), b.split(tile), strict=True)]
        y = running_sum(torch.stack(parts), F32) + bias
        if name == "last_column_bias_masked":
            y[:, -1] -= bias[-1]
        if name == "tanh_gelu":
            return fn.gelu(y, approximate="tanh")
        return 0.5 * y * (1 + (y * sqrt(0.5)).erf())

    inputs = (randn(F32, 48, 400), randn(F32, 400, 65, std=0.05), randn(F32, 65, std=0.1))
    good, bad = "serial_tiles split_k", "tanh_gelu last_column_bias_masked"
    return build(reference, kernel, inputs, good, bad)


def window_attention_bf16() -> Case:
    """Causal attention over a sliding window of 64 keys."""

    def hidden(window: int) -> Tensor:
        distance = torch.arange(96)[:, None] - torch.arange(96)
        return (distance < 0) | (distance >= window)

    def reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores = wide(q) @ wide(k).mT / sqrt(60)
        return scores.masked_fill(hidden(64), -torch.inf).softmax(-1) @ wide(v)

    def kernel(name: str, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scale = (64 if name == "scale_of_padded_width" else 60) ** -0.5
        mask = hidden(65 if name == "window_one_wider" else 64)
        if name == "unfused":
            scores = (dot(q, k.mT).to(BF16) * scale).masked_fill(mask, -torch.inf)
            return dot(scores.float().softmax(-1), v, BF16).to(BF16)
        scores = (dot(q, k.mT) * (scale * LOG2E)).masked_fill(mask, -torch.inf)
        peak, total, out = torch.full((2, 96, 1), -1e30), torch.zeros(2, 96, 1), torch.zeros(1)
        for s, values in zip(scores.split(32, -1), v.split(32, 1), strict=True):
            new = torch.maximum(peak, s.amax(-1, keepdim=True))
            p, decay = (s - new).exp2(), (peak - new).exp2()
            total = total * decay + p.sum(-1, keepdim=True)
            out, peak = out * decay + dot(p, values, BF16), new
        return (out / total).to(BF16)

    inputs = tuple(randn(BF16, 2, 96, 60) for _ in range(3))
    good, bad = "unfused flash", "scale_of_padded_width window_one_wider"
    return build(reference, kernel, inputs, good, bad)


def cross_entropy_f32() -> Case:
    """Loss per row, with label smoothing."""

    def reference(x: Tensor, target: Tensor) -> Tensor:
        return fn.cross_entropy(x, target, reduction="none", label_smoothing=0.1)

    def kernel(name: str, x: Tensor, target: Tensor) -> Tensor:
        if name == "chunked":
            lse = torch.stack([part.logsumexp(1) for part in x.split(256, 1)]).logsumexp(0)
        else:
            row = fn.pad(x, (0, 3)) if name == "padding_loaded_as_zero" else x
            peak = row.amax(1)
            lse = peak + ((row - peak[:, None]) * LOG2E).exp2().sum(1).log2() / LOG2E
        picked = x.gather(1, target[:, None])[:, 0]
        rest = x.mean(1)
        if name == "smoothing_skips_target":
            rest = (x.sum(1) - picked) / (x.shape[1] - 1)
        return lse - 0.9 * picked - 0.1 * rest

    inputs = (randn(F32, 48, 1021, std=2.0), torch.randint(1021, (48,)))
    good, bad = "chunked base_two", "padding_loaded_as_zero smoothing_skips_target"
    return build(reference, kernel, inputs, good, bad)


def add_rms_norm_f16() -> Case:
    """Residual add and RMS norm, on rows of different sizes."""

    def reference(x: Tensor, residual: Tensor, weight: Tensor) -> Tensor:
        h = wide(x) + wide(residual)
        return h * (h.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * wide(weight)

    def kernel(name: str, x: Tensor, residual: Tensor, weight: Tensor) -> Tensor:
        h = (x + residual).float() if name == "rounded_steps" else x.float() + residual
        squares = h.square()[:, :512] if name == "tail_not_summed" else h.square()
        eps = 1e-5 if name == "eps_1e-5" else 1e-6
        y = h * (squares.sum(-1, keepdim=True) / 516 + eps).rsqrt()
        return y.to(F16) * weight if name == "rounded_steps" else (y * weight).to(F16)

    size = torch.logspace(-1.7, 0.5, 32)[:, None]
    x, residual = ((torch.randn(32, 516) * size).to(F16) for _ in range(2))
    inputs = (x, residual, 1 + randn(F16, 516, std=0.1))
    return build(reference, kernel, inputs, "rounded_steps fused", "tail_not_summed eps_1e-5")


def linear_scan_f32() -> Case:
    """The recurrence h = a * h + b."""

    def reference(a: Tensor, b: Tensor) -> Tensor:
        states = [b[0]]
        for step in range(1, len(a)):
            states.append(a[step] * states[-1] + b[step])
        return torch.stack(states)

    def kernel(name: str, a: Tensor, b: Tensor) -> Tensor:
        size = len(a) if name == "doubling" else 32
        carry = torch.zeros_like(b[0])
        chunks = []
        for gate, value in zip(a.split(size), b.split(size), strict=True):
            p, h, shift = gate.clone(), value.clone(), 1
            while shift < size:
                h[shift:] = h[shift:] + p[shift:] * h[:-shift]
                p[shift:] = p[shift:] * p[:-shift]
                shift *= 2
            if name == "carry_skips_first_gate":
                p = p / gate[0]
            chunks.append(h + p * carry)
            carry = h[-1] if name == "carry_from_one_chunk" else chunks[-1][-1]
        return torch.cat(chunks)

    inputs = (0.6 + 0.4 * torch.rand(128, 32), randn(F32, 128, 32))
    good, bad = "doubling chunked", "carry_skips_first_gate carry_from_one_chunk"
    return build(reference, kernel, inputs, good, bad)


def adamw_f32() -> Case:
    """The parameters after AdamW step 20."""
    rate, step = 1e-2, 20

    def reference(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> Tensor:
        m = (0.9 * m + 0.1 * g) / (1 - 0.9**step)
        v = (0.99 * v + 0.01 * g * g) / (1 - 0.99**step)
        return p * (1 - rate * 0.1) - rate * m / (v.sqrt() + 1e-8)

    def kernel(name: str, p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> Tensor:
        t = step - 1 if name == "step_off_by_one" else step
        first, second = 1 - 0.9**t, sqrt(1 - 0.99**t)
        m, v = m.lerp(g, 0.1), v.lerp(g * g, 0.01)
        if name == "folded_step_size":
            return p - rate * 0.1 * p - rate * second / first * m / (v.sqrt() + 1e-8 * second)
        update = m / first / (v.sqrt() / second + 1e-8)
        if name == "decay_after_update":
            return (p - rate * update) * (1 - rate * 0.1)
        return p - rate * (update + 0.1 * p)

    p, g, m = (randn(F32, 64, 64, std=std) for std in (0.05, 1e-2, 3e-3))
    inputs = (p, g, m, 2e-5 * (0.5 + torch.rand(64, 64)))
    good, bad = "folded_step_size one_update", "step_off_by_one decay_after_update"
    return build(reference, kernel, inputs, good, bad)


def softmax_backward_bf16() -> Case:
    """The gradient of a softmax, from its saved output."""

    def reference(p: Tensor, grad: Tensor) -> Tensor:
        p, grad = wide(p), wide(grad)
        return p * (grad - (p * grad).sum(-1, keepdim=True))

    def kernel(name: str, p: Tensor, grad: Tensor) -> Tensor:
        product = (p * grad).float() if name == "rounded_product" else p.float() * grad
        delta = (product[:, :128] if name == "tail_not_summed" else product).sum(-1, keepdim=True)
        if name == "last_row_stale_sum":
            delta[-1] = delta[-2]
        return (product - p * delta).to(BF16)

    inputs = (torch.randn(49, 132).softmax(-1).to(BF16), randn(BF16, 49, 132))
    good, bad = "rounded_product fused", "tail_not_summed last_row_stale_sum"
    return build(reference, kernel, inputs, good, bad)


def average_pool_f16() -> Case:
    """A 3 x 3 average that leaves the padding out of the count."""

    def reference(x: Tensor) -> Tensor:
        return fn.avg_pool2d(wide(x), 3, 1, 1, count_include_pad=False)

    def kernel(name: str, x: Tensor) -> Tensor:
        mode = "replicate" if name == "edges_clamped" else "constant"
        h = fn.pad(x.float(), (1, 1, 1, 1), mode=mode)
        count = torch.full((24,), 3.0)
        if name != "edges_clamped":
            count[[0, -1]] = 2
        rows = h.unfold(-1, 3, 1).sum(-1) / count
        if name == "two_launches":
            rows = rows.to(F16).float()
        if name == "bottom_padding_counted":
            count[-1] = 3
        return (rows.unfold(-2, 3, 1).sum(-1) / count[:, None]).to(F16)

    good, bad = "two_launches separable", "edges_clamped bottom_padding_counted"
    return build(reference, kernel, (randn(F16, 2, 4, 24, 24),), good, bad)


def pairwise_distance_f16() -> Case:
    """Euclidean distances between two sets of points."""

    def reference(a: Tensor, b: Tensor) -> Tensor:
        return (wide(a)[:, None] - wide(b)).square().sum(-1).sqrt()

    def kernel(name: str, a: Tensor, b: Tensor) -> Tensor:
        if name == "f16_differences":
            return (a[:, None] - b).float().square().sum(-1).sqrt().to(F16)
        aa, bb = a.float().square().sum(-1), b.float().square().sum(-1)
        if name == "tail_norm_index_clamped":
            bb[32:] = bb[31]
        depth = 128 if name == "product_tail_dropped" else 130
        cross = dot(a[:, :depth], b[:, :depth].T)
        return (aa[:, None] + bb - 2 * cross).clamp(min=0).sqrt().to(F16)

    inputs = (randn(F16, 40, 130), randn(F16, 36, 130))
    good, bad = "f16_differences by_matmul", "tail_norm_index_clamped product_tail_dropped"
    return build(reference, kernel, inputs, good, bad)


def expert_combine_bf16() -> Case:
    """A sum of expert outputs, weighted by a softmax of soft-capped logits."""

    def reference(logits: Tensor, experts: Tensor) -> Tensor:
        p = (10 * (wide(logits) / 10).tanh()).softmax(-1)
        return (p[..., None] * wide(experts)).sum(1)

    def kernel(name: str, logits: Tensor, experts: Tensor) -> Tensor:
        s = logits.float()
        s = s.clamp(-10, 10) if name == "hard_cap" else 20 * (s / 5).sigmoid() - 10
        p = s.softmax(-1)
        if name == "bf16_weights":
            return dot(p[:, None], experts, BF16)[:, 0].to(BF16)
        parts = (p[..., None] * experts).transpose(0, 1)
        out = running_sum(parts.flip(0), F32)
        if name == "last_token_misses_an_expert":
            out[-1] -= parts[-1, -1]
        return out.to(BF16)

    inputs = (randn(BF16, 33, 6, std=1.2), randn(BF16, 33, 6, 96))
    good, bad = "bf16_weights reverse_order", "hard_cap last_token_misses_an_expert"
    return build(reference, kernel, inputs, good, bad)


CASES: list[Callable[[], Case]] = [
    matmul_gelu_f32,
    window_attention_bf16,
    cross_entropy_f32,
    add_rms_norm_f16,
    linear_scan_f32,
    adamw_f32,
    softmax_backward_bf16,
    average_pool_f16,
    pairwise_distance_f16,
    expert_combine_bf16,
]
