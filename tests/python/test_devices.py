"""What a GPU implies, and the ops that PyTorch reaches only there. The tensors are a CPU's."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import tolcal
import torch
import torch.nn.functional as F
from tolcal._audit.launches import seeing_launches
from tolcal._torch import devices, private
from tolcal._torch.rules import narrow
from torch import nn

FP8 = torch.float8_e4m3fn
pytestmark = pytest.mark.on_a_cpu
needs_out_dtype = pytest.mark.skipif(torch.__version__ < "2.8", reason="PyTorch has no out_dtype")


@pytest.mark.parametrize(
    "hip, name, major, unit",
    [
        (None, "", 9, "h100"),
        (None, "", 12, "tensor"),
        ("7", "gfx942:xnack-", 9, "cdna3"),
        ("7", "gfx1100", 11, "rdna3"),
        ("7", "gfx1201", 12, "rdna4"),
    ],
)
def test_the_unit_follows_the_device(monkeypatch, hip, name, major, unit):
    properties = SimpleNamespace(major=major, minor=0, gcnArchName=name)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
    monkeypatch.setattr(torch.version, "hip", hip)
    assert devices.unit_of(torch.device("cuda")) == unit


@pytest.mark.parametrize("name", ["gfx90a:sramecc+", "gfx950"])
def test_an_unknown_gpu_gets_the_widest_unit_and_a_note(monkeypatch, name):
    properties = SimpleNamespace(major=9, minor=0, gcnArchName=name)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
    monkeypatch.setattr(torch.version, "hip", "7")
    assert devices.unit_of(torch.device("cuda")) == "tensor"
    assert devices.note_on_unit(torch.device("cuda")).startswith(f"{name[:6]} has no model")


@pytest.mark.parametrize("major", [7, 9])
def test_tf32_follows_pytorchs_flags(monkeypatch, major):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (major, 0))
    gpu, by_default = torch.device("cuda"), {"convolution", "rnn"} if major > 7 else set()
    assert devices.tf32_ops(gpu) == by_default
    assert devices.has_ieee_f32(gpu, has_convolutions=True) == (major == 7)
    with devices.allowing_tf32({"matmul"}):
        assert devices.tf32_ops(gpu) == ({"matmul"} if major > 7 else set())
    with devices.allowing_tf32(set()):
        assert devices.has_ieee_f32(gpu, has_convolutions=True)
    assert devices.tf32_ops(gpu) == by_default
    flag = "fp32_precision", "tf32"
    if not hasattr(torch.backends, "fp32_precision"):  # an older PyTorch has only this one
        flag = "allow_tf32", True
    before = getattr(torch.backends.cuda.matmul, flag[0])
    setattr(torch.backends.cuda.matmul, *flag)
    try:
        assert ("matmul" in devices.tf32_ops(gpu)) == (major > 7)
    finally:
        setattr(torch.backends.cuda.matmul, flag[0], before)


def test_an_array_on_a_gpu_is_fetched_by_its_owner():
    class OnRocm:
        """As CuPy's: NumPy can read it neither way."""

        def __dlpack__(self, **words):
            raise BufferError

        def __array__(self, *args, **words):
            raise TypeError

        def get(self):
            return x.sum(1).numpy()

    x = torch.randn(8, 100)
    assert tolcal.check(OnRocm(), x.double().sum(1).numpy(), x.numpy()).passed
    assert not tolcal.check(OnRocm(), 1.001 * x.double().sum(1).numpy(), x.numpy()).passed


def test_a_private_name_that_has_gone_is_named():
    with pytest.raises(ImportError, match=r"needs torch._C._gone, .* supports PyTorch 2.7 to"):
        private.find(":_C._gone")


def test_pytorchs_own_triton_kernels_are_not_the_users(tmp_path):
    triton = pytest.importorskip("triton.runtime.interpreter")

    def launches_from(path):
        scope = {"__name__": "kernels", "tl": sys.modules["triton.language"]}
        exec(compile("def kernel(x): pass", path, "exec"), scope)
        seen = []
        with seeing_launches(lambda name, *_: seen.append(name)):
            triton.GridExecutor(scope["kernel"], ["x"], (1,))(torch.ones(1))
        return seen

    assert launches_from(str(tmp_path / "mine.py")) == ["the Triton kernel kernel"]
    assert launches_from(str(Path(torch.__file__).parent / "_native/bmm.py")) == []


def test_tf32_is_allowed_only_in_the_ops_that_the_flags_name(monkeypatch):
    a, b = torch.randn(2, 64, 64)
    y = a.half().float() @ b.half().float()
    monkeypatch.setattr(devices, "tf32_ops", lambda _: {"convolution"})
    assert not tolcal.check(y, torch.matmul, a, b).passed
    monkeypatch.setattr(devices, "tf32_ops", lambda _: {"matmul"})
    report = tolcal.check(y, torch.matmul, a, b)
    assert report.passed and "TF32 allowed in matmul" in report.text


def cut(x, bits):
    return (x.view(torch.int64) & -(1 << 52 - bits)).view(torch.float64)


def core(a, b, block, aligned, kept):
    """A core lines each block's products up with the largest, and truncates them and their sum."""
    total = torch.zeros(len(a), b.shape[1], dtype=torch.float64)
    for left, right in zip(a.double().split(block, 1), b.double().split(block), strict=True):
        top = (cut(left, 0)[:, :, None] * cut(right, 0)).abs().amax(1)
        step = top.maximum(cut(total, 0).abs()).clamp_min(2.0**-133) * 2.0**-aligned
        terms = (left[:, :, None] * right / step[:, None]).trunc().sum(1)
        total = cut(((total / step).trunc() + terms) * step, kept)
    return total.float()


@pytest.mark.parametrize(
    "reference",
    [
        lambda a, b: a.float() @ b.float(),
        lambda a, b: a.T.float().contiguous().T @ b.float(),
        pytest.param(lambda a, b: torch.mm(a, b, out_dtype=torch.float32), marks=needs_out_dtype),
        pytest.param(
            lambda a, b: torch.bmm(a[None], b[None], out_dtype=torch.float32)[0],
            marks=needs_out_dtype,
        ),
    ],
)
def test_operands_that_were_only_widened_may_go_through_a_core(reference):
    a, b = torch.randn(32, 8192).half(), torch.randn(8192, 32).half()
    y = core(a, b, 16, 25, 23)
    tolcal.assert_close(y, reference, a, b, unit="h100")
    assert not tolcal.check(y, reference, a, b).passed
    assert not tolcal.check(y * 1.0003, reference, a, b, unit="h100").passed
    assert not tolcal.check(y, torch.matmul, a.float(), b.float(), unit="h100").passed


def test_fp8_is_promoted_unless_the_reference_says_otherwise():
    a, b = torch.randn(32, 4096).to(FP8), torch.randn(4096, 32).to(FP8)
    ones, rows, columns = torch.ones(()), torch.rand(32, 32) + 0.5, torch.rand(32, 1) + 0.5
    stretches = zip(a.split(128, 1), b.split(128), strict=True)
    parts = torch.stack([core(*pair, 32, 13, 13) for pair in stretches])
    whole = core(a, b, 32, 13, 13)

    def scaled(*scales, **more):
        return lambda a, b: torch._scaled_mm(a, b, *scales, out_dtype=torch.float32, **more)

    report = tolcal.check(parts.sum(0), scaled(ones, ones), a, b, unit="h100")
    assert report.passed and "promote_every=128" in report.text
    assert not tolcal.check(whole, scaled(ones, ones), a, b, unit="h100").passed
    tolcal.assert_close(whole, scaled(ones, ones), a, b, unit="h100", promote_every=4096)
    with pytest.warns(tolcal.ToleranceWarning, match="promot"):
        tolcal.assert_close(whole, scaled(ones, ones, use_fast_accum=True), a, b, unit="h100")

    y = (parts * rows.T[:, :, None] * columns[:, :, None]).sum(0)
    tolcal.assert_close(y, scaled(rows, columns), a, b, unit="h100")
    assert not tolcal.check(y, scaled(rows, columns.roll(1)), a, b, unit="h100").passed
    assert not tolcal.check(y, scaled(rows, columns), a, b, unit="a100").passed  # it has no fp8
    with pytest.raises(NotImplementedError, match="layout"):
        tolcal.check(y, scaled(rows.flatten(), columns), a, b)


def test_attention_is_fused_inside_modules_and_under_autocast():
    layer, x = nn.MultiheadAttention(64, 2).bfloat16(), torch.randn(50, 1, 64).bfloat16()

    def attend(x):
        return layer(x, x, x, need_weights=False)[0]

    y = attend(x)
    with nn.attention.sdpa_kernel([]):  # none of a device's own kernels is reached
        tolcal.assert_close(y, attend, x)

    inputs = torch.randn(3, 1, 2, 128, 64).bfloat16().float().mul(2).unbind()
    mixed = torch.autocast("cpu")(lambda *qkv: F.scaled_dot_product_attention(*qkv))
    tolcal.assert_close(mixed(*inputs), mixed, *inputs)
    q, k, v = (x.bfloat16() for x in inputs)
    assert not tolcal.check((q @ k.mT / 8).softmax(-1) @ v, mixed, *inputs).passed


def test_a_gpu_adds_a_bias_and_scatters_in_16_bits(monkeypatch):
    x, w, bias = (
        torch.randn(2, 16, 16, 16).half(),
        torch.randn(32, 16, 3, 3).half(),
        torch.randn(32).half(),
    )
    convolved = F.conv2d(x, w) + bias[:, None, None]
    terms, total = torch.randn(40, 512).half(), torch.zeros(1, 512).half()

    def scatter(terms):
        return total.index_add(0, torch.zeros(40, dtype=torch.long), terms)

    for is_cpu in (True, False):
        monkeypatch.setattr(narrow, "is_a_cpu", lambda _, is_cpu=is_cpu: is_cpu)
        assert tolcal.check(convolved, F.conv2d, x, w, bias).passed != is_cpu
        assert tolcal.check(sum(terms, total), scatter, terms).passed != is_cpu


def test_fused_dropout_keeps_its_masks():
    def twice(x):
        torch.manual_seed(1)
        return torch.native_dropout(torch.native_dropout(x, 0.1, True)[0], 0.2, True)[0]

    x = torch.randn(64, 64)
    tolcal.assert_close(twice(x), twice, x)
    assert not tolcal.check(twice(x) * 0.9, twice, x).passed


@pytest.mark.parametrize("optimiser", [torch.optim.AdamW, torch.optim.RMSprop, torch.optim.Adamax])
def test_an_optimiser_on_lists_of_tensors(optimiser):
    def steps(weights, gradients, foreach=True, lr=0.01):
        weights = [w.clone() for w in weights]
        for w, gradient in zip(weights, gradients, strict=True):
            w.grad = gradient.clone()
        nn.utils.clip_grad_norm_(weights, 1.0, foreach=foreach)
        stepper = optimiser(weights, lr=lr, foreach=foreach)
        stepper.step()
        stepper.step()
        return weights

    inputs = [[torch.randn(n) for n in (100, 37)] for _ in range(2)]
    tolcal.assert_close(steps(*inputs, foreach=False), steps, *inputs)
    assert not tolcal.check(steps(*inputs, lr=0.01001), steps, *inputs).passed


def test_the_default_device_is_not_assumed_to_be_the_inputs():
    x = torch.randn(8, 100)
    with torch.device("meta"):
        tolcal.assert_gradients(torch.tanh, torch.tanh, x)
        tolcal.assert_top_k(x.topk(3).indices, lambda x: x * 0.1, x)


needs_recipes = pytest.mark.skipif(not hasattr(F, "scaled_mm"), reason="PyTorch has no F.scaled_mm")


def swizzled(scales):
    tiles = scales.view(-1, 4, 32, scales.shape[1] // 4, 4)
    return tiles.permute(0, 3, 2, 1, 4).flatten()


@needs_recipes
def test_scaled_mm_by_each_recipe():
    a, b = torch.randn(2, 128, 512).to(FP8)
    kinds, swizzle = F.ScalingType, F.SwizzleType.SWIZZLE_32_4_4
    one, rows, groups, tiles = (torch.rand(s) + 0.5 for s in ((), (128, 1), (128, 4), (4, 1)))
    powers = torch.randint(-3, 3, (128, 16)).exp2()
    mx = swizzled(powers).to(torch.float8_e8m0fnu), kinds.BlockWise1x32
    for left, right, words, wide in [
        ((one, kinds.TensorWise), (one, kinds.TensorWise), {}, (one, one)),
        ((rows, kinds.RowWise), (rows.T, kinds.RowWise), {}, (rows, rows)),
        (
            (groups, kinds.BlockWise1x128),
            (tiles, kinds.BlockWise128x128),
            {},
            (groups.repeat_interleave(128, 1), tiles.T.repeat_interleave(128, 1)),
        ),
        (
            mx,
            mx,
            {"swizzle_a": swizzle, "swizzle_b": swizzle},
            [powers.repeat_interleave(32, 1)] * 2,
        ),
    ]:

        def reference(a, b, left=left, right=right, words=words):
            return F.scaled_mm(a, b.T, *left, *right, output_dtype=torch.float32, **words)

        y = (a.float() * wide[0]) @ (b.float() * wide[1]).T
        tolcal.assert_close(y, reference, a, b)
        assert not tolcal.check(y * 1.001, reference, a, b).passed


@needs_recipes
@pytest.mark.parametrize("ranks", [(2, 3), (3, 2), (2, 2), (3, 3)])
def test_grouped_mm(ranks):
    a, b = (torch.randn((3, 48, 48)[-rank:]).bfloat16() for rank in ranks)
    ends = None if ranks == (3, 3) else torch.tensor([16, 24, 48], dtype=torch.int32)

    def reference(a, b):
        return F.grouped_mm(a, b.mT, offs=ends)

    tolcal.assert_close(reference(a, b), reference, a, b)
    assert not tolcal.check(reference(a, b) * 1.02, reference, a, b).passed


def test_cudnns_grid_sampler():
    x, grid = torch.randn(2, 3, 9, 9), torch.rand(2, 5, 5, 2) * 2 - 1
    y = F.grid_sample(x, grid, align_corners=True)
    tolcal.assert_close(y, torch.cudnn_grid_sampler, x, grid)
    assert not tolcal.check(y * 1.001, torch.cudnn_grid_sampler, x, grid).passed


def test_f32_attention_on_a_gpu_is_three_part_tf32_whatever_the_flags_say(monkeypatch):
    def in_tf32(x):
        return (x.view(torch.int32) & -8192).view(torch.float32)

    def three_parts(a, b):
        (a, a_low), (b, b_low) = ((in_tf32(x), in_tf32(x - in_tf32(x))) for x in (a, b))
        left = torch.stack([x.unflatten(1, (-1, 8)) for x in (a_low, a, a)], 2).flatten(1)
        right = torch.stack([x.unflatten(0, (-1, 8)) for x in (b, b_low, b)], 1).flatten(0, 2)
        return core(left, right, 4, 25, 23)

    def attend(product):
        weights = (product(q, k.T) / 8).exp()
        return product(weights, v) / weights.sum(1, keepdim=True)

    q, k, v = torch.randn(32, 64), torch.randn(1024, 64), torch.rand(1024, 64)
    reference, y = F.scaled_dot_product_attention, attend(three_parts)
    assert not tolcal.check(y, reference, q, k, v).passed
    gpu = devices.Device(frozenset({"matmul"}), has_three_part_attention=True)
    monkeypatch.setattr(devices, "arithmetic_of", lambda *_: gpu)
    tolcal.assert_close(y, reference, q, k, v, unit="h100")
    cut = attend(lambda a, b: in_tf32(a) @ in_tf32(b))
    assert not tolcal.check(cut, reference, q, k, v, unit="h100").passed
