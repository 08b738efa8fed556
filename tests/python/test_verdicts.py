"""check_kernel: its verdicts, its references, its words, and what it leaves as it was."""

import itertools
import subprocess
import sys
import warnings
from importlib.util import find_spec

import ml_dtypes
import numpy as np
import pytest
import tolcal
import torch
import torch.nn.functional as F
from false_verdicts import CASES, failures
from flash_attention import attention, flash, qkv

BF16, E4M3 = torch.bfloat16, torch.float8_e4m3fn


def verdict(*args, **words):
    return tolcal.check_kernel(*args, **words).verdict


def spoilt(kernel, index, change):
    def run(*inputs):
        y = kernel(*inputs).clone()
        y[index] = change(y[index].float()).to(y.dtype)
        return y

    return run


def product_in(dtype):
    return lambda a, b: a.to(dtype).float() @ b.to(dtype).float()


def factors():
    return torch.randn(32, 64), torch.randn(64, 32)


def through_exp(x):
    return 2 * torch.sigmoid(2 * x) - 1


def test_the_four_verdicts_and_their_figures():
    inputs, calls = qkv(), itertools.count()
    right = tolcal.check_kernel(lambda *x: (next(calls), attention(*x))[1], attention, *inputs)
    assert (right.verdict, right.runs, next(calls)) == ("right", 0, 2)
    assert right.resolution == tolcal.check(attention(*inputs), attention, *inputs).resolution

    noisy = tolcal.check_kernel(flash, attention, *inputs)
    assert noisy.passed and noisy.verdict == "noisy" and "noisy" in noisy.notes
    assert 8 < noisy.bits < 10 and noisy.lasting < noisy.noise / 4 and not noisy.first.passed
    assert isinstance(noisy, tolcal.Report) and noisy.headroom > 1

    imprecise = tolcal.check_kernel(lambda *x: attention(*x, E4M3), attention, *inputs)
    assert not imprecise and imprecise.verdict == "imprecise"
    assert 'precision="bf16"' in tolcal.check_kernel(product_in(BF16), torch.mm, *factors()).text
    with pytest.raises(
        AssertionError, match=r"test_verdicts.py:\d+: hot: wrong: an error of .* lasts"
    ):
        tolcal.assert_kernel(
            lambda *x: flash(*x, temperature=1.005), attention, *inputs, message="hot"
        )


@pytest.mark.parametrize("sign", [1, -1])
def test_an_error_of_the_resolution_is_caught(sign):
    inputs, kernel = factors(), product_in(BF16)
    gain = 1 + sign * tolcal.check_kernel(kernel, torch.mm, *inputs, precision=BF16).resolution
    assert abs(gain - 1) < 2**-9  # which is under the noise
    assert verdict(lambda a, b: kernel(a, b) * gain, torch.mm, *inputs, precision=BF16) == "wrong"


@pytest.mark.parametrize(
    ("index", "change", "where"),
    [
        ((1, 5), lambda y: y * 1.01, "in row [1, 5]"),
        ((..., 31), lambda y: y * 1.01, "in column 31"),
        ((1, 5, 7), lambda y: y + 0.01, "in element [1, 5, 7]"),
        ((1, 5, 7), lambda y: y * 0, "in element [1, 5, 7]"),
        (1, lambda y: y * 1.006, "at index 1 of axis 0"),
        ((0, 3, 2), lambda y: y * torch.nan, "in element [0, 3, 2]"),
        ((0, 3, 2), lambda y: y * torch.inf, "in element [0, 3, 2]"),
    ],
)
def test_no_precision_excuses_a_lasting_error(index, change, where):
    report = tolcal.check_kernel(spoilt(flash, index, change), attention, *qkv(), precision=6)
    assert report.verdict == "wrong" and where in report.text.splitlines()[0]


def test_small_values_cannot_hide_under_large_ones():
    a, b = factors()
    kernel = spoilt(product_in(BF16), 0, lambda y: y * 1.02)
    uneven = a * torch.logspace(-5, 0, len(a))[:, None]
    assert verdict(product_in(BF16), torch.mm, uneven, b, precision=BF16) == "noisy"
    assert verdict(kernel, torch.mm, uneven, b, precision=BF16) == "wrong"
    assert verdict(lambda x: x.clamp(min=-10).exp(), torch.exp, torch.randn(2000) * 5) == "wrong"

    mask = torch.ones(32, 32).triu(1) * -1e9
    masked = (lambda a, b, mask, mm=mm: mm(a, b) + mask for mm in (product_in(BF16), torch.mm))
    assert verdict(*masked, a, b, mask) == "imprecise"


def test_errors_that_the_nudges_do_not_repeat_still_fail():
    halves = np.arange(-99, 100, dtype=np.float32) / 2
    report = tolcal.check_kernel(lambda x: np.trunc(x + np.sign(x) / 2), np.round, halves[:90])
    assert report.verdict == "wrong" and "only the given inputs" in report.text

    calls = itertools.count()

    def racing(*inputs):
        y = flash(*inputs)
        y[0, 0, 0] += next(calls) == 4
        return y

    assert "come and go" in tolcal.check_kernel(racing, attention, *qkv()).text


def test_a_kernels_own_randomness_is_noise_and_dropout_is_not():
    x, state = torch.randn(2000), torch.get_rng_state()
    assert verdict(lambda x: x * (1 + 2e-6 * torch.randn_like(x)), torch.clone, x) == "noisy"
    dropped = (lambda x, f=f: F.dropout(f(x)) for f in (through_exp, torch.tanh))
    assert verdict(*dropped, x) == "noisy"
    assert torch.equal(state, torch.get_rng_state())


def test_fp8_inputs_set_the_limit_and_an_fp8_output_does_not():
    inputs = qkv(E4M3)
    assert verdict(lambda *x: attention(*x, E4M3), attention, *inputs) == "noisy"
    assert verdict(lambda *x: attention(*x, E4M3) * 1.02, attention, *inputs) == "wrong"
    quantised = [lambda *x, mm=mm: mm(*x).to(E4M3) for mm in (product_in(BF16), torch.mm)]
    assert verdict(*quantised, *factors()) == "imprecise"
    assert verdict(*quantised, *factors(), precision=BF16) == "noisy"
    whole = [lambda *x, mm=mm: mm(*x).round().char() for mm in (product_in(BF16), torch.mm)]
    assert verdict(*whole, *factors(), precision=1) == "wrong"


def test_precision():
    def cut(x):
        return (x.view(torch.int32) & ~0x1FFF).view(torch.float32)

    inputs, half = factors(), product_in(torch.float16)
    for precision in "tf32", "bf16", torch.float16, ml_dtypes.bfloat16, 11, "10.5":
        assert verdict(half, torch.mm, *inputs, precision=precision) == "noisy"
    for precision in None, "reference", "f32", 13:
        assert verdict(half, torch.mm, *inputs, precision=precision) == "imprecise"
    assert verdict(torch.mm, torch.mm, *inputs, precision="reference") == "right"
    assert verdict(lambda a, b: cut(a) @ cut(b), torch.mm, *inputs) == "imprecise"
    assert verdict(lambda a, b: cut(a) @ cut(b), torch.mm, *inputs, precision="tf32") == "noisy"
    for precision in 0, 54, float("nan"), "f17", True, "bool":
        with pytest.raises(ValueError, match="precision"):
            tolcal.check_kernel(half, torch.mm, *inputs, precision=precision)


def test_a_suite_sets_the_precision_once():
    x = torch.randn(2000)
    assert tolcal.set_precision("reference") is None
    try:
        assert verdict(through_exp, torch.tanh, x) == "imprecise"
        assert verdict(through_exp, torch.tanh, x, precision="types") == "noisy"
    finally:
        assert tolcal.set_precision(None) == "reference"


def test_a_reference_that_does_not_upcast_holds_the_kernel_closer():
    def in_parts(a, b, count=12):
        return sum(x @ y for x, y in zip(a.chunk(count, 1), b.chunk(count), strict=True))

    a, b = torch.randn(32, 384).to(BF16), torch.randn(384, 32).to(BF16)
    assert verdict(lambda a, b: in_parts(a, b, 3), torch.mm, a, b) == "noisy"
    assert "does not upcast" in tolcal.check_kernel(in_parts, torch.mm, a, b).text
    assert verdict(in_parts, torch.mm, a, b) == "imprecise"
    assert verdict(in_parts, torch.mm, a, b, precision=BF16) == "noisy"
    assert verdict(in_parts, lambda a, b: (a.float() @ b.float()).to(BF16), a, b) == "noisy"


def test_holding_an_input_still():
    def reference(x, steps):
        return torch.tanh(x) * steps

    def picky(x, steps):
        assert torch.equal(steps, steps.round()), "steps must be whole"
        return through_exp(x) * steps

    def assuming(x, steps):
        return through_exp(x) * steps.round()

    x, steps = torch.randn(40, 50), torch.arange(50.0)
    assert "steps must be whole" in tolcal.check_kernel(picky, reference, x, steps).text
    for kernel in picky, assuming:
        report = tolcal.check_kernel(kernel, reference, x, steps)
        assert not report and "still=" in report.text
    for still in 1, [-1], "steps", [steps]:
        report = tolcal.check_kernel(picky, reference, x, steps, still=still)
        assert report.verdict == "noisy" and "Held still: input 1" in report.text
    tolcal.assert_kernel(picky, reference, x, kwargs={"steps": steps}, still="steps")
    with pytest.raises(ValueError, match="still names 'step'"):
        tolcal.check_kernel(picky, reference, x, steps, still="step")


@pytest.mark.parametrize("library", [torch, np])
def test_the_kernel_gets_copies_with_the_strides(library):
    base = library.asarray(np.random.default_rng(0).standard_normal((40, 60), np.float32))
    inputs = base[:, ::2].T, library.broadcast_to(base[0, :40], (30, 40))
    before, seen = np.array(base.tolist()), set()

    def layout(*arrays):
        return tuple(x.stride() if library is torch else x.strides for x in arrays)

    def kernel(x, w):
        seen.add(layout(x, w))
        x[...] = 2 / (1 + library.exp(-2 * x)) - 1
        return x * w

    assert tolcal.check_kernel(kernel, lambda x, w: library.tanh(x) * w, *inputs).runs >= 7
    assert seen == {layout(*inputs)} and np.array_equal(before, base.tolist())


def test_fresh_memory_is_nan():
    def forgets_zeros(x):
        y = torch.empty_like(x)
        y[x > 0] = x[x > 0]
        return y

    report = tolcal.check_kernel(forgets_zeros, torch.relu, torch.randn(99))
    assert report.verdict == "wrong" and "actual nan" in report.text.replace("-nan", "nan")
    assert not torch.are_deterministic_algorithms_enabled()

    def tells_mode(x):
        return x + torch.are_deterministic_algorithms_enabled()

    assert tolcal.check_kernel(tells_mode, torch.clone, torch.randn(9), poison=False)


def test_references_that_cannot_be_traced():
    def by_cholesky(a, b, ridge=0.0):
        return torch.cholesky_solve(b, torch.linalg.cholesky(a + ridge * torch.eye(len(a))))

    root, b = torch.randn(24, 24), torch.randn(24, 4)
    a = root @ root.T + 0.1 * torch.eye(24)  # the first nudges make it indefinite
    report = tolcal.check_kernel(by_cholesky, torch.linalg.solve, a, b)
    assert report.passed and "untraced" in report.notes and "does not" in report.text
    assert verdict(lambda a, b: by_cholesky(a, b, 0.01), torch.linalg.solve, a, b) == "wrong"

    window, x = torch.rand(64), torch.randn(8, 64).to(BF16)

    def spectrum(x):
        return torch.fft.rfft(x.float() * window)

    assert verdict(lambda x: torch.fft.fft(x * window)[:, :33], spectrum, x) == "right"
    assert verdict(lambda x: spectrum(x).conj(), spectrum, x) == "wrong"
    assert tolcal.check_kernel(lambda z: z.conj().exp(), lambda z: z.exp().conj(), spectrum(x))


def test_a_cached_array_draws_a_warning():
    x, out = np.random.default_rng(0).standard_normal((2, 16, 64), np.float32)
    with pytest.warns(tolcal.ToleranceWarning, match="cached"):
        tolcal.check_kernel(lambda x: np.cos(x, out=out), lambda x: out, x)
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # a reference may well keep a buffer to write to
        tolcal.assert_kernel(np.sin, lambda x: np.sin(x, out=out), x)


@pytest.mark.parametrize("gradients", [False, True])
def test_both_sides_draw_the_same_from_a_generator_of_the_users(default_device, gradients):
    def dropout(x, generator, kept=0.9):
        return x * torch.empty_like(x).bernoulli_(kept, generator=generator) / kept

    x, own = torch.randn(32, 64), torch.Generator(default_device)
    before, captured = own.get_state(), lambda x: dropout(x, own)
    assert verdict(dropout, dropout, x, own, gradients=gradients) == "right"
    assert verdict(captured, captured, x, gradients=gradients) == "right"
    assert verdict(lambda x: dropout(x, own, 0.8), captured, x, gradients=gradients) == "wrong"
    assert own.get_state().equal(before)


def test_a_reference_may_give_python_numbers():
    x = torch.randn(16, 64)
    assert verdict(lambda x: x.var(), lambda x: x.var().item(), x) == "right"
    assert verdict(lambda x: x.var(correction=0), lambda x: x.var().item(), x) == "wrong"
    assert verdict(lambda x: (x * 2, 15), lambda x: (x * 2, len(x)), x) == "wrong"


def test_integers_are_exact_in_any_type():
    assert verdict(lambda i: i.astype("u8"), lambda i: i * 1, np.arange(-4, 4)) == "wrong"
    assert verdict(lambda i: i.astype("u8"), lambda i: i * 1, np.arange(4)) == "right"
    counts = np.arange(100) + 2**24
    assert verdict(lambda i: i.astype("f").cumsum(), np.cumsum, counts) == "wrong"
    assert verdict(lambda i: i.cumsum().astype("f"), np.cumsum, counts) == "right"


def test_a_large_error_is_placed_and_not_taken_for_a_rounding():
    a, b = factors()
    stale = spoilt(torch.mm, (..., 7), lambda y: y.roll(1))
    text = tolcal.check_kernel(stale, torch.mm, a, b).text
    assert "in column 7" in text.splitlines()[0] and "assert_kernel" not in text
    x = torch.randn(128, 256).to(BF16)
    unwritten = spoilt(F.silu, (5, int(x[5].float().sub(0.2).abs().argmin())), lambda y: y * 0)
    report = tolcal.check_kernel(unwritten, F.silu, x)
    assert report.verdict == "wrong" and "as small as a rounding" not in report.text


def test_numpy_inputs_with_a_pytorch_reference():
    x = np.random.default_rng(0).standard_normal(2000, np.float32)
    report = tolcal.check_kernel(lambda x: 2 / (1 + np.exp(-2 * x)) - 1, torch.tanh, x)
    assert report.verdict == "noisy" and "untraced" not in report.notes


def test_a_coarse_output_and_a_rounded_truth_are_named():
    x = np.random.default_rng(0).standard_normal(500, np.float32)
    with pytest.warns(tolcal.ToleranceWarning, match="gave float16"):
        tolcal.check_kernel(lambda x: np.exp(x).astype(np.float16), np.exp, x)
    report = tolcal.check_kernel(np.exp, lambda x: np.exp(x.astype(np.float32)), x)
    assert report.passed and "the truth is no finer" in report.text


WITHOUT_PYTORCH = """
import sys
import numpy as np, scipy.special, jax, jax.numpy as jnp, tolcal

x = np.random.default_rng(0).standard_normal((16, 200), np.float32)
softmax = lambda x: scipy.special.softmax(x, -1)
assert tolcal.check_kernel(jax.nn.softmax, softmax, x).verdict == "right"
assert tolcal.check_kernel(lambda x: softmax(x * 1.0001), jax.nn.softmax, x).verdict == "wrong"
assert tolcal.check_kernel(lambda x: x.argmax(-1), lambda x: x.argsort()[:, -1], x).passed
assert not tolcal.check_kernel(lambda x: x.argmax(-1), lambda x: abs(x).argmax(-1), x)

y = jnp.asarray(x, jnp.bfloat16)
silu = lambda x: jax.nn.silu(x.astype(jnp.promote_types(x.dtype, jnp.float32))).astype(x.dtype)
unfused = lambda x: x * (1 / (1 + jnp.exp(-x)))
tolcal.assert_kernel(jax.jit(unfused, donate_argnums=0), silu, y)
y = y.astype(jnp.float32)
report = tolcal.check_kernel(unfused, silu, y, gradients=True)
assert report.passed and list(report.outputs) == ["result", "inputs[0].grad"]
leaky = lambda x: x * jax.lax.stop_gradient(jax.nn.sigmoid(x))
assert tolcal.check_kernel(leaky, silu, y)
assert not tolcal.check_gradients(leaky, silu, y, nudge=True)

step = lambda total, row: (total + row, total + row)
scan = lambda x: jax.lax.scan(step, jnp.zeros(200, jnp.float32), x)[1]  # refuses doubles
report = tolcal.check_kernel(lambda x: x.cumsum(0), scan, y)
assert report.passed and "no finer than 24 bits" in report.text
assert tolcal.check_kernel(lambda x: x.cumsum(0) * 1.0001, scan, y).verdict == "wrong"
assert "torch" not in sys.modules and jnp.zeros(1).dtype == jnp.float32
"""


def test_numpy_scipy_and_jax_need_no_pytorch():
    for needed in "jax", "scipy":
        if not find_spec(needed):
            pytest.skip(f"no {needed}")
    subprocess.run([sys.executable, "-c", WITHOUT_PYTORCH], check=True)


def linear_in_bf16(slip=1.0):
    class Linear(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, bias):
            ctx.save_for_backward(x)
            return x * torch.sigmoid(x) + bias

        @staticmethod
        def backward(ctx, dy):
            (x,) = ctx.saved_tensors
            s = torch.sigmoid(x)
            return dy * s * (1 + x * (1 - s) * slip), sum(part.sum(0) for part in dy.chunk(3))

    return Linear.apply


def test_gradients():
    def reference(x, bias):
        return (F.silu(x.float()) + bias).to(BF16)

    inputs = torch.randn(30, 64).to(BF16), torch.randn(64).to(BF16)
    assert not tolcal.check_gradients(linear_in_bf16(), reference, *inputs)
    report = tolcal.check_gradients(linear_in_bf16(), reference, *inputs, nudge=True)
    assert report.outputs == {"x.grad": "noisy", "bias.grad": "noisy"}
    report = tolcal.check_kernel(linear_in_bf16(1.02), reference, *inputs, gradients=True)
    assert report.outputs == {"result": "noisy", "x.grad": "wrong", "bias.grad": "noisy"}
    tolcal.assert_kernel(linear_in_bf16(1.02), reference, *inputs)
    with pytest.raises(AssertionError, match="x.grad: imprecise"):
        tolcal.assert_gradients(linear_in_bf16(), reference, *inputs, precision="reference")


def test_vary_names_the_inputs_that_show_the_bug():
    def norm(x, eps=1e-6):
        return F.rms_norm(x.float(), x.shape[-1:], eps=eps).to(x.dtype)

    def unshifted(x):
        return x.exp() / x.exp().sum(-1, keepdim=True)

    x = torch.randn(8, 100)
    assert tolcal.check_kernel(unshifted, lambda x: x.softmax(-1), x)
    report = tolcal.check_kernel(unshifted, lambda x: x.softmax(-1), x, vary=True)
    assert report.variant == "inputs times 32" and ": inputs times 32: wrong" in report.text
    assert tolcal.check_kernel(lambda x: norm(x, 1e-5), norm, x.to(BF16))
    report = tolcal.check_kernel(lambda x: norm(x, 1e-5), norm, x.to(BF16), vary=True)
    assert not report and report.variant == "inputs times 1/128"
    assert not tolcal.check_kernel(torch.abs, torch.clone, x.abs(), vary=[-1])
    tolcal.assert_kernel(through_exp, torch.tanh, x, vary=True)
    report = tolcal.check_kernel(torch.exp, torch.exp, x.half(), vary=True)
    assert report.passed and "times 32: skipped" in report.text


@pytest.mark.on_a_cpu
def test_several_outputs_and_slips():
    x = torch.randn(500)

    def reference(x):
        return {"sign": x > 0, "parts": (x.tanh(), None, x[:0])}

    report = tolcal.check_kernel(
        lambda x: {"parts": (through_exp(x), None, x[:0]), "sign": x > 0}, reference, x
    )
    assert report.outputs == {"parts.0": "noisy", "parts.2": "right", "sign": "right"}
    with pytest.raises(TypeError, match="both be functions"):
        tolcal.check_kernel(x, torch.tanh, x)
    with pytest.raises(ValueError, match="returns nothing"):
        tolcal.check_kernel(lambda x: None, torch.tanh, x)
    with pytest.raises(ValueError, match="gave 2 outputs"):
        tolcal.check_kernel(lambda x: (x, x), torch.tanh, x)
    with pytest.raises(ValueError, match="shape"):
        tolcal.check_kernel(lambda x: x[1:], np.tanh, x.numpy())
    with pytest.raises(TypeError, match="no word 'precison'"):
        tolcal.check_kernel(torch.tanh, torch.tanh, x, precison=8)
    with pytest.raises(ZeroDivisionError):
        tolcal.check_kernel(np.tanh, lambda x: 1 / 0, x.numpy())


@pytest.mark.parametrize("name", CASES)
def test_noise_alone_seldom_fails(name):
    """At the stated rate, more than 2 of 40 would fail once in 130 times."""
    assert failures(name, 40, false_alarm=0.01) <= 2


@pytest.mark.on_a_cpu
@pytest.mark.on_a_device
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_on_cuda():
    inputs = qkv(device="cuda")
    assert verdict(flash, attention, *inputs, vary=True) == "noisy"
    assert verdict(lambda *x: flash(*x, temperature=1.01), attention, *inputs) == "wrong"
    assert verdict(torch.empty_like, torch.zeros_like, inputs[0]) == "wrong"
    assert tolcal.check_kernel(torch.fft.fft, torch.fft.fft, inputs[0].float(), gradients=True)


@pytest.mark.parametrize("seed", range(3))
def test_a_neighbours_scale_on_fp8_inputs_is_no_noise(seed):
    def reference(a, b, scales):
        return ((a.float() * scales.repeat_interleave(64, 1)) @ b.float()).bfloat16()

    def in_bf16(a, b, scales):
        return (a.float() * scales.repeat_interleave(64, 1)).bfloat16() @ b.bfloat16()

    def shifted(a, b, scales):
        return reference(a, b, scales.roll(1, 1))

    def stale_last_row(a, b, scales):
        return reference(a, b, torch.cat([scales[:-1], scales[-2:-1]]))

    torch.manual_seed(seed)
    a, b = torch.randn(2, 512, 40).mul(100).clamp(-448, 448).to(torch.float8_e4m3fn)
    inputs = a.T, b, torch.randn(40, 8, 64).abs().amax(-1) / 448
    verdicts = [
        tolcal.check_kernel(k, reference, *inputs).verdict
        for k in (in_bf16, shifted, stale_last_row)
    ]
    assert verdicts == ["noisy", "wrong", "wrong"]
