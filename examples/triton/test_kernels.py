"""Three Triton kernels, each tested in one line, and each caught with a bug planted in it."""

import pytest
import tolcal
import torch
import torch.nn.functional as F

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).half().to(DEVICE)


@triton.jit
def softmax_kernel(x, y, width, BLOCK: tl.constexpr, BUG: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * width + columns
    padding = 0.0 if BUG else -float("inf")
    row = tl.load(x + places, columns < width, padding).to(tl.float32)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + places, weights / tl.sum(weights, 0), columns < width)


def softmax(x, bug=False):
    """The bug gives the padding a weight."""
    y = torch.empty_like(x)
    softmax_kernel[(len(x),)](x, y, x.shape[1], triton.next_power_of_2(x.shape[1]), bug)
    return y


@triton.jit
def matmul_kernel(a, b, c, n, k: tl.constexpr, BLOCK: tl.constexpr, BUG: tl.constexpr):
    within = tl.arange(0, BLOCK)
    rows = tl.program_id(0) * BLOCK + within[:, None]
    columns = tl.program_id(1) * BLOCK + within[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, BLOCK):
        left = tl.load(a + rows * k + start + within[None, :])
        right = tl.load(b + (start + within[:, None]) * n + columns)
        total += tl.dot(left, right)
        if BUG:
            total = total.to(tl.float16).to(tl.float32)
    tl.store(c + rows * n + columns, total)


def matmul(a, b, bug=False):
    """The bug keeps the running sum in f16."""
    c = a.new_empty(len(a), b.shape[1])
    matmul_kernel[(len(a) // 32, b.shape[1] // 32)](a, b, c, b.shape[1], len(b), 32, bug)
    return c


@triton.jit
def attention_kernel(
    q,
    k,
    v,
    y,
    keys: tl.constexpr,
    scale,
    SIZE: tl.constexpr,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr,
):
    within, channels = tl.arange(0, BLOCK), tl.arange(0, SIZE)[None, :]
    places = (tl.program_id(0) * BLOCK + within[:, None]) * SIZE + channels
    queries = tl.load(q + places)
    top = tl.full((BLOCK,), -float("inf"), tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    sums = tl.zeros((BLOCK, SIZE), tl.float32)
    for start in range(0, keys, BLOCK):
        exists = start + within < keys
        tile = (start + within[:, None]) * SIZE + channels
        scores = tl.dot(queries, tl.trans(tl.load(k + tile, exists[:, None], 0.0))) * scale
        if not BUG:
            scores = tl.where(exists[None, :], scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        values = tl.load(v + tile, exists[:, None], 0.0)
        sums = sums * shrink[:, None] + tl.dot(weights.to(tl.float16), values)
        total = total * shrink + tl.sum(weights, 1)
        top = new_top
    tl.store(y + places, sums / total[:, None])


def attention(q, k, v, bug=False):
    """The bug gives a weight to the keys that fill up the last block."""
    y = torch.empty_like(q)
    attention_kernel[(len(q) // 32,)](q, k, v, y, len(k), q.shape[1] ** -0.5, q.shape[1], 32, bug)
    return y


CASES = {
    "softmax": (softmax, lambda x: x.softmax(-1), [(16, 1020)]),
    "matmul": (matmul, torch.matmul, [(64, 512), (512, 96)]),
    "attention": (attention, F.scaled_dot_product_attention, [(64, 32), (1021, 32), (1021, 32)]),
}


@pytest.mark.parametrize("name", CASES)
def test_the_kernel_is_right(name):
    kernel, reference, shapes = CASES[name]
    inputs = [randn(*shape).roll(i, 0) for i, shape in enumerate(shapes)]
    tolcal.assert_close(kernel(*inputs), reference, *inputs)


@pytest.mark.parametrize("name", CASES)
def test_a_bug_is_caught(name):
    kernel, reference, shapes = CASES[name]
    inputs = [randn(*shape).roll(i, 0) for i, shape in enumerate(shapes)]
    with pytest.raises(AssertionError, match="FAILED"):
        tolcal.assert_close(kernel(*inputs, bug=True), reference, *inputs)
