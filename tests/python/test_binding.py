"""The parts that need NumPy alone: structs, arrays, formats, words and profiles."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tolcal
import torch
from tolcal._binding import c

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.on_a_cpu
NARROW = """float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float4_e2m1fn
    float6_e2m3fn float6_e3m2fn float8_e8m0fnu""".split()


def test_the_structs_and_constants_are_those_of_the_header(tmp_path):
    claims = []
    for name in """Number Spec Tolerance Array Options Report Noise Trial Computation Precision
    WeightNudging Variation InputUse KernelReport Nudging NudgedRun Runs
    Comparison Appraisal""".split():
        struct = getattr(c, name)
        tag = "struct tolcal_" + re.sub(r"\B(?=[A-Z])", "_", name).lower()
        claims.append(f"sizeof({tag}) == {ctypes.sizeof(struct)}")
        for field, kind in struct._fields_:
            claims.append(f"offsetof({tag}, {field}) == {getattr(struct, field).offset}")
            claims.append(f"sizeof((({tag} *)0)->{field}) == {ctypes.sizeof(kind)}")
    claims += [
        f"TOLCAL_{name} == {value}"
        for name, value in vars(c).items()
        if name.isupper() and isinstance(value, int)
    ]
    lines = [
        "#include <tolcal.h>",
        "#include <tolcal_portable.h>",
        *(f'_Static_assert({c}, "{c}");' for c in claims),
    ]
    (tmp_path / "claims.c").write_text("\n".join(lines))
    assert len(claims) > 200
    subprocess.run(
        ["cc", "-fsyntax-only", f"-I{ROOT}/src/include", f"-I{ROOT}/gen", tmp_path / "claims.c"],
        check=True,
    )


def test_arrays_need_no_pytorch():
    program = (
        "import sys, tolcal; tolcal.assert_close([1.0], [1.0]); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_product_with_its_inputs():
    a, b = np.random.default_rng(0).standard_normal((2, 64, 64), np.float32)
    exact = a.astype(float) @ b
    report = tolcal.check(a @ b, exact, a, b)
    assert report.passed and report.allowance.shape == (64, 64) and 0 < report.resolution < 1e-5
    with pytest.raises(AssertionError, match=r"(?s)test_binding.py:\d+: FAILED.*gain"):
        tolcal.assert_close(a @ b * np.float32(1.001), exact, a, b)
    tolcal.assert_close(a.sum(0), a.astype(float).sum(0), a, axes=0)


class Foreign:
    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


def test_any_strides_and_any_library():
    x = np.arange(1, 25, dtype=np.float32).reshape(4, 6)
    packed = np.zeros(6, [("tag", "u1"), ("value", "f4")])
    packed["value"] = x[0]
    views = x.T, x[::-1, ::2], x.astype(">f4"), packed["value"], np.broadcast_to(x[0, :1], (5, 3))
    for view in (*views, torch.tensor(7.0).expand(3, 4), torch.tensor(x).T.bfloat16()):
        plain = np.array(view.tolist())
        assert tolcal.check(view, plain, op="abs").passed
        plain[-1] += 1
        assert not tolcal.check(view, plain, op="abs").passed
    assert tolcal.check(Foreign(x.T), x.T, op="abs").passed


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NARROW)
def test_every_bit_pattern_and_every_rounding(name):
    dtype = getattr(ml_dtypes, name)
    patterns = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)
    values = patterns.astype(np.float64)
    report = tolcal.check(values, patterns, op="abs", atol=0, rtol=0, equal_nan=True, out="f64")
    np.testing.assert_array_equal(report.reference, values)
    sorted_values = np.unique(values[np.isfinite(values)])[1:]
    between = sorted_values[:-1] + np.diff(sorted_values) * 0.3
    assert tolcal.check(between.astype(dtype), between, op="abs", dtype="f32", out=name).passed
    assert not tolcal.check(
        sorted_values[1:].astype(dtype), between, op="abs", dtype="f32", out=name
    ).passed


def test_words():
    t = tolcal.tolerance(op="dot", dtype="bf16", n=4096)
    assert t == tolcal.tolerance(op="matmul", dtype=torch.bfloat16, n=np.int64(4096)) and t.atol > 0
    assert "unpromoted" in tolcal.tolerance(op="dot", dtype=ml_dtypes.float8_e4m3fn, n=4096).notes
    with pytest.raises(TypeError, match="no word 'atoll'"):
        tolcal.tolerance(atoll=1)
    with pytest.raises(ValueError, match="no dtype 'f17'"):
        tolcal.tolerance(dtype="f17")
    with pytest.raises(ValueError, match=r"2\^63"):
        tolcal.tolerance(n=2**64 + 5)
    with pytest.raises(ValueError, match="shape"):
        tolcal.check(np.zeros(2), np.zeros(3))


def test_likely_mistakes_are_told_what_to_do():
    x = torch.randn(4, 8)
    with pytest.raises(ValueError, match="unless `op` names another"):
        tolcal.check(x.exp(), x.double().exp(), x)
    with pytest.raises(ValueError, match="no table for softmax.*pass a PyTorch function"):
        tolcal.check(x, x, x, op="softmax")
    with pytest.raises(TypeError, match="kwargs={'dim': ...}"):
        tolcal.check(x, torch.softmax, x, dim=-1)


def test_a_profile_that_a_user_calibrated(tmp_path):
    command, own = os.environ["BUILD"] + "/tolcal", tmp_path / "own"
    subprocess.run(
        [command, "measure", "--backend=cpu", "--sizes=16,256", "--trials=4000", "--into", own],
        check=True,
    )
    subprocess.run([command, "fit", own], check=True)
    said = subprocess.check_output(
        [command, "query", "--n=200", "--json", "--profile", own], text=True
    )
    t = tolcal.tolerance(n=200, profile=own)
    assert t.profile == "own" and t.atol == pytest.approx(
        float(re.search(r'"atol": ([^,]*)', said)[1])
    )
    text = (own / "curves.csv").read_text()
    resaved = text.replace("\n", "\r\n").replace(",sum,", ",Sum,").replace(",f32,", ", float ,")
    resaved = resaved.replace("format,", "Format ,") + " \r\n,,,\r\n"
    (own / "curves.csv").write_bytes(resaved.encode("utf-8-sig"))
    assert tolcal.tolerance(n=200, profile=own) == t
    for damaged in (text.replace(",", ";"), text[:-70], text.replace("curves-1", "curves-9"), ""):
        (own / "curves.csv").write_text(damaged)
        with pytest.raises(ValueError, match="curves.csv"):
            tolcal.tolerance(n=200, profile=own)


def test_pytest_points_at_the_test_and_lists_the_weakest_checks(pytester):
    pytester.makepyfile(
        """
        import numpy as np, tolcal
        def test_right(): tolcal.assert_close(np.float32([0.10000001]), [0.1], op="exp")
        def test_wrong(): tolcal.assert_close([1.0], [2.0])
        """
    )
    result = pytester.runpytest_subprocess("-p", "no:tolcal", "-p", "tolcal._pytest")
    result.stdout.fnmatch_lines(
        ["E*.py:3: FAILED*", "Least headroom*", "*.py:2 test_right", "Coarsest*"]
    )
    result.stdout.no_fnmatch_line("*/_checks.py*")


def test_arrays_on_a_gpu_need_no_pytorch():
    program = """if True:
    import sys, numpy as np, tolcal
    class OnAGpu:
        values = np.float32([1, 2])
        def __dlpack_device__(self): return 2, 0
        def __dlpack__(self, **_): raise BufferError("the memory is a GPU's")
    class AsJax(OnAGpu):
        def __array__(self, *_, **__): return self.values
    class AsCuPy(OnAGpu):
        __cuda_array_interface__ = {}
        def __array__(self, *_, **__): raise TypeError("use get()")
        def get(self): return self.values
    assert tolcal.check(AsJax(), AsCuPy(), op="abs")
    assert not tolcal.check(AsCuPy(), [1, 3.0], op="abs")
    assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", program], check=True)
