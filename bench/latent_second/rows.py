"""Reductions, scans and norms along rows."""

import math
from collections.abc import Callable

import torch
from blind.base import BF16, F16, F32, Case, build, randn
from torch import Tensor
from torch.nn import functional

from .elements import as_packed, pad_lanes, require, require_floats, wide

EPS = 1e-5


def softmax() -> Case:
    """Softmax with one program per row."""

    def reference(x: Tensor) -> Tensor:
        return torch.softmax(x, -1)

    def kernel(name: str, x: Tensor) -> Tensor:
        require_floats(2, x)
        # Exposed by a width that is not a power of two.
        row = pad_lanes(wide(x), 0.0 if name == "masked_lanes_zero" else -math.inf)
        # Exposed by a logit above 89, or a row that is all below -104.
        if name != "no_max_shift":
            row = row - row.amax(1, keepdim=True)
        e = row.exp()
        return (e / e.sum(1, keepdim=True))[:, : x.shape[1]].to(x.dtype)

    return build(reference, kernel, (randn(F32, 32, 128),), "row", "masked_lanes_zero no_max_shift")


def logsumexp() -> Case:
    """Online log-sum-exp over blocks of 256."""

    def reference(x: Tensor) -> Tensor:
        return torch.logsumexp(wide(x), -1).to(x.dtype)

    def kernel(name: str, x: Tensor) -> Tensor:
        require_floats(2, x)
        top = torch.full_like(wide(x[:, 0]), -math.inf)
        total = torch.zeros_like(top)
        for block in wide(x).split(256, 1):
            new = torch.maximum(top, block.amax(1))
            # Exposed by a row whose first 256 logits are masked with -inf.
            shift = new if name == "masked_first_block" else new.masked_fill(new.isinf(), 0.0)
            total = total * (top - shift).exp() + (block - shift[:, None]).exp().sum(1)
            top = new
        return (top + total.log()).to(x.dtype)

    return build(reference, kernel, (randn(BF16, 16, 1000),), "online", "masked_first_block")


def layer_norm() -> Case:
    """Layer norm with a weight and a bias."""

    def reference(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], weight, bias, EPS)

    def kernel(name: str, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        require_floats(2, x)
        n = x.shape[1]
        require(weight.shape == bias.shape == (n,))
        row = pad_lanes(wide(x), 0.0)
        mean = row[:, :1] + (row[:, :n] - row[:, :1]).mean(1, keepdim=True)
        centred = row - mean
        # Exposed by a width that is not a power of two, with rows whose mean is not near zero.
        live = centred if name == "variance_counts_padding" else centred[:, :n]
        var = live.square().sum(1, keepdim=True) / n
        if name == "one_pass_variance":
            # Exposed by rows whose mean is thousands of times their spread.
            var = row.square().sum(1, keepdim=True) / n - mean.square()
        return (centred[:, :n] * (var + EPS).rsqrt() * wide(weight) + wide(bias)).to(x.dtype)

    inputs = (randn(F32, 32, 256), randn(F32, 256), randn(F32, 256))
    return build(reference, kernel, inputs, "two_pass", "variance_counts_padding one_pass_variance")


def rms_norm() -> Case:
    """RMS norm in half precision."""

    def reference(x: Tensor, weight: Tensor) -> Tensor:
        h = wide(x)
        return (h * (h.square().mean(-1, keepdim=True) + EPS).rsqrt() * weight).to(x.dtype)

    def kernel(name: str, x: Tensor, weight: Tensor) -> Tensor:
        require_floats(2, x)
        require(weight.shape == x.shape[1:] and weight.dtype == x.dtype)
        # Exposed by a column slice of a wider tensor, such as q from a fused qkv.
        row = wide(as_packed(x) if name == "row_stride_is_width" else x)
        # Exposed by an activation above 256 in magnitude.
        squares = wide(x * x) if name == "square_in_half" else row * row
        rms = (squares.sum(1, keepdim=True) / x.shape[1] + EPS).sqrt()
        return (row / rms * wide(weight)).to(x.dtype)

    inputs = (randn(F16, 16, 768), randn(F16, 768))
    return build(reference, kernel, inputs, "row", "row_stride_is_width square_in_half")


def l2_normalize() -> Case:
    """Scale each row to unit length."""

    def reference(x: Tensor) -> Tensor:
        return functional.normalize(wide(x), dim=-1, eps=1e-6).to(x.dtype)

    def kernel(name: str, x: Tensor) -> Tensor:
        require_floats(2, x)
        row = wide(x)
        # Exposed by rows wider than 1024, the most threads that a block can have.
        seen = row[:, :1024] if name == "one_element_per_thread" else row
        norm = seen.square().sum(1, keepdim=True).sqrt()
        # Exposed by a row of zeros, such as a padding token.
        return (row / (norm if name == "no_epsilon" else norm.clamp_min(1e-6))).to(x.dtype)

    inputs = (randn(BF16, 24, 384),)
    return build(reference, kernel, inputs, "strided_loop", "one_element_per_thread no_epsilon")


def cross_entropy() -> Case:
    """Mean cross entropy, with PyTorch's ignore index of -100."""

    def reference(logits: Tensor, target: Tensor) -> Tensor:
        return functional.cross_entropy(logits, target)

    def kernel(name: str, logits: Tensor, target: Tensor) -> Tensor:
        require_floats(2, logits)
        require(target.dtype == torch.int64 and target.shape == logits.shape[:1])
        keep = target != -100
        z = wide(logits) - wide(logits).amax(1, keepdim=True)
        picked = z.gather(1, target.masked_fill(~keep, 0)[:, None])[:, 0]
        total = z.exp().sum(1)
        loss = total.log() - picked
        if name == "log_of_probability":
            # Exposed by a target whose logit is more than 104 below the row's largest.
            loss = -(picked.exp() / total).log()
        # Exposed by targets of -100.
        count = len(target) if name == "mean_counts_ignored" else int(keep.sum())
        return (loss[keep].sum() / count).to(logits.dtype)

    inputs = (randn(F32, 64, 100), torch.randint(100, (64,)))
    return build(reference, kernel, inputs, "fused", "log_of_probability mean_counts_ignored")


def row_max() -> Case:
    """Each row's largest value and the first place where it occurs."""

    def reference(x: Tensor) -> tuple[Tensor, Tensor]:
        return x.amax(-1), x.argmax(-1)

    def kernel(name: str, x: Tensor) -> tuple[Tensor, Tensor]:
        require_floats(2, x)
        # Exposed by a row that is all negative, such as log-probabilities.
        best = torch.full_like(x[:, 0], 0.0 if name == "starts_at_zero" else -math.inf)
        index = torch.zeros_like(best, dtype=torch.int64)
        for start in range(0, x.shape[1], 64):
            value, lane = x[:, start : start + 64].max(1)
            # Exposed by a maximum that occurs in two blocks of 64.
            better = value >= best if name == "later_block_wins_tie" else value > best
            better |= value.isnan() & ~best.isnan()
            best, index = value.where(better, best), (start + lane).where(better, index)
        return best, index

    inputs = (randn(F32, 16, 200),)
    return build(reference, kernel, inputs, "blocked", "starts_at_zero later_block_wins_tie")


def cumsum() -> Case:
    """Prefix sums in blocks of 256 with a carry."""

    def reference(x: Tensor) -> Tensor:
        return x.cumsum(-1)

    def kernel(name: str, x: Tensor) -> Tensor:
        require_floats(2, x)
        carry = torch.zeros_like(wide(x[:, :1]))
        parts = []
        for block in wide(x).split(256, 1):
            local = block.cumsum(1)
            parts.append(carry + local)
            # Exposed by rows longer than 512, which need a third block.
            carry = local[:, -1:] if name == "carry_overwritten" else carry + local[:, -1:]
        return torch.cat(parts, 1).to(x.dtype)

    return build(reference, kernel, (randn(F32, 8, 500),), "blocked", "carry_overwritten")


def row_mean() -> Case:
    """Row means through a shared-memory tree of up to 256 threads."""

    def reference(x: Tensor) -> Tensor:
        return wide(x).mean(-1).to(x.dtype)

    def kernel(name: str, x: Tensor) -> Tensor:
        require_floats(2, x)
        n = x.shape[1]
        # Exposed by a width below 256 that is not a power of two.
        threads = min(n, 256) if name == "tree_drops_odd_lane" else 256
        shared = functional.pad(wide(x), (0, -n % threads)).reshape(len(x), -1, threads).sum(1)
        while (half := shared.shape[1] // 2) > 0:
            shared = shared[:, :half] + shared[:, half : 2 * half]
        # Exposed by a row whose sum passes 65504, such as 512 pixel values near 200.
        total = shared.to(x.dtype) if name == "sum_stored_in_half" else shared
        return (total[:, 0] / n).to(x.dtype)

    inputs = (randn(F16, 32, 512),)
    return build(reference, kernel, inputs, "tree", "tree_drops_odd_lane sum_stored_in_half")


CASES: list[Callable[[], Case]] = [
    softmax,
    logsumexp,
    layer_norm,
    rms_norm,
    l2_normalize,
    cross_entropy,
    row_max,
    cumsum,
    row_mean,
]
