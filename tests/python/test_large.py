"""Checks that are too large to play whole, or that touch little of a large tensor."""

import sys

import numpy as np
import pytest
import tolcal
import torch
import torch.nn.functional as F
from tolcal._rerun import resources, slices
from tolcal._rerun.player import Program
from tolcal._torch import devices


@pytest.fixture
def largest_step(monkeypatch):
    sizes, play = [], Program._play_step

    def counted(self, step, *rest):
        sizes.append(step.result.storage.size)
        play(self, step, *rest)

    monkeypatch.setattr(Program, "_play_step", counted)
    return lambda: max(sizes)


def written_out(q, k, v):
    scores = q @ k.mT / 4
    scores.masked_fill_(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), -torch.inf)
    return scores.softmax(-1) @ v


def loss(q, k, v):
    logits = F.linear(q.flatten(0, 2), k[0, 0]).float()
    return F.cross_entropy(logits, torch.arange(len(logits)) % 7, reduction="none")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("reference", [F.scaled_dot_product_attention, written_out, loss])
def test_slices_give_what_the_whole_does(monkeypatch, largest_step, reference, dtype):
    inputs = torch.randn(3, 2, 101, 3, 16).to(dtype).transpose(2, 3).unbind()
    y = reference(*inputs)
    with monkeypatch.context() as patched:
        patched.setattr(slices, "slice_size", lambda _: 3000)
        sliced = tolcal.check(y, reference, *inputs)
        assert largest_step() <= 101 * 101  # the mask; the scores have six times as many
        y[(-1,) * y.ndim] += 1
        assert not tolcal.check(y, reference, *inputs).passed
    whole = tolcal.check(reference(*inputs), reference, *inputs)
    assert sliced.passed and whole.passed
    np.testing.assert_allclose(sliced.reference, whole.reference, rtol=1e-11, atol=1e-13)
    assert sliced.allowance.mean() == pytest.approx(whole.allowance.mean(), rel=0.15)


def by_slice(cache, k, slots):
    cache[:, 70] = k.sin()
    return cache


def by_index(cache, k, slots):
    cache = cache.clone()
    cache[torch.arange(4), slots] = k.sin()
    return cache


def by_index_copy(cache, k, slots):
    return cache.index_copy(1, slots[:1], k.sin()[:, None])


def by_scatter(cache, k, slots):
    return cache.scatter_(1, slots.view(4, 1, 1).expand(4, 1, 64), k.sin()[:, None])


@pytest.mark.parametrize("append", [by_slice, by_index, by_index_copy, by_scatter])
def test_a_cache_costs_what_is_touched_and_is_all_judged(largest_step, append):
    def decode(cache, k, slots):
        cache = append(cache, k, slots)
        return cache, (cache[:, :80].float() @ k.float()[:, :, None]).half()

    inputs = (
        torch.randn(4, 8192, 64).half(),
        torch.randn(4, 64).half(),
        torch.tensor([70, 3, 9, 70]),
    )
    before = inputs[0].clone()
    cache, scores = decode(before.clone(), *inputs[1:])
    report = tolcal.check((cache, scores), decode, *inputs)
    assert report.passed and largest_step() < 30000 and torch.equal(inputs[0], before)
    assert np.abs(report.reference[0] - cache.cpu().numpy()).max() < 1e-3
    assert report.allowance[0].shape == cache.shape
    for place in (0, 70, 5), (3, 8191, 63):
        wrong = cache.clone()
        wrong[place] += 0.125
        assert tolcal.check((wrong, scores), decode, *inputs).passes == (False, True)


@pytest.mark.on_a_cpu
def test_a_check_that_cannot_fit_says_what_to_shrink(monkeypatch, largest_step):
    monkeypatch.setattr(resources, "free_bytes", lambda _: 1e8)
    x = torch.randn(4000, 4)

    def mixed(x):
        return (x @ x.T).exp().sum(0)

    with pytest.raises(
        MemoryError, match=r"test_large.py:\d+ \((exp|mm)\), of shape \[4000, 4000\]"
    ):
        tolcal.check(mixed(x), mixed, x)
    with pytest.raises(MemoryError, match=r"judging an output of shape \[4000, 4000\]"):
        tolcal.check(x @ x.T, lambda x: x @ x.T, x)
    with pytest.raises(ValueError, match="empty"):
        largest_step()


def test_fewer_reruns_at_a_time_give_the_same_verdicts(monkeypatch):
    monkeypatch.setattr(resources, "COMFORTABLE_BYTES", 0)
    monkeypatch.setattr(resources, "free_bytes", lambda _: 2e6)
    x, w = torch.randn(2, 64, 64).bfloat16()
    tolcal.assert_close((x @ w).tanh() @ w, lambda x, w: (x @ w).tanh() @ w, x, w)
    assert not tolcal.check((x @ w).tanh() @ w * 1.03, lambda x, w: (x @ w).tanh() @ w, x, w).passed


def test_a_long_check_shows_progress_on_a_terminal_alone(monkeypatch, capsys):
    monkeypatch.setattr("tolcal._host.progress.QUIET_SECONDS", -1)
    monkeypatch.setattr(sys, "__stderr__", sys.stderr)
    x = torch.randn(8)
    tolcal.assert_close(x.exp(), torch.exp, x)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    tolcal.assert_close(x.exp(), torch.exp, x)
    assert capsys.readouterr().err == "\r\033[Ktolcal: reruns 1 to 8, 100%\r\033[K"


def test_a_device_with_no_doubles_is_rerun_on_the_host(monkeypatch):
    monkeypatch.setattr(devices, "has_doubles", lambda _: False)
    used, play = set(), Program._play_step

    def watched(self, step, memory, trial):
        play(self, step, memory, trial)
        used.update(x.exact.device.type for x in memory.values())

    monkeypatch.setattr(Program, "_play_step", watched)
    x = torch.randn(8, 40)

    def reference(x):
        return (x + torch.arange(40.0, device=x.device)).softmax(-1)

    tolcal.assert_close(reference(x), reference, x)
    assert used == {"cpu"}
