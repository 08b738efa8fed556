"""What a report says of a failure, and of a pass."""

import pickle
import re

import numpy as np
import pytest
import tolcal
import torch
import torch.nn.functional as F
from tolcal._rerun.player import Player


def in_parts(a, b, size, dtype, rounds_total):
    total = 0
    for x, y in zip(a.split(size, 1), b.split(size), strict=True):
        part = x.float() @ y.float()
        total = (total + part).to(dtype).float() if rounds_total else total + part.to(dtype).float()
    return total


def activated(a, b):
    return F.gelu((a.float() @ b.float()) / 32).to(a.dtype)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "size, rounds_total, cause",
    [(512, False, "partials"), (128, False, "partials"), (32, True, "accumulator")],
)
def test_narrow_sums_are_named_through_an_activation(dtype, size, rounds_total, cause):
    a, b = torch.randn(48, 1024).to(dtype), torch.randn(1024, 48).to(dtype)
    y = F.gelu(in_parts(a, b, size, dtype, rounds_total) / 32).to(dtype)
    assert tolcal.check(y, activated, a, b).causes == [cause]


def test_a_split_that_no_replay_has_and_the_advice_for_it():
    a, b = torch.randn(48, 3000).bfloat16(), torch.randn(3000, 48).bfloat16()
    y = in_parts(a, b, 640, torch.bfloat16, False).bfloat16()
    report = tolcal.check(y, torch.matmul, a, b)
    assert report.causes == ["partials"] and 'split_k=4, partial="bf16"' in report.text
    advised = tolcal.check(y, torch.matmul, a, b, split_k=4, partial="bf16")
    hidden = float(re.search(r"would hide an error of up to (\S+) of", report.text)[1])
    assert advised.passed and hidden == pytest.approx(advised.resolution, rel=0.1)


def test_a_cast_is_named_by_its_input_or_its_line():
    def reference(x, w):
        h = x.exp()
        return (h * w).sum(-1)

    line = reference.__code__.co_firstlineno + 1
    x, w = torch.randn(2, 200, 64)
    assert "bf16 of the input w" in tolcal.check(reference(x, w.bfloat16()), reference, x, w).text
    assert (
        "f16 of the inputs"
        in tolcal.check(reference(x.half().float(), w.half()), reference, x, w).text
    )
    report = tolcal.check((x.exp().half() * w).sum(-1), reference, x, w)
    assert f"f16 of the result of test_reports.py:{line} (exp)" in report.text


def padded_variance(x):
    mean = x.mean(-1, keepdim=True)
    variance = (F.pad(x, (0, 1)) - mean).square().sum(-1, keepdim=True) / x.shape[-1]
    return (x - mean) * torch.rsqrt(variance + 1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_a_bug_is_offered_no_excuse(seed):
    torch.manual_seed(seed)
    x, (q, k, v) = torch.randn(96, 511), torch.randn(3, 1, 2, 700, 64).bfloat16()
    attend = F.scaled_dot_product_attention
    for y, reference, inputs in [
        (padded_variance(x), lambda x: F.layer_norm(x, (511,)), (x,)),
        (F.gelu(x, approximate="tanh"), F.gelu, (x,)),
        (x.sigmoid() + 2e-6 * x, torch.sigmoid, (x,)),
        (attend(q, k[..., 1:, :], v[..., 1:, :]), attend, (q, k, v)),
        (q[..., 1:] @ k[..., 1:].mT, lambda q, k: q @ k.mT, (q, k)),
    ]:
        report = tolcal.check(y, reference, *inputs)
        assert not report.passed and report.causes == [], report.text


def test_a_failure_leads_with_its_size():
    x = torch.randn(4000).bfloat16()
    errors = 1 + torch.randn(4000) / 100
    small, large = (tolcal.check((x * e).bfloat16(), torch.clone, x) for e in (errors, -errors))
    assert re.match(
        r"  The RMS error is 0\.0\d+ .* or [56]\.\d+ roundings to bf16", small.text.split("\n")[1]
    )
    assert small.relative_error == pytest.approx(0.01, rel=0.1)
    assert "assert_kernel" in small.text and "assert_kernel" not in large.text


@pytest.mark.on_a_cpu
def test_pytorchs_own_failure_is_put_down_to_its_op():
    def reference(x):
        y = x * 2
        return y.log_softmax(-1).neg()

    x = torch.randn(64, 8).bfloat16() * 3
    text = tolcal.check(reference(x), reference, x).text
    line = reference.__code__.co_firstlineno + 2
    assert "PyTorch's own result for this reference fails as well" in text
    assert f"at fault is test_reports.py:{line} (log_softmax)" in text
    assert "PyTorch's own" not in tolcal.check(x.exp() * 2, torch.exp, x).text


def test_the_resolution_of_every_output_and_of_one():
    def rope(x, cosines, sines):
        return x * cosines + x.roll(16, -1) * sines

    angles = torch.outer(torch.arange(20.0), torch.rand(32))  # the first position is exact
    inputs = [x.bfloat16() for x in (torch.randn(4, 20, 32), angles.cos(), angles.sin())]
    y = rope(*inputs)
    report = tolcal.check(y, rope, *inputs)
    assert report.resolution > 2**-12 and "One output alone could be off by" in report.text
    sizes = np.maximum(abs(report.reference), report.reference.std())
    assert report.single_resolution == pytest.approx((report.allowance / sizes).max(), rel=0.15)
    assert report.single_resolution > 5 * report.resolution


def test_the_last_rounding_takes_no_headroom():
    x = torch.randn(50000).bfloat16()
    report = tolcal.check(x.float().exp().bfloat16(), torch.exp, x)
    assert report.headroom < 1.01 and report.noise_headroom > 3


def test_causes_are_sought_only_when_they_are_read(monkeypatch):
    plays, play = [], Player.play
    monkeypatch.setattr(Player, "play", lambda *args: plays.append(0) or play(*args))
    x = torch.randn(64, 64)
    y = x.half().float().exp()
    first, second, third = (tolcal.check(y, torch.exp, x) for _ in range(3))
    assert not first.passed and len(plays) == 3
    assert first.causes == ["extra-rounding"] and len(plays) > 3
    assert pickle.loads(pickle.dumps(second)).text == first.text
    x.zero_()
    assert third.causes == [] and "a tensor has changed" in third.text


def test_two_tensors_alone_are_told_what_to_write():
    x = torch.randn(10)
    with pytest.raises(AssertionError, match=r"assert_close\(actual, reference, \*inputs\)"):
        tolcal.assert_close(x.exp(), x.double().exp())
