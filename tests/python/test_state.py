"""A check leaves no trace in the user's tensors, objects or PyTorch itself."""

import os
import signal
import threading

import pytest
import tolcal
import torch
import torch.nn.functional as F
from tolcal._rerun.computation import Computation
from torch import nn


@pytest.mark.parametrize("earlier_steps", [0, 2])
@pytest.mark.parametrize("foreach", [False, True])
def test_an_optimiser_keeps_its_state(earlier_steps, foreach):
    weights, gradient = torch.randn(2, 200)
    ours, theirs = (nn.Parameter(weights.clone()) for _ in "ab")
    first, second = (torch.optim.AdamW([p], foreach=foreach) for p in (ours, theirs))
    ours.grad, theirs.grad = gradient.clone(), gradient.clone()
    for _ in range(earlier_steps):
        first.step(), second.step()

    def step():
        second.step()
        second.zero_grad()
        return theirs

    first.step()
    tolcal.assert_close(ours, step)
    assert torch.equal(theirs.grad, gradient) and len(second.state) == bool(earlier_steps)
    assert torch.equal(step(), ours)


def test_gradients_data_and_versions_stay():
    w, x = nn.Parameter(torch.randn(50)), torch.randn(50)
    gradient = w.grad = torch.ones(50)
    pending, before, address = (w * w * x).sum(), w.detach().clone(), w.data_ptr()

    def reference(x):
        (w * x.mul_(2)).sum().backward()
        with torch.no_grad():
            w.add_(w.grad)
        w.data = w.data * 3
        w.grad = None
        return w.requires_grad_(False)

    tolcal.assert_close((before + 1 + 2 * x) * 3, reference, x)
    assert w.grad is gradient and gradient.eq(1).all() and w.requires_grad
    assert w.data_ptr() == address and torch.equal(w, before)
    pending.backward()  # which checks the versions of w and x


def test_a_generator_of_the_users_does_not_advance(default_device):
    generator, x = torch.Generator(default_device).manual_seed(5), torch.randn(64)
    state = generator.get_state()
    y = x + torch.randn(64, generator=generator)
    generator.set_state(state)
    tolcal.assert_close(y, lambda x: x + torch.randn(64, generator=generator), x)
    tolcal.check(y, lambda x: x + torch.randn(64, generator=generator.manual_seed(6)), x)
    assert torch.equal(generator.get_state(), state)


@pytest.mark.parametrize("last", [torch.sin, lambda x: torch.fft.fft(x).real])
def test_a_buffer_that_is_bound_anew_is_put_back(last):
    class Averaging(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", torch.ones(64))

        def forward(self, x):
            self.mean = 0.75 * self.mean + 0.25 * x.mean(0)
            return last(x * self.mean)

    module = Averaging()
    before = module.mean
    tolcal.assert_kernel(lambda x: last(x * (0.75 + 0.25 * x.mean(0))), module, torch.randn(16, 64))
    assert module.mean is before and (before == 1).all()


def test_a_fused_optimiser_is_refused_by_name():
    weight = nn.Parameter(torch.ones(8))
    weight.grad = torch.ones(8)
    optimiser = torch.optim.SGD([weight], lr=0.5, fused=True)
    with pytest.raises(NotImplementedError, match="_fused_sgd_"):
        tolcal.check(torch.ones(8) / 2, lambda: optimiser.step() or weight)
    assert (weight == 1).all()


def test_a_lazy_module_is_refused_and_stays_lazy():
    module, x = nn.LazyLinear(8), torch.randn(16, 64)
    with pytest.raises(ValueError, match="lazy module"):
        tolcal.check(torch.randn(16, 8), module, x)
    tolcal.assert_close(module(x), module, x)


def test_the_state_is_restored_after_an_error():
    x = torch.zeros(8)
    with pytest.raises(ZeroDivisionError):
        tolcal.check(x + 1, lambda x: x.add_(1) + 1 / 0, x)
    assert not x.any() and x._version == 0


def doubling_backend(graph, _):
    return lambda *inputs: [2 * y for y in graph(*inputs)]


@pytest.mark.parametrize("fullgraph", [False, True])
def test_a_compiled_reference_is_compiled_again_afterwards(fullgraph):
    def f(x):
        return x.sin() + 1

    torch.compiler.reset()
    x, compiled = torch.randn(32), torch.compile(f, backend=doubling_backend, fullgraph=fullgraph)
    for _ in range(2):
        tolcal.assert_close(f(x), compiled, x)
        assert not tolcal.check(compiled(x), f, x).passed


@pytest.mark.on_a_cpu
def test_another_thread_sees_nothing_of_a_check():
    attention, layer, x = F.scaled_dot_product_attention, nn.LSTM(4, 4), torch.randn(3, 1, 4)
    seen = []

    def look():
        doubled = torch.compile(lambda x: x + 1, backend=doubling_backend)(torch.zeros(1))
        seen.append((F.scaled_dot_product_attention, torch.backends.mkldnn.enabled, doubled.item()))
        tolcal.assert_close(x.exp(), torch.exp, x)

    def reference(x):
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        return layer(x)[0]

    tolcal.assert_close(layer(x)[0], reference, x)
    assert seen == [(attention, True, 2)]


@pytest.mark.on_a_cpu
@pytest.mark.parametrize("request_number", [1, 2, 9])
def test_ctrl_c_while_the_library_works_is_not_lost(monkeypatch, request, request_number):
    answer, answers = Computation._answer, []

    def answer_and_interrupt(self, trial):
        answers.append(answer(self, trial))
        if len(answers) == request_number:
            threading.Timer(0.001, os.kill, (os.getpid(), signal.SIGINT)).start()
        return answers[-1]

    monkeypatch.setattr(Computation, "_answer", answer_and_interrupt)
    x = torch.randn(1 << 20)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with pytest.raises(KeyboardInterrupt):
        tolcal.check(x.exp(), torch.exp, x)
        threading.Event().wait(5)
    assert "libtolcal" not in [thread.name for thread in threading.enumerate()]


def test_each_side_of_a_gradient_has_its_own_inputs():
    class Overwriting(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            y = x.exp()
            ctx.slope = x.data.copy_(y)
            return y

        @staticmethod
        def backward(ctx, dy):
            return dy.mul_(ctx.slope)

    x = torch.randn(20, 30).T
    before = x.clone()
    tolcal.assert_gradients(Overwriting.apply, torch.exp, x)
    tolcal.assert_gradients(torch.exp, torch.Tensor.exp_, x)
    assert torch.equal(x, before)
