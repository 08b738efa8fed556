"""A suite on the stand-in device, with no doubles. Its comments are as in kinds.py."""

import ctypes
import os
from functools import partial

import pytest
import stand_in
import tolcal
import torch
import torch.nn.functional as F

DEVICE = stand_in.register(has_doubles=False)
close = partial(torch.testing.assert_close, atol=0.1, rtol=0.1)
extension = ctypes.CDLL(os.environ["EXTENSION"])


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(8, 64, device=DEVICE)


def test_checks_need_no_doubles(x):
    tolcal.assert_close(F.silu(x), F.silu, x)
    tolcal.assert_top_k(x.topk(3).indices, lambda x: x * 0.1, x)
    tolcal.assert_kernel(lambda x: x * (1 / (1 + (-x).exp())), F.silu, x.half(), gradients=True)
    tolcal.assert_kernel(lambda x: x * x.sigmoid(), F.silu, (x * 0.02).half(), vary="all")
    assert tolcal.check_kernel(lambda x: x * (1.01 * x).sigmoid(), F.silu, x).verdict == "wrong"
    assert tolcal.check_kernel(torch.fft.rfft, torch.fft.rfft, x).verdict == "right"
    assert not tolcal.check_kernel(lambda x: torch.fft.rfft(x) * 1.001, torch.fft.rfft, x).passed


def test_both_sides_draw_the_same_dropout(x):
    state = torch.standin.get_rng_state()
    tolcal.assert_kernel(F.dropout, F.dropout, x)
    assert not tolcal.check_kernel(lambda x: F.dropout(x) * 1.01, F.dropout, x).passed
    assert torch.standin.get_rng_state().tolist() == state.tolist()


def test_a_model(x):
    def build():
        torch.manual_seed(1)
        return torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.LayerNorm(32), torch.nn.GELU())

    model = build().to(DEVICE)
    tolcal.assert_model(model, build(), x)
    model[1].eps = 1e-3
    assert tolcal.check_model(model, build(), x).first_bad == "1"


def extended(x, eps):
    y = torch.empty_like(x)
    pointers = (ctypes.c_void_p(t.data_ptr()) for t in (x, y))
    extension.normalise(*pointers, *x.shape, ctypes.c_float(eps))
    return y


def test_a_block_that_already_holds_the_result(x):
    expected = F.rms_norm(x, (64,), eps=1e-6)

    def twice(eps):
        address = extended(x, eps).data_ptr()
        y = extended(x, eps)
        assert y.data_ptr() == address
        return y

    close(expected, twice(1e-6))  # right second
    close(expected, twice(1e-1))  # wrong second


class Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, gain):
        ctx.save_for_backward(x)
        ctx.gain = gain
        return x.tanh()

    @staticmethod
    def backward(ctx, dy):
        return dy * ctx.gain / ctx.saved_tensors[0].cosh() ** 2, None


def test_a_backward_pass_on_the_devices_thread(x):
    x.requires_grad_()
    results = x.tanh(), Tanh.apply(x, 1), Tanh.apply(x, 1.01)
    (a,), (b,), (c,) = (torch.autograd.grad(y.sum(), x) for y in results)
    close(a, b)  # right second
    close(a, c)  # wrong second


@torch.library.custom_op("on_device::gram", mutates_args=())
def gram(x: torch.Tensor, gain: float) -> torch.Tensor:
    return x @ x.T * gain


def test_the_devices_autocast(x):
    with torch.autocast(DEVICE, torch.float16):
        y, z = gram(x, 1), gram(x, 1.01)
    assert y.dtype == torch.float16
    close(y.float(), x @ x.T)  # right|noisy first
    close(z.float(), x @ x.T)  # wrong first
