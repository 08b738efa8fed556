"""check_kernel sees all that a call does, takes real modules, and says when it cannot tell."""

import collections
import copy
import dataclasses
import types

import ml_dtypes
import numpy as np
import pytest
import tolcal
import torch
import torch.nn.functional as F
from torch import nn

BF16 = torch.bfloat16
PASSING = "right", "noisy"
pytestmark = pytest.mark.filterwarnings("ignore::tolcal.ToleranceWarning")


def verdict(*args, **words):
    return tolcal.check_kernel(*args, **words).verdict


def times(kernel, factor):
    return lambda *inputs: kernel(*inputs) * factor


# ---- A poor reference excuses nothing ----


@pytest.mark.on_a_cpu
def test_a_reference_that_stalls_overflows_or_reads_its_type():
    x = np.random.default_rng(1).random((16, 2048))

    def shares(x):
        return x / x.sum(1, keepdims=True)

    def in_f32(function):
        return lambda x: function(x.astype("f")).astype(x.dtype)

    stalling = x.astype(ml_dtypes.bfloat16)
    assert verdict(in_f32(shares), shares, stalling) in PASSING
    assert verdict(lambda x: in_f32(shares)(x) * x.dtype.type(2), shares, stalling) == "wrong"
    overflowing = (x * 99).astype("f2")
    assert not tolcal.check_kernel(np.zeros_like, shares, overflowing).passed

    def guarded(x):
        return x / (abs(x) + np.finfo(x.dtype).eps)

    report = tolcal.check_kernel(np.sign, guarded, (x / 200).astype("f2"))
    assert report.verdict == "undecided" and "another function in double" in report.text


# ---- Containers ----


@dataclasses.dataclass(frozen=True)
class Frozen:
    x: torch.Tensor


Named = collections.namedtuple("Named", "x")
CONTAINERS = {
    "dataclass": (Frozen, lambda c: c.x),
    "namedtuple": (Named, lambda c: c.x),
    "namespace": (lambda x: types.SimpleNamespace(x=x), lambda c: c.x),
    "ordered": (lambda x: collections.OrderedDict(x=[x]), lambda c: c["x"][0]),
    "deque": (lambda x: collections.deque([x]), lambda c: c[0]),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_arrays_in_a_container_are_copied_nudged_and_compared(name):
    (wrap, unwrap), x = CONTAINERS[name], torch.randn(48, 48).half()
    before = x.clone()

    def kernel(given, gain=1):
        return wrap(unwrap(given).mul_(gain / (1 + (-unwrap(given)).exp())))

    def reference(given):
        return wrap(F.silu(unwrap(given)))

    assert verdict(kernel, reference, wrap(x)) == "noisy"
    assert verdict(lambda given: kernel(given, 1.01), reference, wrap(x)) == "wrong"
    assert x.equal(before)


def test_a_container_that_hides_its_arrays_is_refused():
    with pytest.raises(TypeError, match="hides its arrays"):
        tolcal.check_kernel(next, next, iter([torch.ones(3)]))


# ---- What a call does beside its result ----


def test_a_kernel_that_is_right_only_once():
    total, by_address = torch.zeros(16), {}
    x = torch.randn(16, 32)
    assert verdict(lambda x: total.add_(x.amax(1)), lambda x: x.amax(1), x) == "wrong"
    assert verdict(lambda x: by_address.setdefault(x.data_ptr(), x.exp()), torch.exp, x) == "wrong"


def test_state_is_compared_and_a_kernels_own_change_is_reported():
    def step(rate):
        def run(x, average):
            average.lerp_(x, rate)
            return x * 2

        return run

    inputs = torch.randn(99), torch.randn(99)
    assert verdict(step(0.1), step(0.1), *inputs) == "right"
    assert tolcal.check_kernel(step(0.11), step(0.1), *inputs).outputs["input 1"] == "wrong"
    report = tolcal.check_kernel(lambda x: x.exp_().clone(), torch.exp, inputs[0])
    assert report.passed and "changes input 0" in report.text


def test_writes_beside_an_array_are_found_and_alignment_is_kept():
    x, addresses = torch.randn(9, 64)[1:, 1:33], set()

    def spilling(x, offset):
        addresses.add(x.data_ptr() % 256)
        y = torch.empty(8, 32).copy_(x)
        target = y if offset > 99 else x
        if offset:
            torch.empty(0).set_(
                target.untyped_storage(), target.storage_offset() + offset, (1,)
            ).zero_()
        return y

    assert verdict(lambda x: spilling(x, 0), torch.clone, x) == "right"
    assert addresses == {x.data_ptr() % 256}
    for offset, where in (32, "input 0"), (8 * 32, "output"):
        text = tolcal.check_kernel(lambda x, k=offset: spilling(x, k), torch.clone, x).text
        assert f"writes outside the elements of {where}" in text


@pytest.mark.on_a_cpu
def test_poison_changes_no_flag_and_compiles_nothing_again():
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    def kernel(x):
        assert not torch.are_deterministic_algorithms_enabled()
        torch.empty(4, dtype=torch.uint4)
        return compiled(x)

    compiled, x = torch.compile(lambda x: x.sin() * 2, backend=backend), torch.randn(64)
    compiled(x)
    assert verdict(kernel, lambda x: x.sin() * 2, x) == "right" and len(graphs) == 1


def test_an_input_counts_only_as_far_as_it_matters():
    def reference(x, small):
        return x + 1e-4 * small.float()

    inputs = torch.randn(64, 64), torch.randn(64, 64).half()
    assert verdict(lambda *x: reference(*x).half().float(), reference, *inputs) == "imprecise"
    assert verdict(lambda x, small: x + (1e-2 * small).float() / 100, reference, *inputs) in PASSING


# ---- Correct kernels, each beside a small mistake ----


def layers():
    return nn.Sequential(nn.Linear(48, 96), nn.SiLU(), nn.Linear(96, 48))


def a_cast_copy():
    model = layers()
    return (
        copy.deepcopy(model).to(BF16),
        lambda x: model(x.float()),
        torch.randn(24, 48).to(BF16),
        {},
    )


def autocast():
    model = layers()

    def kernel(x):
        with torch.autocast(x.device.type, torch.float16):
            return model(x)

    return kernel, model, torch.randn(24, 48), {"precision": "f16"}


def tf32():
    w = torch.randn(96, 48)

    def cut(x):
        return (x.view(torch.int32) & -8192).view(torch.float32)

    return lambda x: cut(x) @ cut(w), lambda x: x @ w, torch.randn(24, 96), {"precision": "tf32"}


def a_folded_norm():
    model = nn.Sequential(nn.Linear(48, 32), nn.BatchNorm1d(32))
    model(torch.randn(64, 48) * 3)
    model.eval().half()
    return nn.utils.fuse_linear_bn_eval(*model), model, torch.randn(24, 48).half(), {}


def small_values():
    return lambda x: x * x.sigmoid(), F.silu, (torch.randn(48, 200) * 0.03).to(BF16), {}


def int8_with_an_outlier():
    w, x = torch.randn(128, 48), torch.randn(24, 128)
    x[:, 7] *= 40

    def kernel(x):
        blocks = x.view(-1, 32)
        step = blocks.abs().amax(1, keepdim=True) / 127
        return ((blocks / step).round() * step).view_as(x) @ w

    return kernel, lambda x: x @ w, x, {"precision": "int8"}


def integers_alone():
    def reference(counts):
        return (counts.float() / 37 + 0.3).log().half()

    return (
        lambda counts: (counts.half() / 37 + 0.3).log(),
        reference,
        torch.randint(999, (40, 40)),
        {},
    )


@pytest.mark.parametrize(
    "case",
    [
        a_cast_copy,
        autocast,
        tf32,
        a_folded_norm,
        small_values,
        int8_with_an_outlier,
        integers_alone,
    ],
)
def test_a_correct_kernel_passes_and_a_small_mistake_in_it_fails(case):
    kernel, reference, x, words = case()
    weights = [w.clone() for w in getattr(kernel, "parameters", list)()]
    tolcal.assert_kernel(kernel, reference, x, **words)
    assert verdict(times(kernel, 1.02), reference, x, **words) == "wrong"
    assert all(map(torch.equal, weights, getattr(kernel, "parameters", list)()))


def test_nan_from_an_input_is_a_match():
    x = torch.randn(8, 8)
    x[2, 3] = torch.nan
    assert verdict(lambda x: x.clamp(-1, 1), F.hardtanh, x) == "right"
    assert verdict(lambda x: x.nan_to_num().clamp(-1, 1), F.hardtanh, x) == "wrong"


# ---- Undecided, approximate, and no verdict at all ----


def test_refused_nudges_are_undecided_and_say_what_would_settle_it():
    x = torch.randn(64, 64)

    def fussy(given):
        if not given.equal(x):
            raise ValueError("not the given values")
        return given.tanh() * (1 + 1e-5)

    report = tolcal.check_kernel(fussy, torch.tanh, x)
    assert (report.verdict, report.passed) == ("undecided", False) and "still" in report.text


def test_an_approximation_passes_only_if_it_is_stated():
    def polynomial(x):
        return 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x / 24)))

    x = torch.rand(64, 64) - 0.5
    assert verdict(polynomial, torch.exp, x) == "wrong"
    assert verdict(polynomial, torch.exp, x, approximation=3e-4) == "approximate"
    assert verdict(times(polynomial, 1.002), torch.exp, x, approximation=3e-4) == "wrong"


def test_running_out_of_memory_is_an_error():
    calls = []

    def kernel(x):
        calls.append(1)
        if len(calls) > 1:
            raise torch.OutOfMemoryError("no room")
        return x.exp()

    with pytest.raises(torch.OutOfMemoryError):
        tolcal.check_kernel(kernel, torch.exp, torch.randn(8))


def test_a_failure_is_short_and_names_an_edge():
    def kernel(x):
        y = x.tanh()
        y[-1] *= 1.01
        y[:, -1] *= 1.01
        return y

    lines = tolcal.check_kernel(kernel, torch.tanh, torch.randn(40, 50)).text.splitlines()
    assert len(lines) <= 7 and "last row" in lines[0] and "last column" in lines[0]
    assert "actual" in lines[1] and "precision" not in "".join(lines)


def test_an_f32_module_is_the_reference_for_bf16_inputs_as_it_is():
    reference = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.LayerNorm(64))
    kernel, x = copy.deepcopy(reference).bfloat16(), torch.randn(32, 64).bfloat16()
    assert tolcal.check_kernel(kernel, reference, x)
    kernel[1].eps = 0.01
    assert verdict(kernel, reference, x) == "wrong"
