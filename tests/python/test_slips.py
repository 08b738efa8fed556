"""Calls whose verdict would mean nothing, or not what the caller thinks."""

import ctypes

import pytest
import tolcal
import torch


@pytest.mark.on_a_cpu
def test_a_reference_that_leaves_pytorch_is_refused():
    x = torch.randn(8, 500)
    with pytest.raises(NotImplementedError, match="numpy"):
        tolcal.check(x.sum(1), lambda x: torch.from_numpy(x.numpy().sum(1)), x)


@pytest.mark.on_a_cpu
def test_a_reference_that_pytorch_does_not_compute_is_refused():
    def launcher(x):
        y = torch.empty_like(x)
        ctypes.memmove(y.data_ptr(), x.data_ptr(), x.nbytes)
        return y

    with pytest.raises(NotImplementedError, match="no PyTorch op writes"):
        tolcal.check(torch.zeros(50), launcher, torch.randn(50))


def test_dicts_are_paired_by_key():
    def reference(x):
        return {"sine": x.sin(), "cosine": x.cos()}

    x = torch.randn(100)
    tolcal.assert_close({"cosine": x.cos(), "sine": x.sin()}, reference, x)
    assert not tolcal.check({"cosine": x.sin(), "sine": x.cos()}, reference, x).passed
    nested = (lambda x: (-x, reference(x))), x
    tolcal.assert_close((-x, {"cosine": x.cos(), "sine": x.sin()}), *nested)
    assert not tolcal.check((-x, {"cosine": x.sin(), "sine": x.cos()}), *nested).passed
    with pytest.raises(ValueError, match="tangent"):
        tolcal.check({"sine": x.sin(), "tangent": x.cos()}, reference, x)


@pytest.mark.filterwarnings("error")
def test_an_input_that_the_kernel_overwrote_draws_a_warning():
    both = torch.randn(2, 100)
    x, before = both[1], both[1].clone()
    with pytest.warns(tolcal.ToleranceWarning, match="works in place") as caught:
        tolcal.assert_close(x.abs_(), torch.relu, x)  # wrong, but relu leaves its result as it is
    assert caught[0].filename == __file__
    assert not tolcal.check(x, torch.relu, before).passed
    tolcal.assert_close(torch.neg(x, out=both[0]), torch.neg, x)
    tolcal.assert_close((x, -x), lambda x: (x, -x), x)


@pytest.mark.filterwarnings("error")
def test_an_output_of_too_coarse_a_type_draws_a_warning():
    a, b = torch.randn(2, 32, 32)
    with pytest.warns(tolcal.ToleranceWarning, match="bfloat16"):
        tolcal.check((a @ b).bfloat16(), torch.matmul, a, b)
    tolcal.assert_close((a @ b).bfloat16(), torch.matmul, a, b, out="bf16")
    a, b = a.bfloat16(), b.bfloat16()
    tolcal.assert_close(a @ b, lambda a, b: a.float() @ b.float(), a, b)


def test_gradients_that_do_not_exist_are_not_passed():
    x = torch.randn(50)
    with torch.inference_mode(), pytest.raises(RuntimeError, match="inference_mode"):
        tolcal.check_gradients(torch.sin, torch.exp, x)
    with pytest.raises(ValueError, match="has a gradient"):
        tolcal.check_gradients(torch.Tensor.detach, torch.Tensor.detach, x)


def test_other_arguments_in_the_place_of_a_result():
    x = torch.randn(8, 50)
    with pytest.raises(TypeError, match="not the kernel"):
        tolcal.check(torch.exp, torch.exp, x)
    with pytest.raises(ValueError, match="None on one side"):
        tolcal.check((None, -x), lambda x: (-x, None), x)
    tolcal.assert_top_k(x.exp().topk(3), torch.exp, x)
    assert "assert_top_k" in tolcal.check(x.argmin(1), lambda x: x.argmax(1), x).text


@pytest.mark.parametrize("narrow", [torch.int32, torch.int16, torch.uint8])
def test_an_integer_that_overflowed_the_kernels_type_fails(narrow):
    x = torch.full((2, 300), torch.iinfo(narrow).max // 100, dtype=narrow)
    assert not tolcal.check(x.cumsum(1, dtype=narrow), lambda x: x.cumsum(1), x).passed
    tolcal.assert_close(x.cumsum(1, dtype=narrow), lambda x: x.cumsum(1).to(narrow), x)
    tolcal.assert_close(x[:, :9].cumsum(1, dtype=narrow), lambda x: x[:, :9].cumsum(1), x)


def test_values_that_the_reference_did_not_compute_draw_a_warning():
    x = torch.randn(40)
    y = x.exp()
    for reference in lambda x: y, lambda x: y.clone(), lambda x: y.double(), lambda x: y * 1:
        with pytest.warns(tolcal.ToleranceWarning) as caught:
            tolcal.check(y.clone(), reference, x)
        assert any("did not compute" in str(warning.message) for warning in caught)
    with pytest.warns(tolcal.ToleranceWarning, match="did not compute"):
        tolcal.check(y, lambda y: y, y)


@pytest.mark.on_a_cpu
def test_a_launch_inside_the_reference_is_no_silent_pass():
    def launching(make):
        def reference(x):
            y = make(x)
            ctypes.memmove(y.data_ptr(), x.data_ptr(), x.nbytes)
            return x + y

        return reference

    x = torch.randn(50)
    with pytest.raises(NotImplementedError, match="no PyTorch op writes"):
        tolcal.check(x.clone(), launching(torch.empty_like), x)
    for make in torch.zeros_like, torch.sin:
        with pytest.warns(tolcal.ToleranceWarning, match="wrote to a tensor"):
            tolcal.check(x + make(x), launching(make), x)


@pytest.mark.filterwarnings("error")
def test_unset_memory_that_is_never_read_is_no_slip():
    def reference(a, b):
        y = torch.baddbmm(a.new_empty(2, 8, 8), a, b, beta=0)
        out = torch.empty_like(y)
        out[a > 0], out[a <= 0] = y[a > 0], -y[a <= 0]
        return out

    a, b = torch.randn(2, 2, 8, 8)
    tolcal.assert_close(reference(a, b), reference, a, b)


def test_top_k_refuses_integers_that_doubles_would_tie():
    with pytest.raises(ValueError, match="under 2"):
        tolcal.check_top_k(torch.arange(2), lambda keys: keys + 1, torch.arange(8) + 2**60)


def test_top_k_judges_the_values_and_refuses_none():
    x, w = torch.randn(2, 40, 40).bfloat16()
    values, indices = (x @ w).topk(3, 0)
    tolcal.assert_top_k((values, indices), torch.mm, x, w, dim=0)
    tolcal.assert_top_k((x @ w).max(1), torch.mm, x, w)
    tolcal.assert_top_k([values, indices], torch.mm, x, w, dim=0)
    for wrong in values * 1.03, values.flip(0):
        assert tolcal.check_top_k((wrong, indices), torch.mm, x, w, dim=0).passes == (True, False)
    with pytest.raises(ValueError, match="k is 0"):
        tolcal.check_top_k(indices[:0], torch.mm, x, w, dim=0)


def fp4(x, ties_go_up=False, by_reciprocal=False):
    """In blocks of 32, whose scales are powers of two."""
    blocks = x.float().unflatten(-1, (-1, 32))
    scales = torch.exp2(blocks.abs().amax(-1, keepdim=True).log2().floor() - 2)
    units = (blocks * (1 / scales) if by_reciprocal else blocks / scales).clamp(-6, 6)
    steps = torch.where(units.abs() < 2, 0.5, torch.where(units.abs() < 4, 1.0, 2.0))
    counts = (units / steps + 0.5).floor() if ties_go_up else (units / steps).round()
    return (counts * steps * scales).flatten(-2)


def test_an_exact_tie_has_one_right_answer():
    x = torch.randn(64, 256).bfloat16()
    tolcal.assert_close(fp4(x, by_reciprocal=True), fp4, x)
    wrong = fp4(x, ties_go_up=True)
    report = tolcal.check(wrong, fp4, x)
    assert report.details["outputs"][0]["failures"] == (wrong != fp4(x)).sum() > 50

    def to_fp8(x):
        return (x * 0.25).to(torch.float8_e4m3fn)

    ties = torch.arange(68.0, 128, 8)
    tolcal.assert_close(to_fp8(ties), to_fp8, ties)
    assert not tolcal.check(to_fp8(ties + 1), to_fp8, ties).passed


def test_a_tie_that_a_reciprocal_misses_may_go_either_way():
    x, scales = torch.arange(0.5, 127)[:, None] * torch.arange(1.0, 60), torch.arange(1.0, 60)
    y = (x * (1 / scales)).round()
    assert not torch.equal(y, (x / scales).round())
    tolcal.assert_close(y, lambda x, s: (x / s).round(), x, scales)
