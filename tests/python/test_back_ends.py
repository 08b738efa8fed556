"""The command's framework back ends, and checks against a profile that they calibrated."""

import json
import sys

import numpy as np
import pytest
import tolcal
import torch
from tolcal._backend.devices import Result
from tolcal._backend.formats import FORMATS
from tolcal._backend.reductions import MatrixProduct, RowProducts, RowSums

PLAN = """mode,op,dtype,data,layout,sizes,trials,terms
short,sum dot,{types},randn uniform square exp3,rows,1 2 4 16 128 1024,2^12,2^17
short,dot,{types},randn uniform,nn mv vm,16 128 1024,2^12,2^19
short,sigmoid,f32,randn,,,2^14,
"""

# An accelerator that multiplies f32 as bf16, and whose sigmoid has an absolute error.
COARSE = """
import ml_dtypes, numpy as np
def cut(x): return x.astype(ml_dtypes.bfloat16).astype(np.float32)
def matmul(a, b): return cut(a) @ cut(b)
def sum(a): return a.sum(-1)
def sigmoid(x): return np.tanh(x / 2) / 2 + np.float32(0.5)
"""


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "f32.csv").write_text(PLAN.format(types="f32"))
    (tmp_path / "two.csv").write_text(PLAN.format(types="f32 bf16"))
    (tmp_path / "coarse.py").write_text(COARSE)


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_framework_calibrates_and_verifies(run, tmp_path, framework):
    pytest.importorskip(framework)
    assert "borrowed" not in run(f"calibrate --backend {framework}:cpu --plan two.csv").stdout
    assert f"back end {framework}:cpu" in (tmp_path / "gen/tolcal_local.h").read_text()
    verified = run("verify tables/local --quick --seed 1").stdout
    assert f"back end {framework}:cpu" in verified and "bf16*bf16 matmul" in verified

    words = {"op": "dot", "dtype": "bf16", "n": 1024}
    own = tolcal.tolerance(**words, profile=tmp_path / "tables/local")
    answer = json.loads(
        run("query --op dot --dtype bf16 --n 1024 --profile tables/local --json").stdout
    )
    assert (answer["unit"], answer["borrowed"], answer["atol"]) == ("fma", False, own.atol)
    assert own.atol < tolcal.tolerance(**words, profile="portable").atol


@pytest.mark.on_a_cpu
def test_a_fused_check_has_the_noise_of_its_profiles_device(run, tmp_path):
    printed = run("calibrate --backend python:coarse.py --plan f32.csv").stdout
    assert "f32 products keep 8 bits of each factor" in printed
    device = {}
    exec(COARSE, device)

    def reference(x, up, down):
        return torch.sigmoid(x @ up) @ down

    def kernel(x, up, down):
        hidden = device["sigmoid"](device["matmul"](x.numpy(), up.numpy()))
        return torch.from_numpy(device["matmul"](hidden, down.numpy()))

    x, up, down = torch.randn(64, 256), torch.randn(256, 128) / 16, torch.randn(128, 64)
    profile = tmp_path / "tables/local"
    tolcal.assert_close(kernel(x, up, down), reference, x, up, down, profile=profile)
    assert not tolcal.check(kernel(x, up, down), reference, x, up, down, profile="portable")
    short = kernel(x[:, :-1], up[:-1], down)
    assert not tolcal.check(short, reference, x, up, down, profile=profile)


def test_shards_and_diff_work_as_for_any_back_end(run, tmp_path):
    cases = "measure --backend python:coarse.py --op sum,dot --sizes 8,200 --trials 4000"
    run(f"{cases} --into whole")
    for shard in (1, 2):
        run(f"{cases} --shard {shard}/2 --into s{shard}")
    run("merge s1 s2 --into merged")
    whole, merged = ((tmp_path / x / "measurements.csv").read_text() for x in ("whole", "merged"))
    assert whole == merged
    assert "0 worse, 0 better" in run("diff whole merged").stdout


@pytest.mark.parametrize(
    "fault, message",
    [
        ("raise ValueError('on fire')", "faulty.py:4 raised ValueError: on fire, while computing"),
        ("os._exit(3)", "exited with status 3, while computing op=sum dtype=f32 n=200"),
        ("os.kill(os.getpid(), 9)", "died of signal 9"),
        ("return a", "it returned the shape"),
        ("os.write(3, b'not a reply at all')", "sent a reply that tolcal"),
    ],
)
def test_a_child_that_fails_leaves_the_tables_whole(run, tmp_path, fault, message):
    text = f"import os\ndef sum(a):\n  if a.shape[1] == 200:\n    {fault}\n  return a.sum(-1)\n"
    (tmp_path / "faulty.py").write_text(text)
    old = tmp_path / "kept/measurements.csv"
    old.parent.mkdir()
    old.write_text("old")
    failed = run("measure --backend python:faulty.py --sizes 8,200,300 --trials 64 --into kept", 2)
    assert message in failed.stderr and old.read_text() == "old"


def test_what_is_missing_is_named(run, tmp_path):
    (tmp_path / "empty.py").write_text("")
    (tmp_path / "needy.py").write_text("import no_such_driver")
    bare = tmp_path / "bare"
    bare.write_text(f'#!/bin/sh\nexec {sys.executable} -I -S "$@"\n')
    bare.chmod(0o755)
    for back_end, python, message in [
        ("torch:cpu", "/no/python", "cannot run /no/python: No such file"),
        ("torch:cpu", str(bare), "it needs the tolcal package"),
        ("torch:abacus", sys.executable, "PyTorch has no device 'abacus'"),
        ("python:absent.py", sys.executable, "no such file"),
        ("python:empty.py", sys.executable, "defines neither matmul(a, b) nor sum(a)"),
        ("python:needy.py", sys.executable, "needy.py:1 raised ModuleNotFoundError"),
    ]:
        assert message in run(f"probe --backend {back_end}", 2, python).stderr


def test_a_child_may_print(run, tmp_path):
    (tmp_path / "chatty.py").write_text(COARSE + "print('hello'); __import__('os').write(1, b'!')")
    done = run("probe --backend python:chatty.py --op dot --json")
    assert json.loads(done.stdout)["input_bits"] == 8
    assert "prints to standard output" in done.stderr and "hello" in done.stderr


class Loop:
    """Adds in f32, one term at a time, and can round the result to the inputs' type."""

    tile = 4

    def __init__(self, narrows):
        self.narrows = narrows

    def compute(self, op, format, a, b=None):
        terms = a if b is None else (a[..., None] * b[..., None, :, :]).swapaxes(-1, -2)
        sums = terms.cumsum(-1, dtype=np.float32)[..., -1]
        return Result(format.round(sums).astype(np.float32) if self.narrows else sums, self.narrows)


@pytest.mark.parametrize("scale", [1, 2.0**-6, 16])
@pytest.mark.parametrize("dtype", ["f16", "bf16"])
@pytest.mark.parametrize(
    "kind, shape_b",
    [
        (RowSums, None),
        (RowProducts, (10, 999)),
        (MatrixProduct, (999, 3)),
        (MatrixProduct, (999, 30)),
    ],
)
def test_a_narrow_result_gives_up_its_accumulator(kind, shape_b, dtype, scale):
    format, random = FORMATS[dtype], np.random.default_rng(1)

    def draw(shape):
        return format.round(random.lognormal(-2, 1.5, shape) * scale / 8).astype(np.float32)

    a, b = draw((10, 999)), shape_b and draw(shape_b)
    hidden, plain = kind(Loop(True), format), kind(Loop(False), format)
    accumulator = plain.accumulated(a, b)
    error = np.abs(accumulator - plain.exact(a, b)).max()
    assert np.abs(hidden.accumulated(a, b) - accumulator).max() <= error / 50


NARROW_SUMS = {
    "flush subnormals": """
def flushed(x):
    return np.where(abs(x) < 2.0**-14, 0, x).astype(x.dtype)
def sum(a):
    return flushed(flushed(a).sum(-1, "f").astype(a.dtype))
""",
    "keep 11 bits of partial sums or of the result": """
def sum(a):
    wide = a.sum(-1, "f")
    nearest = wide.astype(a.dtype)
    return np.where(abs(nearest) > abs(wide), np.nextafter(nearest, a.dtype.type(0)), nearest)
""",
}


@pytest.mark.parametrize("found", NARROW_SUMS)
def test_what_a_narrow_result_goes_through_is_found(run, tmp_path, found):
    (tmp_path / "device.py").write_text("import numpy as np" + NARROW_SUMS[found])
    (tmp_path / "f16.csv").write_text(
        "mode,op,dtype,data,sizes,trials\nshort,sum,f16,randn uniform exp3,4..256,4096\n"
    )
    assert f"f16 sums {found}" in run("calibrate --backend python:device.py --plan f16.csv").stdout
    assert " 0 broke it" in run("verify local --backend python:device.py --quick --seed 1").stdout


@pytest.mark.parametrize(
    "body, status",
    [("np.exp(np.minimum(x, 20))", 0), ("np.exp(x) * (np.arange(len(x)) < len(x) // 8 * 8)", 1)],
)
def test_a_function_that_is_wrong_only_where_few_look_gets_no_answer(run, tmp_path, body, status):
    (tmp_path / "device.py").write_text(f"import numpy as np\ndef exp(x): return {body}")
    (tmp_path / "exp.csv").write_text("mode,op,dtype,trials\nshort,exp,f32,2^16\n")
    run("calibrate --backend python:device.py --plan exp.csv", status)
    said = run("query --op exp --profile tables/local", 2).stderr
    assert ("refused" if status else "unusable from 19.99") in said


@pytest.mark.parametrize(
    "body", ["a[:, : len(b) // 4 * 4] @ b[: len(b) // 4 * 4]", "a @ b * (len(a) % 2 == 0)"]
)
def test_a_product_that_needs_whole_tiles_is_refused(run, tmp_path, body):
    (tmp_path / "device.py").write_text(f"def matmul(a, b): return {body}")
    (tmp_path / "tiles.csv").write_text(
        "mode,op,dtype,layout,sizes,trials\nshort,dot,f32,nn,16..256,4096\n"
    )
    said = run("calibrate --backend python:device.py --plan tiles.csv", 1).stderr
    assert "as when a term is dropped" in said
