"""A small library of kernels, with four planted bugs that its tests all miss."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_rows(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * n + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < n
    # Bug: the padding should be -inf. As it is, a width of 1,023 has one more term in its sum.
    row = tl.load(x + at, mask=inside, other=0.0).to(tl.float32)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, weights / tl.sum(weights, 0), mask=inside)


def softmax(x):
    y, (rows, n) = torch.empty_like(x), x.shape
    softmax_rows[(rows,)](x, y, n, BLOCK=triton.next_power_of_2(n))
    return y


@triton.jit
def swiglu_blocks(gate, up, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    g = tl.load(gate + at, mask=at < n).to(tl.float32)
    tl.store(y + at, g * tl.sigmoid(g) * tl.load(up + at, mask=at < n).to(tl.float32), mask=at < n)


def swiglu(gate, up):
    y = torch.empty_like(gate)
    swiglu_blocks[(triton.cdiv(y.numel(), 4096),)](gate, up, y, y.numel(), BLOCK=4096)
    return y


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        scale = torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6)
        ctx.save_for_backward(x * scale, scale, weight)
        return x * scale * weight

    @staticmethod
    def backward(ctx, dy):
        unit, scale, weight = ctx.saved_tensors
        along = (dy * weight * unit).sum(-1, keepdim=True) / (unit.shape[-1] - 1)  # Bug: not - 1
        return (dy * weight - unit * along) * scale, (dy * unit).sum(0)


@torch.library.custom_op("example::matmul", mutates_args=())
def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    total = a.new_zeros(a.shape[0], b.shape[1])  # Bug: the accumulator should be f32
    for k in range(0, a.shape[1], 8):
        total += a[:, k : k + 8] @ b[k : k + 8]
    return total


def gelu(x):
    inner = 0.7978845608 * (x + 0.04715 * x**3)  # Bug: the constant is 0.044715
    return 0.5 * x * (1 + torch.tanh(inner))


def row_sums(x):
    return x.unflatten(-1, (-1, 32)).sum(-2).sum(-1)
