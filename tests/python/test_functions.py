"""PyTorch functions as references."""

import copy
import runpy
from pathlib import Path

import ml_dtypes
import pytest
import tolcal
import torch
import torch.nn.functional as F
from torch import nn

DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])


def assert_sharp(actual, reference, *inputs, by=1.03, **words):
    tolcal.assert_close(actual, reference, *inputs, **words)
    assert not tolcal.check(actual * by, reference, *inputs, **words).passed


@DTYPES
def test_a_module_with_its_parameters(dtype):
    layer = nn.TransformerEncoderLayer(64, 4, 128, 0, batch_first=True).to(dtype)
    x = torch.randn(2, 32, 64).to(dtype)
    assert_sharp(layer(x), layer, x)
    tolcal.assert_close(copy.deepcopy(layer).float()(x.float()).to(dtype), layer, x)


@pytest.mark.on_a_cpu
def test_the_programs_of_earlier_releases():
    programs = list(Path(__file__).parents[1].glob("frozen/*/program.py"))
    assert programs
    for program in programs:
        runpy.run_path(str(program))


def test_f64():
    a, b = torch.randn(2, 64, 64, dtype=torch.float64)
    assert_sharp((a.flip(1) @ b.flip(0)).tanh(), lambda a, b: (a @ b).tanh(), a, b, by=1 + 1e-12)


def test_nothing_of_the_users_changes():
    norm, x, w = nn.BatchNorm1d(8), torch.randn(32, 8), torch.randn(8, requires_grad=True)

    def reference(x):
        x[:, :4].mul_(3)
        torch.rand(1)
        norm(x).mul(w).sum().backward()
        return x.add_(1).t_()

    expected = torch.cat([x[:, :4] * 3, x[:, 4:]], 1).T + 1
    before, state = x.clone(), torch.get_rng_state()
    assert_sharp(expected, reference, x)
    assert torch.equal(x, before) and torch.equal(state, torch.get_rng_state())
    assert w.grad is None and not norm.running_mean.any() and norm.num_batches_tracked == 0


def test_keywords_integers_bools_and_several_outputs():
    def reference(table, tokens, *, keep, gain):
        rows = table[tokens] * gain
        return {"rows": rows.where(keep, 0).sum(0), "count": keep.sum()}

    inputs = torch.randn(50, 16).half(), torch.randint(50, (200,))
    kwargs = {"keep": torch.rand(200, 1) < 0.5, "gain": 0.1}
    y = reference(*inputs, **kwargs)
    assert len(tolcal.check(y, reference, *inputs, kwargs=kwargs).allowance) == 2
    tolcal.assert_close(y, reference, *inputs, kwargs=kwargs)
    with pytest.raises(AssertionError, match="output 1: FAILED"):
        tolcal.assert_close((y["rows"], y["count"] + 1), reference, *inputs, kwargs=kwargs)


def test_the_reference_states_the_precision():
    x, w = torch.randn(64, 512).bfloat16(), torch.randn(512).bfloat16()

    def unit(x):
        return x.float() * x.float().square().mean(-1, keepdim=True).rsqrt()

    tolcal.assert_close((unit(x) * w).bfloat16(), lambda x: unit(x).bfloat16() * w, x)
    report = tolcal.check(unit(x).bfloat16() * w, lambda x: (unit(x) * w).bfloat16(), x)
    assert not report.passed and report.causes == ["extra-rounding"] and "(mul)" in report.text


def test_advice_comes_as_keywords():
    a, b = torch.randn(2, 64, 64)
    y = (a.view(torch.int32) & ~0x1FFF).view(torch.float32) @ (b.view(torch.int32) & ~0x1FFF).view(
        torch.float32
    )
    assert 'dtype="tf32"' in tolcal.check(y, torch.matmul, a, b).text
    tolcal.assert_close(y, torch.matmul, a, b, dtype="tf32")


def test_tf32_is_blamed_only_for_its_own_errors():
    def attend(q, k, v, cut=lambda x: x, scale=1 / 8):
        return cut((cut(q) @ cut(k).mT * scale).softmax(-1)) @ cut(v)

    def truncated(x):
        return (x.view(torch.int32) & -8192).view(torch.float32)

    def causes(y):
        report = tolcal.check(y, F.scaled_dot_product_attention, q, k, v)
        assert not report.passed
        return report.causes

    q, k, v = torch.randn(3, 2, 300, 64)
    assert causes(attend(q, k, v, truncated)) == ["tf32"]
    assert causes(attend(q, k, v, scale=0.12505)) == []
    assert causes(attend(q, F.pad(k, (0, 0, 0, 1)), F.pad(v, (0, 0, 0, 1)))) == []


@pytest.mark.parametrize("largest", [127, 448, 7], ids=["int8", "fp8", "int4"])
def test_quantising_inside(largest):
    def linear(x, w, inverse=False, shift=0):
        blocks = w.float().unflatten(1, (-1, 32))
        scales = blocks.abs().amax(-1, keepdim=True) / largest
        units = blocks * (1 / scales) if inverse else blocks / scales
        stored = units.to(torch.float8_e4m3fn) if largest == 448 else units.round().to(torch.int8)
        return x.float() @ (stored.float() * scales.roll(shift, 1)).flatten(1).T

    x, w = torch.randn(16, 256), torch.randn(64, 256)
    assert_sharp(linear(x, w, inverse=True), linear, x, w, by=1.001)
    assert not tolcal.check(linear(x, w, shift=1), linear, x, w).passed
    assert not tolcal.check(x @ w.T, linear, x, w).passed


@pytest.mark.on_a_cpu
@pytest.mark.parametrize(
    "scale_type, block",
    [(torch.float8_e8m0fnu, 32), (torch.float8_e4m3fn, 16)],
    ids=["mxfp4", "nvfp4"],
)
def test_block_scaled_fp4(scale_type, block):
    def product(a, a_scales, b, b_scales):
        left, right = (
            (x.bfloat16() * s.bfloat16()).flatten(1) for x, s in ((a, a_scales), (b, b_scales))
        )
        return left.float() @ right.float().T

    a, b = (torch.randn(24, 8, block).mul(2).numpy().astype(ml_dtypes.float4_e2m1fn) for _ in "ab")
    sa, sb = (torch.rand(24, 8, 1).add(0.5).to(scale_type) for _ in "ab")
    sums = torch.einsum("ibk,jbk->ijb", *(torch.tensor(x.astype("f4")) for x in (a, b)))
    scales = sa.float().squeeze()[:, None] * sb.float().squeeze()
    tolcal.assert_close((sums * scales).sum(-1), product, a, sa, b, sb)
    assert not tolcal.check((sums * scales.roll(1, -1)).sum(-1), product, a, sa, b, sb).passed


@DTYPES
def test_gradients(dtype):
    class Leaky(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, dy: dy * 1.05)

    def attention(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    q, k, v = torch.randn(3, 1, 2, 64, 32).to(dtype)
    tolcal.assert_gradients(attention, attention, q, k, v)
    with pytest.raises(AssertionError, match="output k.grad: FAILED"):
        tolcal.assert_gradients(lambda q, k, v: attention(q, Leaky.apply(k), v), attention, q, k, v)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("spread", [0, 1e-3, 1, 30])
def test_attention_may_normalise_its_weights_before_it_rounds_them(dtype, spread):
    for keys in range(290, 300):
        q, k = (torch.randn(2, n, 32).mul(spread**0.5).to(dtype) for n in (24, keys))
        v = torch.rand(2, keys, 32).to(dtype)
        weights = (q.float() @ k.float().mT / 32**0.5).softmax(-1).to(dtype)
        y = (weights.float() @ v.float()).to(dtype)
        assert_sharp(y, F.scaled_dot_product_attention, q, k, v, by=1.05)


def test_exp_may_go_through_exp2():
    x = torch.randn(512, 512) * 20
    assert_sharp((x * 1.4426950408889634).exp2(), torch.exp, x, by=1.00001)


@pytest.mark.parametrize("corners", [False, True])
def test_upsampling(corners):
    def reference(x):
        return F.interpolate(x, (45, 301), mode="bilinear", align_corners=corners)

    x = torch.randn(1, 2, 16, 101)
    assert "too-wide" not in tolcal.check(reference(x), reference, x).notes
    assert_sharp(reference(x), reference, x, by=1.001)


def test_a_pool_with_a_divisor_of_its_own():
    def reference(x):
        return F.avg_pool2d(x, 8, divisor_override=-1)

    x = torch.randn(4, 64, 64)
    assert_sharp(reference(x), reference, x, by=1.00001)


def test_reruns_take_the_first_runs_dropout():
    x = torch.randn(64, 64)
    torch.manual_seed(1)
    y = F.dropout(x).tanh()
    torch.manual_seed(1)
    assert_sharp(y, lambda x: F.dropout(x).tanh(), x, by=1.0001)


@DTYPES
def test_rotary_embeddings_in_complex_numbers(dtype):
    def rope(x, positions):
        angles = torch.outer(torch.arange(64.0), 1e4 ** -(torch.arange(16) / 16))
        turns = torch.polar(torch.ones_like(angles), angles)[positions]
        pairs = torch.view_as_complex(x.float().unflatten(-1, (16, 2)))
        return torch.view_as_real(pairs * turns).flatten(-2).to(x.dtype)

    x, positions = torch.randn(4, 20, 32).to(dtype), torch.randint(64, (20,))
    assert_sharp(rope(x, positions), rope, x, positions)
    tolcal.assert_gradients(rope, rope, x, positions)
    with pytest.raises(NotImplementedError, match="complex"):
        tolcal.check(x, lambda x: torch.complex(x.float(), x.float()).exp().real, x)


@DTYPES
def test_tokens_go_to_the_experts_that_the_first_run_chose(dtype):
    def experts(x, scores, w):
        shares, chosen = scores.float().softmax(-1).topk(2)
        y = torch.zeros_like(x)
        for expert, weights in enumerate(w):
            tokens, ranks = torch.where(chosen == expert)
            y[(chosen == expert).any(-1)] += x[tokens] @ weights * shares[tokens, ranks, None].to(x)
        return y

    x, w = torch.randn(200, 32).to(dtype), torch.randn(4, 32, 32).to(dtype)
    tied = torch.randn(200, 4).mul(2).round().to(dtype)
    assert_sharp(experts(x, tied, w), experts, x, tied, w)


@DTYPES
def test_a_recurrent_layer_and_logsumexp(dtype):
    layer, x = nn.LSTM(16, 32).to(dtype), torch.randn(20, 8, 16).to(dtype)
    with torch.backends.cudnn.flags(enabled=dtype != torch.float32):  # cuDNN would use TF32
        y = layer(x)[0]
    assert_sharp(y, lambda x: layer(x)[0], x, by=1.05)
    assert torch.backends.mkldnn.enabled
    assert_sharp(x.logsumexp(-1), lambda x: x.logsumexp(-1), x)


def test_a_report_keeps_its_profile_through_a_diagnosis():
    x = torch.randn(64, 4096)
    report = tolcal.check(x.sum(1) + torch.randn(64) / 1000, lambda x: x.sum(1), x)
    assert not report.passed and "profile portable" in report.text


def test_top_k_with_near_ties():
    x, w = torch.randn(64, 128).bfloat16(), torch.randn(128, 300).bfloat16()
    rounded, exact = (x @ w).topk(8).indices, (x.double() @ w.double()).topk(8).indices
    assert not torch.equal(rounded, exact)
    for indices in (rounded, exact.flip(1), rounded[:, 0]):
        tolcal.assert_top_k(indices, torch.matmul, x, w)
    for wrong in ((x @ w).argmin(1)[3], exact[3, 0], 300):
        rounded[3, 7] = wrong
        assert not tolcal.check_top_k(rounded, torch.matmul, x, w).passed


def test_an_unknown_op_is_named_until_it_is_registered():
    @torch.library.custom_op("example::cube", mutates_args=())
    def cube(x: torch.Tensor) -> torch.Tensor:
        return x**3

    x = torch.randn(100)
    with pytest.raises(NotImplementedError, match="example.cube"):
        tolcal.check(x**3, cube, x)
    tolcal.register(torch.ops.example.cube, lambda x: x * x * x)
    assert_sharp(cube(x), cube, x, by=1.00001)


def test_a_pass_that_proves_little_warns():
    x = (10000 + torch.arange(16.0) / 1000)[None]
    with pytest.warns(tolcal.ToleranceWarning) as caught:
        tolcal.assert_close(F.layer_norm(x, (16,)), lambda x: F.layer_norm(x, (16,)), x)
    assert caught[0].filename == __file__


def test_a_kernel_may_multiply_by_a_rounded_constant():
    x, y = torch.randn(2, 16, 256)
    for d in range(3, 16):
        assert_sharp(x * (1 / d), lambda x, d=d: x / d, x, by=1 + 2**-21)
    a, b = x.bfloat16().float(), y.bfloat16().float()
    b[0] = a[0]  # there the reference is exact
    tolcal.assert_close(0.9 * a + 0.1 * b, lambda a, b: a.lerp(b, 0.1), a, b)
    assert not tolcal.check(x.T.nextafter(y.T), torch.t, x).passed


def test_a_root_of_a_clamped_difference():
    x = torch.randn(30, 64)
    assert_sharp(torch.cdist(x, x), lambda x: torch.cdist(x, x), x, by=1.0001)


@pytest.mark.on_a_cpu
def test_batch_norms_f32_statistics_get_no_16_bit_room():
    def variances(x):
        running = torch.zeros(16), torch.ones(16)
        F.batch_norm(x, *running, training=True)
        return running[1]

    x = torch.randn(8, 16, 25).bfloat16()
    assert_sharp(variances(x), variances, x, by=1.0001)
    norm = nn.BatchNorm1d(16).bfloat16()
    assert "16-bit roundings allowed inside" in tolcal.check(norm(x), norm, x).text


def test_the_gradients_of_a_modules_parameters():
    layer, x = nn.Linear(40, 24), torch.randn(32, 40)
    tolcal.assert_gradients(copy.deepcopy(layer), layer, x)
    tolcal.assert_gradients(lambda x: x @ layer.weight.T + layer.bias, layer, x)
    forgetful = tolcal.check_gradients(lambda x: x @ layer.weight.T + layer.bias.detach(), layer, x)
    assert not forgetful.passed and layer.weight.grad is None


def test_a_reference_in_double_asks_only_to_be_exact():
    def naive_softmax(x):
        return x.double().exp() / x.double().exp().sum(-1, keepdim=True)

    a, b = torch.randn(2, 96, 96)
    assert_sharp(a @ b, lambda a, b: a.double() @ b.double(), a, b, by=1.00001)
    assert_sharp(a @ b, torch.matmul, a.double(), b.double(), by=1.00001)
    assert_sharp((a + 200).softmax(-1), naive_softmax, a + 200, by=1.0001)
    assert not tolcal.check((a @ b).double(), lambda a, b: a.double() @ b.double(), a, b).passed
    assert not tolcal.check(a @ b, lambda a, b: a.double() @ b.double(), a, b, acc="f64").passed


def test_attention_on_fp8_inputs():
    q, k, v = torch.randn(3, 2, 128, 32).to(torch.float8_e4m3fn)
    scores = q.float() @ k.float().mT / 32**0.5
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    y = weights.to(q.dtype).float() @ v.float() / weights.sum(-1, keepdim=True)
    report = tolcal.check(y.to(q.dtype), F.scaled_dot_product_attention, q, k, v)
    assert report.passed and report.allowance.min() > 0
    assert not tolcal.check((y * 1.3).to(q.dtype), F.scaled_dot_product_attention, q, k, v).passed


@pytest.mark.on_a_cpu
@pytest.mark.parametrize("data", ["a dropout mask", "sorted"])
def test_a_serial_sum_of_terms_with_a_pattern(data):
    x = (
        F.dropout(torch.ones(32, 4096), 0.1)
        if data != "sorted"
        else torch.randn(32, 4096).sort()[0]
    )
    y = torch.from_numpy(x.numpy().cumsum(1, dtype="f4")[:, -1].copy())
    tolcal.assert_close(y, lambda x: x.sum(1), x, order="serial")
    assert not tolcal.check(y - x[:, -1], lambda x: x.sum(1), x, order="serial").passed


def test_tensor_subclasses():
    from torch.testing._internal.two_tensor import TwoTensor

    class Tagged(torch.Tensor):
        pass

    x = torch.randn(2, 20, 16)
    attend = F.scaled_dot_product_attention
    tagged = x.as_subclass(Tagged)
    assert_sharp(attend(tagged, tagged, tagged), attend, tagged, tagged, tagged, by=1.001)
    assert_sharp(
        x[1].softmax(-1), lambda two: two.softmax(-1).b, TwoTensor(x[0], x[1].clone()), by=1.001
    )
    with pytest.raises(NotImplementedError, match="returned a TwoTensor"):
        tolcal.check(x[0].exp(), torch.exp, TwoTensor(x[0], x[1].clone()))
    with pytest.raises(TypeError, match="an output is a TwoTensor"):
        tolcal.check(TwoTensor(x[0], x[1].clone()).exp(), torch.exp, x[0])


def test_an_index_that_rounding_takes_out_of_range_never_reaches_the_op():
    def look_up(table, x):
        return table[(x * 0.1 * 10).floor().long()]

    with pytest.raises(NotImplementedError, match=r"index of test_functions.py:\d+ \(index\)"):
        tolcal.check(torch.zeros(1), look_up, torch.randn(8), torch.tensor([7.9999990]))


def test_each_op_has_one_rule_and_each_rule_an_op():
    from tolcal._torch.rules import table

    assert not table.LACKING or torch.__version__ < "2.13"
    with pytest.raises(ValueError, match="exp has a rule already"):
        table.add(table.expanded(), "exp")
