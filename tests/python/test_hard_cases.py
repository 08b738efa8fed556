"""Kernels of the kinds that public bug reports describe, and inputs that strain a check."""

import pytest
import tolcal
import torch
import torch.nn.functional as F


def assert_sorted_out(reference, inputs, correct, broken):
    for y in correct:
        tolcal.assert_close(y, reference, *inputs)
    assert [tolcal.check(y, reference, *inputs).passed for y in broken] == [False] * len(broken)


def test_keys_that_only_fill_the_last_tile_get_no_weight():
    q, k, v = (torch.randn(1, 1, n, 64).bfloat16() for n in (96, 2001, 2001))
    attend = F.scaled_dot_product_attention
    filled = (F.pad(x, (0, 0, 0, 47)) for x in (k, v))
    assert_sorted_out(attend, (q, k, v), [attend(q, k, v)], [attend(q, *filled)])


def test_a_scale_one_percent_off_shows_among_large_scores():
    q, k, v = torch.randn(3, 1, 3, 200, 32).bfloat16()
    attend, q = F.scaled_dot_product_attention, q * 4
    assert_sorted_out(attend, (q, k, v), [attend(q, k, v)], [attend(q, k, v, scale=1.01 / 32**0.5)])


def test_one_token_through_a_wide_layer():
    def mlp(x, up, down, activation=F.silu):
        return activation(x @ up) @ down

    x, up, down = torch.randn(1, 1024), torch.randn(1024, 3000) / 32, torch.randn(3000, 1024) / 55
    inputs = x, up, down = x.bfloat16(), up.bfloat16(), down.bfloat16()
    broken = [mlp(*inputs, F.gelu), mlp(x, up[:, :-24], down[:-24]), mlp(*inputs) * 1.03]
    assert_sorted_out(mlp, inputs, [mlp(*inputs)], broken)


@pytest.mark.filterwarnings("ignore::tolcal.ToleranceWarning")
def test_a_variance_in_one_pass_far_from_zero():
    x = 100 + torch.rand(4, 32) / 50
    mean = x.mean(1, keepdim=True)
    sound = (x - mean).square().mean(1, keepdim=True)
    cancelled = (x.square().mean(1, keepdim=True) - mean.square()).abs()
    right, wrong = ((x - mean) / (variance + 1e-5).sqrt() for variance in (sound, cancelled))
    assert_sorted_out(lambda x: F.layer_norm(x, (32,)), (x,), [right], [wrong])


def test_a_long_sum_of_halves_may_round_its_terms_or_not():
    a, b = torch.randn(2, 6, 300_000).half()
    terms = a.float() + b.float()
    correct = [terms.sum(1).half(), terms.half().float().sum(1).half()]
    assert_sorted_out(lambda a, b: (a + b).sum(1), (a, b), correct, [terms[:, 2048:].sum(1).half()])


@pytest.mark.filterwarnings("ignore::tolcal.ToleranceWarning")
def test_a_row_that_is_all_masked_cannot_hold_just_anything():
    scores, mask = torch.randn(6, 100), torch.tensor([0, 0, -1e9, 0, 0, -1e9])[:, None]
    y = (scores + mask).softmax(1)
    junk = y.where(mask == 0, 1e20)
    assert_sorted_out(lambda s, m: (s + m).softmax(1), (scores, mask), [y], [junk])


def test_an_exponential_that_overflows_on_the_way_to_zero():
    def gate(x):
        return x / (torch.exp(-x) + 1)

    x = torch.arange(-110, 15, 0.037)
    assert_sorted_out(gate, (x,), [gate(x), x * x.sigmoid()], [gate(x) * 1.0001])
