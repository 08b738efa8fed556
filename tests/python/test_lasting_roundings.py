"""Roundings that the nudges leave as they were are no mistakes, and excuse none."""

import pytest
import tolcal
import torch
import torch.nn.functional as F
from flash_attention import BF16, attention, flash, qkv


def verdict(*args, **words):
    return tolcal.check_kernel(*args, **words).verdict


@pytest.mark.parametrize("change", [torch.sign, torch.round, lambda x: x * 8])
def test_few_valued_and_hot_inputs(change):
    inputs = [change(x) for x in qkv()]
    assert tolcal.check_kernel(flash, attention, *inputs)
    assert not tolcal.check_kernel(lambda q, k, v: flash(q, k, v) * 1.01, attention, *inputs)


@pytest.mark.parametrize("scale", [0.03, 0.1])
def test_weights_that_no_nudge_moves_by_a_step(scale):
    q, k, v = torch.randn(3, 4, 100, 64).to(BF16)
    inputs = q * scale, k * scale, v
    assert verdict(lambda *x: attention(*x, BF16), attention, *inputs) == "noisy"

    assert verdict(lambda *x: (flash(*x).float() * 1.004).to(BF16), attention, *inputs) == "wrong"


def test_what_lasts_of_the_references_own_roundings_is_excused():
    weights = torch.randn(2000)

    def reference(x):
        return x * weights.to(BF16) * torch.finfo(x.dtype).eps  # a call with doubles would mislead

    def kernel(x):
        return (x.to(BF16) * weights.to(BF16)).float() * 2**-23

    assert verdict(kernel, reference, torch.randn(2000), precision=BF16) == "noisy"


def test_vary_does_not_fail_a_rounding_that_stands_still():
    x = torch.randn(32, 256).to(BF16)
    report = tolcal.check_kernel(lambda x: x * x.sigmoid(), F.silu, x, vary=True)
    assert report.passed and "1/128: noisy" in report.text
    clamped = tolcal.check_kernel(lambda x: x * x.clamp(-5, 5).sigmoid(), F.silu, x, vary=True)
    assert clamped.verdict == "wrong" and clamped.variant == "inputs times 4"


def test_an_input_of_powers_of_two_beside_one_that_moves():
    def by_indexing(taps, scale):
        return taps[(torch.arange(31)[:, None] - torch.arange(31)).abs()] * scale

    def by_fft(taps, scale):
        circle = torch.fft.fft(torch.cat([taps, taps[1:].flip(0)]))
        return torch.fft.ifft(circle * torch.fft.fft(torch.eye(31), 61)).real[:, :31] * scale

    inputs = F.pad(torch.tensor([1, 0.5, 0.25]), (0, 28)), torch.rand(31) + 0.5
    tolcal.assert_kernel(by_fft, by_indexing, *inputs)
    assert verdict(lambda *x: by_fft(*x) + 1e-6, by_indexing, *inputs) == "wrong"
