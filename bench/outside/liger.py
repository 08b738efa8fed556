"""Liger's norms, activations and losses. No width is a power of two, so that masks matter."""

import torch
import torch.nn.functional as F
from liger_kernel import ops  # type: ignore[import-untyped, import-not-found, unused-ignore]
from torch import Tensor

from .base import Case, Draw, Family, edits

ROWS, WIDTH, CLASSES = 12, 200, 300
EPS = 1e-6


def _rms_normed(x: Tensor) -> Tensor:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + EPS)


def rms_norm(draw: Draw) -> Case:
    return Case(
        lambda x, w: ops.LigerRMSNormFunction.apply(x, w, EPS),
        lambda x, w: _rms_normed(x) * w,
        (draw.normal(ROWS, WIDTH), draw.normal(WIDTH, scale=0.2, mean=1)),
        edits(
            "liger_kernel.ops.rms_norm",
            ("mean over n - 1", "axis=0) / n_cols", "axis=0) / (n_cols - 1)"),
            ("backward mean over the block", "-(1 / n_cols)", "-(1 / BLOCK_SIZE)"),
        ),
    )


def add_rms_norm(draw: Draw) -> Case:
    return Case(
        lambda x, r, w: ops.LigerFusedAddRMSNormFunction.apply(x, r, w, EPS),
        lambda x, r, w: (_rms_normed(x + r) * w, x + r),
        (draw.normal(ROWS, WIDTH), draw.normal(ROWS, WIDTH), draw.normal(WIDTH, scale=0.2, mean=1)),
        edits(
            "liger_kernel.ops.fused_add_rms_norm",
            ("norm before the residual", "tl.sum(S_row * S_row", "tl.sum(S_row * X_row * 2"),
            ("a factor of rstd lost", "rstd_row * rstd_row * rstd_row", "rstd_row * rstd_row"),
        ),
    )


def layer_norm(draw: Draw) -> Case:
    return Case(
        lambda x, w, b: ops.LigerLayerNormFunction.apply(x, w, b, EPS),
        lambda x, w, b: F.layer_norm(x, (WIDTH,), w, b, EPS),
        (draw.normal(ROWS, WIDTH, mean=0.2), draw.normal(WIDTH, mean=1), draw.normal(WIDTH)),
        edits(
            "liger_kernel.ops.layer_norm",
            ("padding in the variance", "tl.where(mask, X_centered, 0.0)", "X_centered"),
            (
                "backward mean over the block",
                "(wdy, axis=0) / n_cols",
                "(wdy, axis=0) / BLOCK_SIZE",
            ),
        ),
    )


def group_norm(draw: Draw) -> Case:
    return Case(
        lambda x, w, b: ops.LigerGroupNormFunction.apply(x, w, b, 6, 2, EPS),
        lambda x, w, b: F.group_norm(x, 2, w, b, EPS),
        (draw.normal(1, 6, 100, mean=0.2), draw.normal(6, mean=1), draw.normal(6)),
        edits(
            "liger_kernel.ops.group_norm",
            ("variance about zero", "hidden_size) - (m * m)", "hidden_size)"),
            ("backward mean over one channel", "c2 = c2 / N", "c2 = c2 / hidden_size"),
        ),
    )


def poly_norm(draw: Draw) -> Case:
    return Case(
        lambda x, w, b: ops.LigerPolyNormFunction.apply(x, w, b, EPS),
        lambda x, w, b: sum(w[i] * _rms_normed(x ** (3 - i)) for i in range(3)) + b,
        # The sixth power of a larger value would overflow in f16.
        (draw.normal(ROWS, WIDTH, scale=0.8), draw.normal(3, scale=0.1, mean=0.3), draw.normal()),
        edits(
            "liger_kernel.ops.poly_norm",
            ("mean over the block", "X_pow1, axis=0) / n_cols", "X_pow1, axis=0) / BLOCK_SIZE"),
            ("wrong norm for a weight", "dW1_acc += rstd_2", "dW1_acc += rstd_1"),
        ),
    )


def dynamic_tanh(draw: Draw) -> Case:
    if draw.device == "cpu":  # its backward pass knows only accelerators; this one has a default
        vars(ops.dyt).update(infer_device=lambda: "npu", get_npu_core_count=lambda: 4)
    vectors = draw.normal(WIDTH, mean=1), draw.normal(WIDTH)
    return Case(
        ops.LigerDyTFunction.apply,
        lambda x, alpha, gamma, beta: gamma * torch.tanh(alpha * x) + beta,
        (draw.normal(ROWS, WIDTH), draw.normal(1, scale=0.05, mean=0.6), *vectors),
        edits(
            "liger_kernel.ops.dyt",
            ("input clamped", "tanh(alpha * x)", "tanh(alpha * tl.minimum(x, 2.5))"),
            (
                "last column out of a sum",
                "tl.sum(x * tmp, 0)",
                "tl.sum(x * tmp * (col < N - 1), 0)",
            ),
        ),
    )


def softmax(draw: Draw) -> Case:
    return Case(
        ops.LigerSoftmaxFunction.apply,
        lambda x: x.softmax(-1),
        (draw.normal(ROWS, WIDTH, scale=2),),
        edits(
            "liger_kernel.ops.softmax",
            ("last column out of the sum", "d = tl.sum(e,", "d = tl.sum(e * (offs < n_cols - 1),"),
            ("backward sum unweighted", "tl.sum(dy * y, axis=0)", "tl.sum(dy, axis=0) / n_cols"),
        ),
    )


def sparsemax(draw: Draw) -> Case:
    def formula(x: Tensor) -> Tensor:
        ranks = torch.arange(1, WIDTH + 1, device=x.device)
        thresholds = (x.sort(descending=True).values.cumsum(-1) - 1) / ranks
        return (x - thresholds.amax(-1, keepdim=True)).relu()

    return Case(
        lambda x: ops.LigerSparsemaxFunction.apply(x, -1),
        formula,
        (draw.normal(ROWS, WIDTH, scale=0.3),),
        edits(
            "liger_kernel.ops.sparsemax",
            ("ranks from two", "(offs + 1).to", "(offs + 2).to"),
            ("small outputs left out", "o_val > 0.0", "o_val > 0.01"),
        ),
    )


def swiglu(draw: Draw) -> Case:
    return Case(
        ops.LigerSiLUMulFunction.apply,
        lambda a, b: F.silu(a) * b,
        (draw.normal(ROWS, WIDTH), draw.normal(ROWS, WIDTH)),
        edits(
            "liger_kernel.ops.swiglu",
            ("last column masked", "col_offsets < n_cols", "col_offsets < n_cols - 1"),
            ("sigmoid's slope", "silu_a * (1 - sig_a)", "silu_a * (1 - sig_a * sig_a)"),
        ),
    )


def geglu(draw: Draw) -> Case:
    return Case(
        ops.LigerGELUMulFunction.apply,
        lambda a, b: F.gelu(a, approximate="tanh") * b,
        (draw.normal(ROWS, WIDTH), draw.normal(ROWS, WIDTH)),
        edits(
            "liger_kernel.ops.geglu",
            ("digits swapped", "0.7978845608028654", "0.7798845608028654"),
            ("cube's slope", "3 * 0.044715", "2 * 0.044715"),
        ),
    )


def rope(draw: Draw) -> Case:
    def rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        first, second = x.chunk(2, -1)
        return x * cos + torch.cat((-second, first), -1) * sin

    angles = (torch.arange(12.0)[:, None] * 1e4 ** (-torch.arange(24) / 24)).repeat(1, 2)
    tables = (f(angles)[None].to(draw.device, draw.dtype) for f in (torch.cos, torch.sin))
    return Case(
        ops.LigerRopeFunction.apply,
        lambda q, k, cos, sin: (rotated(q, cos, sin), rotated(k, cos, sin)),
        (draw.normal(1, 3, 12, 48), draw.normal(1, 1, 12, 48), *tables),
        edits(
            "liger_kernel.ops.rope",
            ("last position wraps", "cos_row_idx = pid % sl", "cos_row_idx = pid % (sl - 1)"),
            ("backward sign", "k_tile_2 * cos_row - k_tile_1", "k_tile_2 * cos_row + k_tile_1"),
        ),
    )


def cross_entropy(draw: Draw) -> Case:
    return Case(
        lambda x, y: ops.LigerCrossEntropyFunction.apply(x, y, None, -100, 0.0, 0.1)[0],
        lambda x, y: F.cross_entropy(x, y, label_smoothing=0.1),
        (draw.normal(ROWS, CLASSES, scale=3), draw.classes(CLASSES, ROWS)),
        edits(
            "liger_kernel.ops.cross_entropy",
            (
                "smoothing over the block",
                "label_smoothing / n_cols",
                "label_smoothing / BLOCK_SIZE",
            ),
            ("target not smoothed", "dx_y += label_smoothing", "dx_y += 0.0"),
        ),
    )


def capped_cross_entropy(draw: Draw) -> Case:
    def kernel(x: Tensor, y: Tensor) -> Tensor:
        results = ops.LigerCrossEntropyFunction.apply(x, y, None, -100, 0.0, 0.0, "sum", 30.0)
        return results[0]  # type: ignore[no-any-return]

    return Case(
        kernel,
        lambda x, y: F.cross_entropy(30 * torch.tanh(x / 30), y, reduction="sum"),
        (draw.normal(ROWS, CLASSES, scale=2), draw.classes(CLASSES, ROWS)),
        edits(
            "liger_kernel.ops.cross_entropy",
            ("cap's slope left out", "(1 - intermediate * intermediate)", "1.0"),
            ("no cap in the sum", "X_block = softcap * tanh(X_block / softcap)", "pass"),
        ),
    )


def linear_cross_entropy(draw: Draw) -> Case:
    return Case(
        lambda x, w, y: ops.LigerFusedLinearCrossEntropyFunction.apply(x, w, y)[0],
        lambda x, w, y: F.cross_entropy(x @ w.T, y),
        (draw.normal(ROWS, 48), draw.normal(100, 48, scale=0.15), draw.classes(100, ROWS)),
        edits(
            "liger_kernel.ops.cross_entropy",
            ("mean over n + 1", "X_block / n_non_ignore", "X_block / (n_non_ignore + 1)"),
            ("target counted twice", "X_offsets != y, exp_block", "X_offsets >= 0, exp_block"),
        ),
    )


def _log_probabilities(draw: Draw) -> tuple[Tensor, Tensor]:
    student, teacher = draw.wide(2, ROWS, CLASSES).log_softmax(-1)
    return draw.trained(student), teacher.to(draw.dtype)


def kl_divergence(draw: Draw) -> Case:
    student, teacher = _log_probabilities(draw)
    return Case(
        ops.LigerKLDivLossFunction.apply,
        lambda x, target: F.kl_div(x, target, reduction="batchmean"),
        (student, teacher.exp()),
        edits(
            "liger_kernel.ops.kl_div",
            ("floor too high", "tl.maximum(y_true, eps)", "tl.maximum(y_true, 1e-3)"),
            ("last class masked", "offsets < n_cols", "offsets < n_cols - 1"),
        ),
    )


def js_divergence(draw: Draw) -> Case:
    def formula(x: Tensor, y: Tensor) -> Tensor:
        mixture = ((x.exp() + y.exp()) / 2).log()
        return (x.exp() * (x - mixture) + y.exp() * (y - mixture)).sum() / (2 * len(x))

    return Case(
        ops.LigerJSDFunction.apply,
        formula,
        _log_probabilities(draw),
        edits(
            "liger_kernel.ops.jsd",
            ("eps in a logarithm", "tl.log(M_shifted)", "tl.log(M_shifted + 1e-2)"),
            ("gradient's weight", "dX = one_minus_beta_Q *", "dX = beta_P *"),
        ),
    )


FAMILIES: list[Family] = [
    rms_norm,
    add_rms_norm,
    layer_norm,
    group_norm,
    poly_norm,
    dynamic_tanh,
    softmax,
    sparsemax,
    swiglu,
    geglu,
    rope,
    cross_entropy,
    capped_cross_entropy,
    linear_cross_entropy,
    kl_divergence,
    js_divergence,
]
