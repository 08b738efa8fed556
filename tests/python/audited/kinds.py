"""A suite for test_audit.py to audit. Each comparison ends with the verdict that it should get."""

import ctypes
import os
import unittest
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

os.environ["TRITON_INTERPRET"] = "1"
import triton  # noqa: E402
import triton.language as tl  # noqa: E402

close = partial(assert_close, atol=0.1, rtol=0.1)
extension = ctypes.CDLL(os.environ["EXTENSION"])
GIVEN = torch.randn(8, 64, generator=torch.Generator().manual_seed(1))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def plain(x):
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


# ---- One norm, as a kernel of each kind ----


@triton.jit
def normalise_rows(x, y, eps, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    row = tl.load(x + at).to(tl.float32)
    tl.store(y + at, row / tl.sqrt(tl.sum(row * row, 0) / N + eps))


def launched(x, eps):
    y = torch.empty_like(x)
    normalise_rows[(len(x),)](x, y, eps, N=x.shape[1])
    return y


def launched_in_place(x, eps):
    y = x.clone()
    normalise_rows[(len(x),)](y, y, eps, N=x.shape[1])
    return y


def extended(x, eps, make=torch.empty_like):
    y = make(x)
    pointers = (ctypes.c_void_p(t.data_ptr()) for t in (x, y))
    extension.normalise(*pointers, *x.shape, ctypes.c_float(eps))
    return y


def by_hand(x, eps):
    return x / ((x * x).sum(-1, keepdim=True) / x.shape[-1] + eps).sqrt()


@torch.library.custom_op("audited::norm", mutates_args=())
def custom(x: torch.Tensor, eps: float) -> torch.Tensor:
    return by_hand(x, eps)


@torch.library.custom_op("audited::norm_into", mutates_args=("y",))
def custom_into(x: torch.Tensor, y: torch.Tensor, eps: float) -> None:
    y.copy_(by_hand(x, eps))


def mutating(x, eps):
    y = torch.zeros_like(x)
    custom_into(x, y, eps)
    return y


class Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, eps, inner=by_hand, gain=1):
        ctx.save_for_backward(x)
        ctx.inner, ctx.gain = inner, gain
        return inner(x, eps)

    @staticmethod
    def backward(ctx, dy):
        (x,) = ctx.saved_tensors
        y, scale = ctx.inner(x, 1e-6), (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
        return (dy - ctx.gain * y * (dy * y).mean(-1, keepdim=True)) * scale, None, None, None


class ThroughNumPy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, eps):
        x = x.numpy()
        return torch.from_numpy(x / np.sqrt((x * x).mean(-1, keepdims=True) + np.float32(eps)))


KINDS = {
    "triton": launched,
    "triton in place": launched_in_place,
    "extension": extended,
    "extension into zeros": partial(extended, make=torch.zeros_like),
    "custom op": custom,
    "mutating op": mutating,
    "autograd": Norm.apply,
    "numpy": ThroughNumPy.apply,
    "compiled": torch.compile(by_hand),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_kernel_on_either_side(kind):
    x = torch.randn(8, 64) * 3 + 1
    a = plain(x)
    b, c = KINDS[kind](x, 1e-6), KINDS[kind](x, 1e-2)
    assert_close(a, b)  # right second
    assert torch.allclose(b.double().cpu()[2:, ::2], a[2:, ::2].double())  # right first
    np.testing.assert_allclose(a.numpy()[1], c.numpy()[1], atol=0.1)  # wrong second


@pytest.mark.parametrize("inner", [by_hand, launched, extended])
def test_gradients(inner):
    source, dy = torch.randn(2, 8, 64)
    x, y, z = (source.clone().requires_grad_() for _ in range(3))
    plain(x).backward(dy)
    Norm.apply(y, 1e-6, inner).backward(dy)
    Norm.apply(z, 1e-6, inner, 1.01).backward(dy)
    close(x.grad, y.grad)  # right second
    close(z.grad, x.grad)  # wrong first


def test_a_compiled_gradient():
    x = torch.randn(8, 64, requires_grad=True)
    compiled = torch.compile(lambda x: x.sin() * x.exp())
    gradients = [torch.autograd.grad(y.sum(), x) for y in (x.sin() * x.exp(), compiled(x))]
    assert_close(*gradients)  # right second


def test_a_gradient_that_is_zeroed_between_the_sides():
    x, dy = torch.randn(8, 64, requires_grad=True), torch.randn(8, 64)
    Norm.apply(x, 1e-6, launched).backward(dy)
    first = x.grad.clone()
    x.grad.zero_()
    plain(x).backward(dy)
    close(x.grad, first)  # right second


# ---- Noise ----


def running_sum(x):
    total = torch.zeros_like(x[0])
    for row in x:
        total += row
    return total


def test_noise_is_told_from_a_mistake():
    x = torch.randn(4096)
    y = torch.empty_like(x)
    extension.tanh_through_exp(ctypes.c_void_p(x.data_ptr()), ctypes.c_void_p(y.data_ptr()), 4096)
    close(x.tanh(), y)  # noisy second


def test_a_narrow_accumulator():
    x = torch.randn(256, 128).half()
    assert_close(running_sum(x), x.sum(0), atol=1, rtol=0)  # imprecise first
    assert_close(x.sum(0), running_sum(x), atol=1, rtol=0)  # imprecise second


def test_a_kernel_is_not_excused_a_type_that_it_rounds_to_inside():
    def rounding(x):
        return by_hand(x, 1e-6).half().float()

    x = torch.randn(8, 64)
    close(rounding(x), plain(x))  # imprecise first


def test_the_test_may_round_for_the_kernel_alone():
    x = torch.randn(8, 64)
    close(plain(x), launched(x.half(), 1e-6).float())  # right second


def test_a_reference_that_tolcal_cannot_trace():
    x = torch.randn(64)
    angles = torch.outer(torch.arange(33.0).double(), torch.arange(64.0).double()) * torch.pi / 32

    def cosines(x):
        return angles.cos().float() @ x

    close(cosines(x), torch.fft.rfft(x).real)  # right|noisy first
    close(cosines(x) * 1.01, torch.fft.rfft(x).real)  # wrong first


# ---- Where the inputs come from ----


@pytest.fixture
def leaves():
    source = torch.randn(8, 64)
    return source.clone().requires_grad_(), source.clone().requires_grad_()


def test_fixtures_that_the_test_changes(leaves):
    x, y = leaves
    with torch.no_grad():
        x *= 2
        y *= 2
    dy = torch.randn(8, 64)
    plain(x).backward(dy)
    Norm.apply(y, 1e-6, by_hand, 1.01).backward(dy)
    close(x.grad, y.grad)  # wrong second


@pytest.mark.parametrize("kernel", [launched, extended, by_hand])
@pytest.mark.parametrize(
    "make",
    [
        lambda: GIVEN,
        lambda: torch.from_numpy(np.random.default_rng().random((8, 64), np.float32)),
        lambda: torch.linspace(-3, 3, 512).view(8, 64),
        lambda: torch.nn.Linear(64, 8).weight.detach() * 9,
    ],
    ids=["global", "unseeded", "linspace", "module"],
)
def test_inputs(make, kernel):
    x = make()
    close(kernel(x, 1e-6), plain(x))  # right first
    close(kernel(x, 1e-2), plain(x))  # wrong first


def test_an_input_that_the_kernel_forgets():
    x, bias = torch.randn(8, 64), torch.randn(64) * 0.01
    close(launched(x, 1e-6), plain(x) + bias)  # wrong first


def test_inputs_that_are_drawn_twice():
    def run(function):
        torch.manual_seed(3)
        return function((torch.randn(8, 64) * 0.3).half())

    close(run(plain), run(partial(launched, eps=1e-6)))  # right second
    close(run(plain), run(partial(launched, eps=1e-3)))  # wrong second


def test_a_reference_that_fills_a_buffer():
    x, expected = torch.randn(8, 64), torch.empty(8, 64)
    for i in range(8):
        torch.mul(x[i], (x[i].square().mean() + 1e-6).rsqrt(), out=expected[i])
    close(launched(x, 1e-6), expected)  # right first


def test_both_sides_scaled_by_the_reference():
    x = torch.randn(8, 64)
    expected = plain(x)
    scale = expected.abs().amax(-1, keepdim=True)
    close(launched(x, 1e-6) / scale, expected / scale)  # right|noisy first
    close(launched(x, 1e-6).double() / 3, by_hand(x.double(), 1e-6) / 3)  # right first


@torch.library.custom_op("audited::dropout", mutates_args=())
def dropout(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    mask = torch.rand_like(x) < 0.7
    return x * mask / 0.7, mask


def test_a_reference_that_takes_the_kernels_mask():
    x = torch.randn(8, 64)
    y, mask = dropout(x)
    close(torch.where(mask, x / 0.7, 0), y)  # right second


def test_modules_and_their_statistics():
    x, norm = torch.randn(64, 8), torch.nn.BatchNorm1d(8)
    expected = norm(x)

    def by_columns(x):
        return by_hand((x - x.mean(0)).T, 1e-5).T * norm.weight + norm.bias

    close(by_columns(x), expected)  # right first


def test_attention():
    q, k, v = torch.randn(3, 1, 2, 32, 16)

    def attention(q, k, v):
        return (q @ k.mT / 4).softmax(-1) @ v

    close(attention(q, k, v), F.scaled_dot_product_attention(q, k, v))  # right first


@torch.inference_mode()
def test_inference_mode_and_numbers():
    x = torch.randn(8, 64)
    close(F.rms_norm(x, (64,), eps=1e-6), launched(x, 1e-6))  # right second
    close(plain(x)[0, 0].item(), launched(x, 1e-6)[0, 0].item())  # right second
    copies = [y.numpy().astype(float) for y in (plain(x), launched(x, 1e-2))]
    np.testing.assert_allclose(*copies, rtol=0.1)  # wrong second


# ---- Ways to compare ----


def assert_ratio(label, reference, result, ratio):
    assert (result - reference).norm() < ratio * reference.norm(), label


def assert_hidden(x, y):
    __tracebackhide__ = True
    close(x, y)


def test_helpers():
    x = torch.randn(8, 64)
    assert_ratio("norm", plain(x), launched(x, 1e-2), 0.1)  # wrong second
    assert_hidden({"y": [launched(x, 1e-6)]}, {"y": [plain(x)]})  # right first


class TestCase(unittest.TestCase):
    def test_a_method(self):
        x = torch.randn(8, 64)
        self.assertTrue(launched(x, 1e-2).allclose(plain(x), 0.1))  # wrong first


@pytest.mark.xfail(strict=True)
def test_a_comparison_that_fails():
    x = torch.randn(8, 64)
    assert_close(launched(x, 1e-2), plain(x))  # wrong first


# ---- What cannot be judged ----


GOLDEN = plain(GIVEN).tolist()


def test_no_guesses():
    x = torch.randn(8, 64)
    y = launched(x, 1e-6)
    close(launched(GIVEN, 1e-6), torch.tensor(GOLDEN))  # unjudged stored
    close(torch.tensor(GOLDEN), plain(GIVEN))  # unjudged stored
    close(y, torch.from_numpy(by_hand(x, 0).numpy() + 0))  # unjudged outside PyTorch
    close(y, custom(x, 1e-6))  # unjudged neither side
    close(torch.tensor([0.5, 0.1]), torch.tensor([0.5, 0.1]))  # unjudged either side
    close(y, launched(x, 1e-6))  # unjudged itself
    close(y, y.clone())  # unjudged kernel's own
    close(y.square().mean(-1), torch.ones(8))  # unjudged no input in common
    close((x * 16).round() / 16, x)  # unjudged round trip
    close(x * 2 / 2, x)  # unjudged round trip
    close(y.to_sparse(), plain(x).to_sparse())  # unjudged sparse
    close(y, plain(x) + 1e-3 * torch.randn(8, 64))  # unjudged random
    assert not torch.allclose(y, plain(x) * 2)  # unjudged meant to differ
    np.testing.assert_allclose(np.float32(0.1) * np.ones(3), 0.1)  # unjudged


def test_that_cannot_be_run_twice(request):
    assert not hasattr(request.node, "has_run")
    request.node.has_run = True
    x = torch.randn(8, 64)
    close(extended(x, 1e-4), plain(x))  # undecided again
    close(extended(x, 1e-1), plain(x))  # wrong first
    close(launched(x, 1e-4), plain(x))  # wrong first


@pytest.fixture
def solved():
    x = torch.randn(8, 64)
    return x, plain(x)


@pytest.mark.parametrize(
    "kind", ["triton", "triton in place", "custom op", "mutating op", "autograd"]
)
def test_a_fixture_that_computes_the_reference(solved, kind):
    x, y = solved
    close(y, KINDS[kind](x, 1e-2))  # wrong second


def test_too_large_to_follow():
    x = torch.randn(2048, 1024)
    for _ in range(16):
        x = x + 1
    close(x[:8].exp2(), 2 ** x[:8])  # unjudged too large


def test_nothing_has_left_a_trace():
    drawn = torch.randn(8, 64, generator=torch.Generator().manual_seed(1))
    assert GIVEN.tolist() == drawn.tolist()


def test_what_is_no_comparison_of_floats():
    assert_close(torch.arange(3), torch.arange(3))
    torch.autograd.gradcheck(torch.sin, torch.randn(3, dtype=torch.float64, requires_grad=True))


class Detached(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.tanh()

    @staticmethod
    def backward(ctx, dy):
        return torch.zeros_like(dy)


def test_a_backward_pass_that_gives_zeros():
    x = torch.randn(8, 64, requires_grad=True)
    (ours,), (theirs,) = (torch.autograd.grad(f(x).mean(), x) for f in (Detached.apply, torch.tanh))
    torch.testing.assert_close(ours, theirs, atol=0.01, rtol=0)  # wrong first


def test_lists_of_numbers():
    x = torch.randn(8, 64)
    np.testing.assert_allclose(Detached.apply(x).tolist(), x.tanh().tolist())  # right first


# ---- Comparisons that prove nothing ----


def test_vacuous_comparisons():
    x = torch.randn(8, 64, requires_grad=True)
    Norm.apply(x, 1e-2).sum().backward()
    actual = x.grad
    plain(x).sum().backward()
    close(actual, x.grad)  # unjudged one array
    x = torch.randn(8, 64)
    normalise_rows[(len(x),)](x, x, 1e-2, N=64)
    close(x, plain(x))  # unjudged overwrote
    close((-x.abs() - 1).sqrt(), (-x.abs() - 2).sqrt(), equal_nan=True)  # unjudged NaN


# ---- Arithmetic that compares ----


def relative_error(a, b):
    return ((a - b).norm() / b.norm()).item()


def assert_verbose(a, b, atol, rtol):
    mismatched = (a - b).abs() > atol + rtol * b.abs()
    count = mismatched.sum().item()
    if count >= 1:
        raise AssertionError(f"{count} differ")


def assert_pairs(*pairs):
    for a, b in pairs:
        assert (a - b).abs().max() < 0.1


def test_comparisons_by_hand():
    x = torch.randn(8, 64)
    good, bad, ref, half = custom(x, 1e-6), custom(x, 1e-2), plain(x), plain(x.half())
    print("this is no comparison:", (half - ref).abs().max().item())
    assert (bad - ref).abs().max() < 0.1  # wrong first
    assert (ref - good).abs().max().item() <= 1e-3  # right second
    assert ((bad - ref).abs() / (ref.abs() + 1e-3)).max() < 0.1  # wrong first
    assert (good - ref).abs().max() <= 2 * (half - ref).abs().max()  # right first
    assert (good - ref).abs().max().item() <= 2 * (half - ref).abs().max().item()  # right first
    assert torch.isclose(bad, ref, atol=0.1).float().mean().item() > 0.99  # wrong first
    assert relative_error(bad, ref) < 0.1  # wrong first
    error = F.mse_loss(good, ref).item()  # right first
    assert error < 1e-6
    assert_verbose(bad, ref, 0.1, 0.1)  # wrong first
    assert_pairs((good, ref), (good.neg(), ref.neg()))  # right first
    assert np.allclose(bad.numpy(), ref.numpy(), atol=0.1)  # wrong first
    np.testing.assert_array_almost_equal(good.numpy(), ref.numpy(), 4)  # right first
    assert (bad - ref).abs().mean() > 1e-4  # unjudged meant to differ
    assert (bad - ref).abs().mean().item() > 1e-4


def test_a_loss_and_a_test_of_convergence_are_no_comparisons():
    x = torch.rand(64) + 1
    root = x
    while ((better := (root + x / root) / 2) - root).abs().max() > 1e-3:
        root = better
    losses = [(root - x).square().mean().item()]
    print(losses)


class Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, keep):
        return x * (torch.rand_like(x) < 0.7) * (1 / keep)


@pytest.mark.parametrize("kernel", [Dropout.apply, lambda x, keep: dropout(x)[0] * (0.7 / keep)])
def test_a_mask_that_is_read_from_the_kernels_output(kernel):
    x = torch.randn(8, 64)
    y, z = kernel(x, 0.7), kernel(x, 0.701)
    close(x * (y != 0) / 0.7, y)  # right|noisy second
    close(x * (z != 0) / 0.7, z)  # wrong second


@torch.library.custom_op("audited::gram", mutates_args=())
def gram(x: torch.Tensor, gain: float) -> torch.Tensor:
    return x @ x.T * gain


def test_a_kernel_is_replayed_under_its_autocast():
    x = torch.randn(32, 64)
    with torch.autocast("cpu"):
        y, z = gram(x, 1), gram(x, 1.01)
    assert_close(y.float(), x @ x.T, atol=1, rtol=0.1)  # right|noisy first
    assert_close(z.float(), x @ x.T, atol=1, rtol=0.1)  # wrong first


@pytest.mark.tolcal(approximation=1e-3)
def test_an_approximation():
    x = torch.randn(8, 512)
    close(F.gelu(x, approximate="tanh"), F.gelu(x))  # approximate first
    close(F.gelu(x) * 1.01, F.gelu(x))  # wrong first


@pytest.mark.tolcal(precision="f16")
def test_a_precision():
    x = torch.randn(8, 64)
    close(custom(x, 1e-6).half().float(), plain(x))  # right|noisy first


@pytest.mark.tolcal(skip="it is a sketch")
def test_a_skip():
    x = torch.randn(8, 64)
    close(custom(x, 1e-2), plain(x))  # unjudged a sketch
