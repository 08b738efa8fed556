"""vary="all": the kinds of variant, the report, and a candidate that is not trusted."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tolcal
import torch
import torch.nn.functional as F

pytestmark = pytest.mark.filterwarnings("ignore::tolcal.ToleranceWarning")


def norm(x):
    return F.layer_norm(x, x.shape[-1:])


def one_pass_norm(x):
    mean = x.mean(-1, keepdim=True)
    return (x - mean) * ((x * x).mean(-1, keepdim=True) - mean * mean + 1e-5).rsqrt()


def whole_tiles(x):
    return x[:, : x.shape[1] // 16 * 16].sum(1)


def scatter(x, rows):
    return torch.zeros_like(x).index_add(0, rows, x)


def scatter_without_atomics(x, rows):
    return torch.zeros_like(x).index_put((rows,), x)


def dense(x):
    return x.as_strided(x.shape, (x.shape[1], 1))


# Each is right on its example.
BUGS = {
    "scale": (lambda x: x.exp() / x.exp().sum(1, True), lambda x: x.softmax(1)),
    "sign": (lambda x: x.amax(1).clamp_min(0), lambda x: x.amax(1)),
    "offset": (one_pass_norm, norm),
    "outlier": (lambda x: x.clamp(-9, 9) * 2, lambda x: x * 2),
    "zeros": (lambda x: x / x.norm(dim=1, keepdim=True), F.normalize),
    "special": (lambda x: torch.where(x > 0, x, 0), torch.relu),
    "layout": (lambda x: dense(x) * 2, lambda x: x * 2),
    "size": (whole_tiles, lambda x: x.sum(1)),
    "repeats": (scatter_without_atomics, scatter),
}


def example(kind):
    return torch.randn(24, 64), *[torch.randperm(24)] * (kind == "repeats")


@pytest.mark.parametrize("kind", BUGS)
def test_each_kind_finds_its_bug(kind):
    (kernel, reference), inputs = BUGS[kind], example(kind)
    tolcal.assert_kernel(kernel, reference, *inputs)
    report = tolcal.check_kernel(kernel, reference, *inputs, vary=[kind])
    assert not report.passed and report.variant.startswith(kind)
    assert not tolcal.check_kernel(kernel, reference, *report.inputs.args).passed
    tolcal.assert_kernel(reference, reference, *inputs, vary="all")


@pytest.mark.parametrize(
    "kernel, variant",
    [
        (lambda a, b: a[:, :512] @ b[:512], "length 64 made"),
        (lambda a, b: (a @ b) * (torch.arange(b.shape[1]) < len(a)), "alone"),
    ],
)
def test_a_long_axis_and_lengths_that_were_equal_by_chance(kernel, variant):
    a, b = torch.randn(16, 64), torch.randn(64, 16)
    assert variant in tolcal.check_kernel(kernel, torch.mm, a, b, vary="size").variant


def test_a_length_well_short_of_a_block():
    def tree_of_up_to_128_lanes(x):
        lanes = min(x.shape[1], 128)
        sums = F.pad(x, (0, -x.shape[1] % lanes)).reshape(len(x), -1, lanes).sum(1)
        while half := sums.shape[1] // 2:
            sums = sums[:, :half] + sums[:, half : 2 * half]
        return sums[:, 0]

    x = torch.randn(8, 512)
    report = tolcal.check_kernel(tree_of_up_to_128_lanes, lambda x: x.sum(1), x, vary=["size"])
    assert report.variant == "size: length 512 made 45"


def test_more_heads_of_queries_than_of_keys_and_values():
    def attention(spread):
        def run(q, k, v):
            assert k.shape == v.shape
            return (q @ spread(k, len(q) // len(k)).mT).softmax(-1) @ spread(v, len(q) // len(k))

        return run

    kernel = attention(lambda x, times: x.repeat(times, 1, 1))
    reference = attention(lambda x, times: x.repeat_interleave(times, 0))
    report = tolcal.check_kernel(kernel, reference, *torch.randn(3, 4, 10, 8), vary=["size"])
    assert report.variant == "size: axis 0 of input 0 alone made 8"


@pytest.mark.parametrize("kind", ["sign", "offset"])
def test_an_example_with_one_sign(kind):
    x = torch.rand(24, 64)
    tolcal.assert_kernel(*BUGS[kind], x)
    assert tolcal.check_kernel(*BUGS[kind], x, vary=[kind]).variant.startswith(kind)
    tolcal.assert_kernel(lambda x: x.log2() * np.log(2), torch.log, x + 0.1, vary=[kind])


@pytest.mark.parametrize(
    "kernel, reference, variant",
    [
        (lambda x, s: x * s.abs(), torch.mul, "sign: both signs in input 1"),
        (
            lambda x, s: (x * s).sum(1).abs(),
            lambda x, s: (x * s).abs().sum(1),
            "sign: both signs in input 0",
        ),
    ],
)
def test_each_input_of_a_positive_example_gets_both_signs(kernel, reference, variant):
    inputs = torch.rand(24, 64), torch.rand(64)
    assert tolcal.check_kernel(kernel, reference, *inputs, vary=["sign"]).variant == variant


def test_a_variant_draws_no_warning(recwarn):
    tolcal.assert_kernel(F.mse_loss, F.mse_loss, *torch.randn(2, 16, 40), vary=["size"])
    assert not [each for each in recwarn if "broadcasting" in str(each.message)]


def test_a_length_follows_its_axis_as_that_grows():
    def prefix_sums(x, lengths):
        return (x * (torch.arange(x.shape[1]) < lengths[:, None])).sum(1)

    inputs = torch.randn(3, 96), torch.tensor([20, 81, 50])
    report = tolcal.check_kernel(
        lambda x, lengths: prefix_sums(x, lengths.clamp(max=512)), prefix_sums, *inputs, vary="size"
    )
    assert report.variant == "size: length 96 made 961"


def test_f16_terms_may_underflow_but_f16_inputs_may_not_be_flushed():
    def reference(a, b):
        return (a.float() * b.float()).sum(1)

    def kernel(a, b):
        terms = a.float() * b.float()
        return terms.where(terms.abs() > 2**-14, terms.half()).sum(1)

    a, b = torch.randn(2, 16, 64, dtype=torch.float16)
    tolcal.assert_kernel(kernel, reference, a, b, vary=["scale"])
    flushed = tolcal.check_kernel(
        lambda x: x.where(x.abs() >= 2**-14, 0) * 2, lambda x: x * 2, a.sign() + a, vary=["scale"]
    )
    assert flushed.variant == "scale: subnormal values"


def test_equal_columns_stay_equal():
    def by_first_half(x, table):
        return x * table[:, torch.arange(x.shape[1]) % (x.shape[1] // 2)]

    x, half, kinds = torch.randn(12, 32), torch.randn(12, 16), ["outlier", "special", "size"]
    tolcal.assert_kernel(by_first_half, torch.mul, x, half.repeat(1, 2), vary=kinds)
    clamped = tolcal.check_kernel(
        lambda x, table: x.clamp(-9, 9) * table, torch.mul, x, half.repeat(1, 2), vary=kinds
    )
    assert clamped.variant.startswith("outlier")


def test_a_padding_mask_has_equal_columns_and_is_resized_all_the_same():
    mask = -9.0 * (torch.arange(64) < torch.tensor([[0], [5], [3], [0]]))
    report = tolcal.check_kernel(
        lambda x, m: whole_tiles(x + m),
        lambda x, m: (x + m).sum(1),
        torch.randn(4, 64),
        mask,
        vary="size",
    )
    assert report.variant == "size: length 64 made 63"


def test_values_that_no_kernel_of_the_type_could_get_right_are_skipped():
    def gradient_of_queries(q, k, v, grad, saved=lambda y: y):
        q, k, v, grad, dtype = q.float(), k.float(), v.float(), grad.float(), q.dtype
        weights = (q @ k.T / 32**0.5).softmax(-1)
        mean = (grad * saved(weights @ v)).sum(-1, keepdim=True)
        return ((weights * (grad @ v.T - mean)) @ k / 32**0.5).to(dtype)

    def kernel(*inputs):
        return gradient_of_queries(*inputs, saved=lambda y: y.bfloat16())

    inputs = torch.randn(4, 48, 32, dtype=torch.bfloat16)
    report = tolcal.check_kernel(kernel, gradient_of_queries, *inputs, vary=["offset"])
    assert report.passed and "once its steps are rounded" in report.text


def test_a_variants_noise_is_not_put_down_to_a_cast():
    def variance(x):
        return (x * x).mean(1) - x.mean(1) ** 2

    x = torch.randn(16, 64, generator=torch.Generator().manual_seed(0))
    report = tolcal.check_kernel(variance, lambda x: x.var(1, correction=0), x, vary="offset")
    assert report.verdict == "imprecise" and "precision=" not in report.text


def test_a_failing_input_is_shrunk_saved_and_the_same_each_time(tmp_path):
    x, names = torch.randn(24, 64), [[], []]
    for seen in names:
        report = tolcal.check_kernel(*BUGS["special"], x, vary="all", on_variant=seen.append)
    assert names[0] == names[1] and report.inputs.args[0].numel() < 16
    report.save(tmp_path / "failing")
    assert not tolcal.check_kernel(
        *BUGS["special"], *tolcal.load_inputs(tmp_path / "failing").args
    ).passed
    assert tolcal.check_kernel(*BUGS["special"], x, vary="all", without="special").passed


def test_the_table_says_what_was_refused_or_skipped():
    def kernel(x, scale):
        if not x.is_contiguous():
            raise ValueError("give me dense rows")
        assert scale.tolist() == [3]
        return x.sqrt() * scale

    x, scale = torch.rand(8, 16), torch.tensor([3.0])
    report = tolcal.check_kernel(kernel, lambda x, s: x.sqrt() * s, x, scale, vary="all", still=1)
    kinds = report.details["kinds"]
    assert report.passed and "transposed in memory: ValueError: give me dense rows" in report.text
    assert (kinds["scale"], kinds["layout"], kinds["sign"]) == ("held", "refused", "skipped")
    hurried = tolcal.check_kernel(torch.exp, torch.exp, x, vary="all", seconds=1e-9)
    assert hurried.passed and "the time ran out" in hurried.text


def test_habits_are_reported_and_fail_nothing():
    def by_batch(x):
        return sum(x.unbind(1)) if len(x) > 1 else x.sum(1)

    x, calls = torch.randn(8, 300), iter(range(9999))
    for kernel, repeats, depends in [
        (lambda x: x.double().sum(1).float(), True, False),
        (by_batch, True, True),
        (lambda x: x.roll(next(calls), 1).sum(1), False, None),
    ]:
        report = tolcal.check_kernel(kernel, lambda x: x.sum(1), x, vary="zeros")
        assert report.passed
        assert (report.details["repeats"], report.details["depends_on_batch"]) == (repeats, depends)


def test_gradients_are_varied():
    class Softplus(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return F.softplus(x)

        @staticmethod
        def backward(ctx, dy):
            e = ctx.saved_tensors[0].exp()
            return dy * e / (1 + e)

    x = torch.randn(16, 64)
    tolcal.assert_kernel(Softplus.apply, F.softplus, x, gradients=True)
    report = tolcal.check_kernel(Softplus.apply, F.softplus, x, gradients=True, vary="all")
    assert report.variant == "scale: inputs times 32"


@pytest.mark.on_a_cpu
@pytest.mark.parametrize("name", ["numpy", "jax.numpy"])
def test_any_reference(name):
    xp = pytest.importorskip(name)
    x = xp.asarray(np.random.default_rng(0).standard_normal((8, 32), np.float32))
    tolcal.assert_kernel(lambda x: -(-x).min(1), lambda x: x.max(1), x, vary="all")
    report = tolcal.check_kernel(lambda x: x.max(1, initial=0), lambda x: x.max(1), x, vary="all")
    assert report.variant == "sign: all negative"


CANDIDATES = {
    "return x.clamp_min(0)": (None, None),
    "return torch.where(x > 0, x, 0)": ("wrong", "special"),
    "return CACHE.setdefault(x.shape, x.relu())": ("wrong", None),
    "return x.relu_()": ("aliased", None),
    "return x.relu()[None]": ("shape", None),
    "return x.relu().double()": ("type", None),
    "x.is_contiguous() or os.abort(); return x.relu()": ("crash", "layout"),
    "len(x) == 16 or len(x) < 9 or time.sleep(99); return x.relu()": ("hang", "size"),
}


@pytest.mark.on_a_cpu
@pytest.mark.parametrize("body", CANDIDATES)
def test_a_candidate_that_is_not_trusted(body, tmp_path):
    folder, candidate = Path(__file__).parents[2] / "examples/untrusted", tmp_path / "candidate.py"
    candidate.write_text(
        f"import os, time, torch\nCACHE = {{}}\nprint('{{')\ndef kernel(x):\n    {body}\n"
    )
    limit = "8" if "sleep" in body else "60"
    command = [
        sys.executable,
        folder / "judge.py",
        folder / "relu.py",
        candidate,
        "--seconds",
        limit,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    found, (finding, kind) = json.loads(done.stdout), CANDIDATES[body]
    assert (found["finding"], done.returncode) == (finding, bool(finding)), found
    assert (found["variant"] and found["variant"].partition(":")[0]) == kind
