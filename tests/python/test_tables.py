"""Calibrations that must give a right table, or say why there is none."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tolcal
import torch

EXAMPLES = Path(__file__).parents[2] / "examples"
HEADER = "mode,op,dtype,order,data,layout,sizes,trials,terms\n"
SUMS = "short,sum,f32,tree,randn uniform exp3,,4..2048,2^12,2^18\n"
ROWS = "short,softmax layernorm,f32 bf16,,,,8..1024 23..368,2^13,2^18\n"
RANDOM = np.random.default_rng(0)


@pytest.fixture
def calibrate(run, tmp_path):
    """Calibrates a file, and returns its functions."""

    def calibrate(source, plan=None, status=0, name="local"):
        source = "import numpy as np\n" + source
        (tmp_path / f"{name}.py").write_text(source)
        (tmp_path / "plan.csv").write_text(HEADER + (plan or ""))
        flag = "--plan plan.csv" if plan else ""
        done = run(f"calibrate --backend python:{name}.py --name {name} {flag}", status)
        device = {"printed": done.stdout + done.stderr}
        exec(source, device)
        return device

    return calibrate


@pytest.fixture
def query(run):
    def query(words, name="local"):
        return json.loads(run(f"query --json --profile tables/{name} {words}").stdout)

    return query


@pytest.fixture
def find(tmp_path):
    """The limit that the generated header alone gives for a key."""

    def find(fields, header="gen/tolcal_local.h"):
        (tmp_path / "find.c").write_text(f"""#include <stdio.h>
#include "{header}"
int main(void) {{
    const struct tolcal_key key = {{{fields}}};
    const struct tolcal_limit limit = tolcal_local_find(&key);
    return printf("[%.17g, %.17g, %d]", limit.atol, limit.rtol, limit.basis) < 0;
}}""")
        warnings = "-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror".split()
        subprocess.run(["cc", "-std=c99", *warnings, "find.c"], cwd=tmp_path, check=True)
        limit = json.loads(subprocess.check_output(tmp_path / "a.out"))
        return dict(zip(("atol", "rtol", "basis"), limit, strict=True))

    return find


def share_used(limit, actual, exact):
    return (abs(actual.astype("f8") - exact) / (limit["atol"] + limit["rtol"] * abs(exact))).max()


def test_a_query_covers_sums_in_both_directions(calibrate, query, find, run):
    calibrate("def sum(a): return a.sum(-1)", SUMS)
    x = RANDOM.random((2000, 2000), "f4")
    for limit in query("--n 2000 --scale 0.58"), find(".n = 2000, .scale = 0.58"):
        assert share_used(limit, x.sum(0), x.sum(0, "f8")) <= 1
    rows = query("--n 2000 --scale 0.58 --order tree")
    assert (
        share_used(rows, x.sum(1), x.sum(1, "f8")) <= 1 < share_used(rows, x.sum(0), x.sum(0, "f8"))
    )
    assert " columns " in run("verify local --backend python:local.py --quick --seed 1").stdout


def test_a_sum_that_ignores_strides_keeps_its_rows(calibrate, query):
    source = "def sum(a): return np.ravel(a, 'K').reshape(a.shape).sum(-1)"
    assert "takes every array for contiguous" in calibrate(source, SUMS)["printed"]
    assert query("--n 100")["order"] == "tree"


def test_a_short_plan_does_not_hide_the_order(calibrate, query):
    source = """
def sum(a):
    a = np.pad(np.ascontiguousarray(a), [(0, 0), (0, -a.shape[1] % 64)])
    return a.reshape(len(a), -1, 64).cumsum(1)[:, -1].sum(-1)
"""
    device = calibrate(source, SUMS.replace("2048", "128"))
    x = RANDOM.random((50, 200_000), "f4")
    limit = query("--n 200000 --scale 0.58")
    assert limit["order"] == "parallel" and share_used(limit, device["sum"](x), x.sum(1, "f8")) <= 1


def test_coarse_long_products_leave_the_short_ones_tight(calibrate, query, find, run):
    source = """
import ml_dtypes
def matmul(a, b):
    if len(b) < 400:
        return a @ b
    parts = np.array_split(np.arange(len(b)), 4)
    return np.sum([(a[:, k] @ b[k]).astype(ml_dtypes.bfloat16).astype("f") for k in parts], 0)
"""
    plan = "short,dot,f32,serial,randn uniform exp3,,4..2048,2^12,2^18\n"
    device = calibrate(source, plan)
    assert "partial sums or of the result, from n = 257 on" in device["printed"]
    for n in 64, 256, 300, 450, 1500:
        a, b = RANDOM.standard_normal((2, 200, n), "f4")
        for limit in query(f"--op dot --n {n}"), find(f'.op = "dot", .n = {n}'):
            used = share_used(limit, device["matmul"](a, b.T), a.astype("f8") @ b.T)
            assert used <= 1 and (used > 0.05 or n == 300)
    run("verify local --backend python:local.py --quick --seed 1")


def test_short_sums_that_are_exact_give_no_limit_for_long_ones(calibrate, query):
    plan = "short,sum,f16,serial,randn uniform square exp3,,1..512,2^12,2^16\n"
    add = calibrate("def sum(a): return a.astype('f').cumsum(-1)[:, -1]", plan)["sum"]
    x = RANDOM.standard_normal((64, 30000)).astype(np.float16)
    limit = query("--op sum --dtype f16 --out f32 --n 30000 --signs mixed")
    assert np.abs(add(x) - x.sum(-1, dtype=float)).max() < limit["atol"] and limit["borrowed"]
    assert not query("--op sum --dtype f16 --out f32 --n 500")["borrowed"]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_an_f16_accumulator_is_measured_and_verified_without_overflow(calibrate, run, seed):
    source = """
def sum(a): return a.cumsum(-1)[:, -1]
def matmul(a, b):
    total = np.zeros((len(a), b.shape[1]), a.dtype)
    for k in range(0, len(b), 16):
        total += (a[:, k : k + 16].astype("f") @ b[k : k + 16].astype("f")).astype(a.dtype)
    return total
"""
    calibrate(source, "short,sum dot,f16,serial,randn uniform square exp3,,1..512,2^12,2^16\n")
    assert (
        " 0 broke it" in run(f"verify local --backend python:local.py --quick --seed {seed}").stdout
    )


def test_fp8_products_keep_their_own_errors(calibrate, query):
    plan = "short,dot,e4m3,serial,randn uniform exp3,,1..512,2^12,2^17\n"
    device = calibrate('def matmul(a, b): return a.astype("f") @ b.astype("f")', plan)
    a, b = RANDOM.standard_normal((2, 300, 500)).astype(ml_dtypes.float8_e4m3fn)
    limit = query("--op matmul --dtype e4m3 --out f32 --n 500")
    assert not limit["borrowed"] and limit["atol"] < 1e-4
    assert share_used(limit, device["matmul"](a, b.T), a.astype("f8") @ b.T.astype("f8")) <= 1


def test_a_refused_op_leaves_the_rest_and_is_never_borrowed(calibrate, query, find, run, tmp_path):
    source = (
        "def sum(a): return a[:, : max(a.shape[1] // 4 * 4, 4)].sum(-1)\nfrom numpy import tanh"
    )
    printed = calibrate(source, SUMS + "short,tanh,f32,,,,,2^21,\n", status=1)["printed"]
    assert "sum in f32 is refused" in printed and "adds 15 ones up to 12" in printed
    assert query("--op tanh")["rtol"] < 1e-6 and find('.op = "tanh"')["basis"] == 1
    for words in "--op sum", "--op mean", "--dtype bf16", "--order serial":
        assert "adds 15 ones" in run(f"query --n 9 --profile tables/local {words}", 2).stderr
    assert find(".n = 9")["basis"] == 0
    x = torch.randn(8, 8)
    with pytest.raises(ValueError, match="refused"):
        tolcal.check(x.sum(1), lambda x: x.sum(1), x, profile=tmp_path / "tables/local")
    run("emit local --format nvfuser", 2)
    run(f"merge --envelope tables/local {EXAMPLES.parent}/tests/frozen/1.2/kept --into fleet")
    run("query --n 9 --profile fleet", 2)


def test_a_fleet_covers_what_a_member_borrows(calibrate, query, find, run):
    calibrate("def sum(a): return np.ascontiguousarray(a).sum(-1)", SUMS, name="one")
    calibrate("from numpy import exp", "short,exp,f32,,,,,2^21,\n", name="two")
    run("merge --envelope tables/one tables/two --into tables/local")
    run("emit local -o local.h")
    for _ in "as merged", "and fitted again":
        for member in "one", "two":
            own = query("--n 4096", member)
            for fleet in query("--n 4096"), find(".n = 4096", "local.h"):
                assert fleet["atol"] >= own["atol"] and fleet["rtol"] >= own["rtol"]
        run("fit tables/local")


FUNCTIONS = """
def tanh(x):
    e = np.exp(2 * x)
    return (e - 1) / (e + 1)
def log(x): return np.log(np.where(abs(x) < 2.0**-126, 0, x).astype("f8")).astype(x.dtype)
def exp(x): return np.exp(np.fmin(x, 88))
def sin(x): return np.sin(x) * np.float32(1 + 2.0**-14)
from math import sqrt
def round(x, bits): return x
"""


def test_a_function_answers_for_the_ranges_where_it_works(calibrate, query, find, run):
    device = calibrate(FUNCTIONS, "short,tanh log exp sin sqrt round,f32,,,,,2^22,\n")
    assert (
        "tanh is unusable from 44.3" in device["printed"] and "sin is coarse" in device["printed"]
    )
    for op, low, high in (
        ("tanh", -8, 8),
        ("tanh", 2, 44),
        ("log", 1e-3, 9),
        ("exp", -80, 87.9),
        ("sin", -9, 9),
    ):
        x = RANDOM.uniform(low, high, 10**6).astype("f4")
        key = f'.op = "{op}", .low = {low}, .high = {high}'
        for limit in query(f"--op {op} --range {low}..{high}"), find(key):
            assert 0.1 < share_used(limit, device[op](x), getattr(np, op)(x.astype("f8"))) <= 1
    for op, low, high in ("tanh", 1, 50), ("log", 0, 1), ("exp", 0, 88.5):
        assert "unusable" in run(f"query --profile local --op {op} --range {low}..{high}", 2).stderr
        assert find(f'.op = "{op}", .low = {low}, .high = {high}')["basis"] == 0
    run("query --profile local --op tanh", 2)
    assert query("--op log")["rtol"] < 1e-6 and find('.op = "log"')["basis"] == 1
    assert query("--op sin")["notes"] == ["coarse"] and query("--op sqrt")["borrowed"] is False
    assert "size of the argument" in run("report local --plot tanh -o -").stdout
    run("verify local --backend python:local.py --quick --seed 1")


def test_accuracy_keeps_oddities_apart_from_errors(run, tmp_path):
    (tmp_path / "device.py").write_text("import numpy as np" + FUNCTIONS)
    listed = json.loads(run("accuracy --backend python:device.py --dtype f32 --json").stdout)
    found = {each["op"]: each for each in listed}
    assert found["log"]["max_ulps"] <= 0.5 and found["log"]["flushes_arguments"]
    assert found["exp"]["wrong_for_nan"] and found["exp"]["unusable"][0][0] == pytest.approx(
        88, abs=0.1
    )
    assert found["tanh"]["unusable"][0][0] == pytest.approx(44.36, abs=0.02)
    at = np.float32([found["sin"]["at"]])
    exact = np.sin(at.astype("f8"))
    ulps = abs(np.sin(at) * np.float32(1 + 2.0**-14) - exact) / np.spacing(abs(np.sin(at)))
    assert ulps == pytest.approx(found["sin"]["max_ulps"], rel=1e-3)


def test_a_function_of_101_ulps_gets_a_table_and_a_check_uses_its_range(calibrate, query, tmp_path):
    source = "def exp2(x): return np.exp((x * x.dtype.type(np.log(2))).astype('f')).astype(x.dtype)"
    device = calibrate(source, "short,exp2,f32 bf16,,,,,2^21,\n")
    assert "coarse" in query("--op exp2 --dtype bf16 --range -120..120")["notes"]
    assert query("--op exp2 --dtype bf16 --range -1..1")["rtol"] < 0.02
    profile = tmp_path / "tables/local"
    x = torch.rand(4000) * 120
    actual = torch.from_numpy(device["exp2"](x.numpy()))
    assert tolcal.check(actual, torch.exp2, x, profile=profile)
    assert not tolcal.check(actual, torch.exp2, x, profile="portable")
    assert not tolcal.check(torch.exp2(x / 120) * (1 + 4e-6), torch.exp2, x / 120, profile=profile)


FUSED = """
def softmax(x):
    e = np.exp(x.astype("f") - x.max(-1, keepdims=True).astype("f"))
    return (e / e[:, :KEPT].sum(-1, keepdims=True)).astype(x.dtype)
def layernorm(x):
    wide = x.astype("f")
    centred = wide - wide.mean(-1, keepdims=True)
    return (centred / np.sqrt(wide.var(-1, keepdims=True) + np.float32(1e-3))).astype(x.dtype)
"""


def test_fused_ops_hold_off_the_plan_in_the_library_and_the_header(calibrate, query, find, run):
    device = calibrate("KEPT = None" + FUSED, ROWS)
    assert "an eps of 0.001" in query("--op layernorm --n 64")["inputs"]
    for dtype, name in (np.float32, "f32"), (ml_dtypes.bfloat16, "bf16"):
        for n in 17, 900:
            x = RANDOM.standard_normal((2_000_000 // n, n)).astype(dtype)
            wide = x.astype("f8")
            exact = {
                "softmax": np.exp(wide) / np.exp(wide).sum(-1, keepdims=True),
                "layernorm": (wide - wide.mean(-1)[:, None])
                / np.sqrt(wide.var(-1) + 1e-3)[:, None],
            }
            for op in exact:
                key = f'.op = "{op}", .dtype = "{name}", .n = {n}'
                for limit in query(f"--op {op} --dtype {name} --n {n}"), find(key):
                    assert 0.15 < share_used(limit, device[op](x), exact[op]) <= 1
    for words, key in ("--n 4", ".n = 4"), ("--n 64 --scale 9", ".n = 64, .scale = 9"):
        run(f"query --profile local --op softmax {words}", 2)
        assert find(f'.op = "softmax", {key}')["basis"] == 0
    run("emit local --op softmax --dtype bf16 -o small.h")
    key = '.op = "softmax", .dtype = "bf16", .n = 99'
    assert (
        find(key, "small.h") == find(key)
        and find('.op = "layernorm", .n = 99', "small.h")["basis"] == 0
    )


@pytest.mark.parametrize(
    "kept", ["-1", "x.shape[1] // 8 * 8", "512", "-1 if x.shape[1] == 256 else None"]
)
def test_a_broken_fused_op_gets_no_table(calibrate, query, run, kept):
    printed = calibrate(FUSED.replace("KEPT", f"({kept})"), ROWS, status=1)["printed"]
    assert "softmax in f32 is refused" in printed
    run("query --profile local --op softmax --n 64", 2)
    assert query("--op layernorm --n 64")["rtol"] < 1e-5


def test_own_ops_go_through_every_command(calibrate, query, find, run, tmp_path):
    source = (EXAMPLES / "own_ops.py").read_text()
    device = calibrate(source, "short,own,f32,,,,,2^13,2^21\n")
    for op, dtype, name, n in (
        ("convolution", np.float32, "f32", 100),
        ("scaled_int8", np.int8, "i8", 999),
    ):
        own = device["OPS"][op]
        calls = [own["draw"](RANDOM, n, dtype) for _ in range(100)]
        actual = np.array([own["kernel"](*x) for x in calls])
        exact = np.array([own["reference"](*(each.astype("f8") for each in x)) for x in calls])
        key = f'.op = "{op}", .dtype = "{name}", .n = {n}'
        for limit in query(f"--op {op} --dtype {name} --n {n}"), find(key):
            assert 0.1 < share_used(limit, actual, exact) <= 1
    in_python = tolcal.tolerance(op="convolution", n=9, profile=tmp_path / "tables/local")
    assert in_python.atol == query("--op convolution --n 9")["atol"]
    assert "3 kept" in run("verify local --backend python:local.py --quick --seed 1").stdout
    assert "scaled_int8 of i8" in run("report local -o -").stdout
    for shard in 1, 2:
        run(f"measure --backend python:local.py --plan plan.csv --shard {shard}/2 --into s{shard}")
    run("merge s1 s2 --into merged")
    run("fit merged")
    for name in "measurements.csv", "curves.csv":
        assert (tmp_path / "merged" / name).read_text() == (
            tmp_path / "tables/local" / name
        ).read_text()
    run("measure --backend python:local.py --plan plan.csv --seed 2 --into other")
    assert "0 worse, 0 better" in run("diff local other").stdout


COSINE = """
def cosine(a, b): return (a * b).sum(-1) / np.sqrt((a * a).sum(-1) * (b * b).sum(-1))
def draw(rng, n, dtype): return tuple(rng.standard_normal((2, 64, n)).astype(dtype))
OPS = {"cosine": {"kernel": cosine, "reference": cosine, "draw": draw, "sizes": [16, 64, 256]}}
"""


@pytest.mark.parametrize(
    "change, status, message",
    [
        ('["kernel"] = lambda a, b: cosine(a, b) * np.float32(1.001)', 1, "default_rng("),
        ('["kernel"] = lambda a, b: cosine(a, b)[1:]', 1, "another shape"),
        ('["reference"] = lambda a, b: cosine(a, b).astype("f")', 2, "and not float64"),
        ('["size"] = 4', 2, "has the key 'size'"),
        ('["dtypes"] = ["f33"]', 2, "unknown type 'f33'"),
        ('; OPS["softmax"] = OPS["cosine"]', 2, "cannot have an op named 'softmax'"),
        ('; OPS["a\\"b"] = OPS["cosine"]', 2, "cannot have an op named"),
    ],
)
def test_what_is_wrong_with_an_own_op_is_named(calibrate, change, status, message):
    assert message in calibrate(f'{COSINE}OPS["cosine"]{change}', status=status)["printed"]


def test_a_checkpoint_is_trusted_only_while_the_device_repeats_it(run, tmp_path):
    (tmp_path / "device.py").write_text("""import os, inner
def sum(a):
    if os.path.exists("stop") and a.shape[1] == 512 and a[0, 0] % 1:
        os.remove("stop")
        os.kill(os.getppid(), 15)
    return inner.add(a)
""")
    cases = "measure --backend python:device.py --layout rows --sizes 4..2048 --trials 4096 --into"
    for then, wanted in ("a.sum(-1)", "resuming from"), ("a[:, ::-1].sum(-1)", "no longer gives"):
        (tmp_path / "inner.py").write_text("def add(a): return a.sum(-1)")
        (tmp_path / "stop").touch()
        assert "interrupted" in run(f"{cases} cut", 2).stderr
        (tmp_path / "inner.py").write_text(f"def add(a): return {then}")
        assert wanted in run(f"{cases} cut").stderr
        run(f"{cases} whole")
        cut, whole = ((tmp_path / x / "measurements.csv").read_text() for x in ("cut", "whole"))
        assert cut == whole


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a child with its parent")
@pytest.mark.parametrize("when", ["True", "a.shape[1] == 512 and a[0, 0] % 1"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_hung_child_ends_with_the_command(command, tmp_path, when, number):
    (tmp_path / "device.py").write_text(f"""import ctypes, os
def sum(a):
    if {when}:
        print(os.getpid(), flush=True)
        ctypes.PyDLL(None).sleep(600)
    return a.sum(-1)
""")
    line = "measure --backend python:device.py --layout rows --sizes 4..2048 --trials 64 --into a"
    environment = {**os.environ, "PYTHON": sys.executable}
    with subprocess.Popen(
        [command, *line.split()], cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True
    ) as tolcal_process:
        child = next(int(said) for said in tolcal_process.stderr if said.strip().isdigit())
        tolcal_process.send_signal(number)
        tolcal_process.wait(60)
    deadline = time.monotonic() + 60
    while is_running(child) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not is_running(child)
