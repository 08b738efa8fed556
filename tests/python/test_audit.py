"""pytest --tolcal-audit, run as a user would run it."""

import json
import linecache
import re
import subprocess
import textwrap
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import torch
from auditing import audit_of, run_pytest
from fresh_seeds import CASES, TYPES, Seeds
from tolcal._audit import page
from tolcal._audit.appraisal import appraise
from tolcal._audit.findings import FLAKY, VERDICTS, Finding, as_json

pytestmark = pytest.mark.on_a_cpu

HERE = Path(__file__).parent


def assert_verdicts_as_marked(suite, tmp_path, *flags):
    extension, output = tmp_path / "extension.so", tmp_path / "audit.json"
    source, suite = HERE / "audited/extension.c", HERE / "audited" / suite
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-lm", "-o", extension], check=True)
    result = run_pytest(
        suite, "--noconftest", f"--tolcal-audit={output}", *flags, EXTENSION=str(extension)
    )
    assert result.returncode == 0, result.stdout
    lines, audit = set(), json.loads(output.read_text())
    for found in audit["comparisons"]:
        line = int(found["place"].rpartition(":")[2])
        mark = re.search(r"# (\S+) ?(.*)", linecache.getline(str(suite), line))
        assert mark and found["verdict"] in mark[1].split("|"), found
        assert mark[2] in (found["reason"] or found["side"]), found
        lines.add(line)
    marked = re.compile(rf"  # ({'|'.join(VERDICTS)})")
    text = suite.read_text().splitlines()
    assert lines == {i for i, line in enumerate(text, 1) if marked.search(line)}
    return audit


def test_kernels_of_every_kind_on_either_side(tmp_path):
    options = "helpers=kinds.assert_ratio", "memory=64", "sample=all"
    flags = [part for option in options for part in ("-o", f"tolcal_audit_{option}")]
    audit = assert_verdicts_as_marked("kinds.py", tmp_path, "--tolcal-audit-reruns", *flags)
    assert sum("proves-nothing" in place["concerns"] for place in audit["places"]) == 3
    by_hand = [c for c in audit["comparisons"] if c["test"].endswith("_by_hand")]
    tolerances = [(c["atol"], c["rtol"]) for c in by_hand]
    assert tolerances[:3] == [(0.1, 0), (1e-3, 0), (pytest.approx(1e-4), 0.1)]
    assert tolerances[5:9] == [(0.1, 1e-5), (None, None), (None, None), (0.1, 0.1)]


@pytest.mark.stand_in
def test_a_device_with_a_caching_allocator_and_no_doubles(tmp_path):
    assert_verdicts_as_marked("on_device.py", tmp_path)


def test_the_examples_planted_bugs_are_found_and_fail_under_xdist(tmp_path):
    output = tmp_path / "new folder/audit.json"
    result = run_pytest("examples/audit", "-n2", "--tolcal-audit-fail", f"--tolcal-audit={output}")
    failed = set(re.findall(r"^FAILED \S+::(\S+)", result.stdout, re.MULTILINE))
    assert failed == {"test_softmax[1023]", "test_rms_norm", "test_matmul", "test_gelu"}
    audit = json.loads(output.read_text())
    counts = {verdict: count for verdict, count in audit["counts"].items() if count}
    assert counts == {"wrong": 3, "imprecise": 1, "right": 7, "unjudged": 1}
    concerns = [place["concerns"][0] for place in audit["places"] if place["concerns"]]
    assert concerns == ["wrong"] * 3 + ["imprecise", "zeros-pass", "flaky"]
    listed = re.findall(r"^(test_suite.py:\d+): (?!unjudged)", result.stdout, re.MULTILINE)
    assert listed[-6:] == [place["place"] for place in audit["places"][:6]]
    assert "1 unjudged" in result.stdout


UNDISTURBED = """
import gc, random, weakref
from unittest import mock
import numpy as np, pytest, torch
from torch.utils.flop_counter import FlopCounterMode

def wrong(x):
    return x.exp() * 1.01

@pytest.fixture(scope="module")
def layer():
    return torch.nn.Linear(8, 8)

def test_a_verdict(layer, capsys):
    torch.manual_seed(1), random.seed(1), np.random.seed(1)
    x = torch.randn(64, 8)
    layer(x).sum().backward()
    with torch.no_grad():
        layer.bias += 1
    print("one time")
    torch.testing.assert_close(wrong(layer(x)), layer(x).exp(), rtol=0.1, atol=0)
    global AFTER
    AFTER = AFTER or (torch.get_rng_state(), random.getstate(), layer.bias.clone())

AFTER = None

def test_leaves_no_trace(layer):
    assert torch.equal(torch.get_rng_state(), AFTER[0]) and random.getstate() == AFTER[1]
    assert torch.equal(layer.bias, AFTER[2]) and layer.bias.grad.tolist() == [64] * 8

@pytest.fixture(scope="module")
def trained():
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8))
    return model, torch.optim.Adam(model.parameters())

def state_of(model, optimiser):
    moments = [x for each in optimiser.state.values() for x in each.values()]
    return [x.tolist() for x in (*model.state_dict().values(), *moments)]

STATES = []

def test_a_first_step_and_casts(trained):
    model, optimiser = trained
    model(torch.randn(64, 8)).square().sum().backward()
    optimiser.step()
    y = model.double()(torch.randn(64, 8).double())
    torch.testing.assert_close(wrong(y), y.exp(), rtol=0.1, atol=0)
    model.float()
    STATES.append(state_of(*trained))

def test_those_leave_no_trace(trained):
    assert len(STATES) == 1 and state_of(*trained) == STATES[0]

def test_a_whole_graph_may_leave_pytorch():
    def function(x, counts):
        return torch.from_numpy(np.sin(x.numpy())) * counts.tolist()[0]

    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        torch.compile(function, fullgraph=True, backend="eager")(torch.ones(3), torch.tensor([2]))

def test_foreach_ops_count_versions():
    x = torch.ones(3)
    torch._foreach_add_([x], 1)
    assert x._version == 1

def test_no_tensor_is_kept_alive():
    x = torch.randn(8)
    torch.testing.assert_close(x * 2, x + x)
    storage = weakref.ref(x.untyped_storage())
    del x
    assert storage() is None

def test_no_log_outlives_its_test():
    from tolcal._audit.log import Log
    assert sum(type(x) is Log for x in gc.get_objects()) == 1

@pytest.fixture
def counter():
    with FlopCounterMode(display=False) as mode:
        yield mode

def test_a_mode_of_the_tests_own(counter):
    x = torch.randn(4, 4)
    torch.testing.assert_close((x[:, :, None] * x).sum(1), x @ x)
    assert counter.get_total_flops() == 128

def test_transforms_and_odd_tensors():
    x = torch.randn(4, 4)
    torch.testing.assert_close(torch.vmap(torch.func.grad(torch.sin))(x[0]), x[0].cos())
    z = torch.complex(x, x.T)
    torch.testing.assert_close(z.conj() * z, (z.abs() ** 2).to(z.dtype))
    assert (torch.ones(3, device="meta") * 2).shape == (3,)
    assert x.resize_(5, 5).shape == (5, 5)

@torch.library.custom_op("undisturbed::gram", mutates_args=())
def gram(x: torch.Tensor) -> torch.Tensor:
    return (x.conj() * x) @ x

def test_ops_keep_their_conjugates_and_their_autocast():
    z = torch.randn(4, 4, dtype=torch.complex128)
    assert (torch.linalg.pinv(z) @ z - torch.eye(4)).abs().max() < 1e-6
    assert torch.equal(gram(z), (z.conj() * z) @ z)
    with torch.autocast("cpu"):
        assert gram(torch.ones(4, 4)).dtype == torch.bfloat16
    assert gram(torch.ones(4, 4)).dtype == torch.float32

def test_bad_arguments_get_the_comparers_own_error():
    with pytest.raises(TypeError, match="expected"):
        torch.testing.assert_close(torch.ones(1))
    with pytest.raises(AssertionError, match="shape"):
        torch.testing.assert_close(torch.ones(2).exp(), torch.ones(3).exp())

@pytest.mark.parametrize("name", ["recover.recover", "log.Log.add", "operands._value_of"])
def test_an_error_inside_tolcal(name, monkeypatch):
    monkeypatch.setattr(f"tolcal._audit.{name}", lambda *_: 1 / 0)
    x = torch.randn(8)
    torch.testing.assert_close(x * 2, x + x)

def test_subtests_are_reported_once(subtests):
    x = torch.randn(64)
    with subtests.test():
        torch.testing.assert_close(wrong(x), x.exp(), rtol=0.1, atol=0)

CACHE, CALLS = {}, mock.Mock()

@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return tmp_path_factory.mktemp("kept") / "y.pt", np.random.default_rng(3)

def test_that_has_side_effects(shared):
    x = CACHE["x"] = torch.from_numpy(shared[1].standard_normal(64)).float()
    CACHE["y"] = wrong(x)
    torch.save(CACHE["y"], shared[0])
    CALLS()
    torch.testing.assert_close(CACHE["y"], x.exp(), rtol=0.1, atol=0)

def test_those_happened_once(shared):
    drawn = np.random.default_rng(3).standard_normal(65)
    assert CALLS.call_count == 1 and shared[1].standard_normal() == drawn[64]
    y = wrong(torch.from_numpy(drawn[:64]).float()).tolist()
    assert CACHE["y"].tolist() == y == torch.load(shared[0]).tolist()

@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="PyTorch no longer has it")
def test_tracing():
    traced = torch.jit.trace(torch.nn.Sequential(torch.nn.Linear(4, 4)), torch.ones(4))
    assert torch.jit.trace(lambda x: x * 2 + 1, torch.ones(4))(traced(torch.ones(4))).shape == (4,)

def test_swapping_parameters(monkeypatch):
    monkeypatch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)
    layer = torch.nn.Linear(4, 4)
    layer(torch.ones(4)).sum().backward()
    assert layer.half().weight.dtype == torch.float16

def test_a_failure_stays_one():
    x = torch.randn(8)
    torch.testing.assert_close(wrong(x), x.exp())
"""


def test_an_audit_changes_no_result(tmp_path):
    (tmp_path / "test_it.py").write_text(UNDISTURBED)
    result = run_pytest("-s", "-Werror", "--tolcal-audit=audit.json", folder=tmp_path)
    assert re.findall(r"^(?:FAILED|ERROR) \S+::(\w+)", result.stdout, re.MULTILINE) == [
        "test_a_failure_stays_one"
    ], result.stdout
    assert "_audit/" not in result.stdout and result.stdout.count("one time\n") == 1
    assert " 1 subtests passed" in result.stdout
    comparisons = json.loads((tmp_path / "audit.json").read_text())["comparisons"]
    wrong = [c["test"].partition("::")[2] for c in comparisons if c["verdict"] == "wrong"]
    assert wrong == [
        "test_a_failure_stays_one",
        "test_a_first_step_and_casts",
        "test_a_verdict",
        "test_subtests_are_reported_once",
        "test_that_has_side_effects",
    ]
    reasons = [c["reason"] for c in comparisons if "error_inside" in c["test"]]
    assert len(reasons) == 3 and all("ZeroDivisionError" in reason for reason in reasons)


def test_without_the_flag_nothing_is_loaded_and_the_summary_works_under_xdist(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\n"
        "assert not {'torch', 'numpy', 'tolcal._binding.c', 'tolcal._audit'} & set(sys.modules)\n"
        "def test_it():\n"
        "    import numpy, tolcal\n"
        "    tolcal.assert_close(numpy.float32([0.1]), [0.1], op='exp')\n"
    )
    result = run_pytest("-n1", "-p", "no:hypothesispytest", folder=tmp_path)
    assert result.returncode == 0 and "test_it.py:5 test_it" in result.stdout, result.stdout


def test_the_summary_leaves_out_a_check_that_only_the_last_rounding_makes_tight(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import numpy as np, tolcal\n"
        "x = np.random.default_rng(0).random((999, 64), np.float32)\n"
        "def test_rounded():\n"
        "    h = x.astype(np.float16)\n"
        "    exact = h.sum(1, float)\n"
        "    assert tolcal.check(exact.astype(np.float16), exact, h).headroom < 2\n"
        "def test_noisy():\n"
        "    tolcal.assert_close(x.cumsum(1)[:, -1], x.sum(1, float), x, order='serial')\n"
    )
    result = run_pytest(folder=tmp_path)
    nearest = result.stdout.partition("Least headroom")[2].partition("Coarsest")[0]
    assert result.returncode == 0 and "test_noisy" in nearest, result.stdout
    assert "test_rounded" not in nearest


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        (["--tolcal-audit=test_it.py"], "takes a file for JSON"),
        (["--tolcal-audit=."], "takes a file for JSON"),
        (["--tolcal-audit=test_it.py/audit.json"], "cannot write"),
        (["-o", "tolcal_precision=f33"], "a type, a number of bits"),
        (["--tolcal-audit", "-o", "tolcal_audit_memory=2GB"], "whole number of MiB"),
        (["--tolcal-audit", "-o", "tolcal_audit_sample=some"], 'a whole number, or "all"'),
        (["--tolcal-baseline=none.json"], "--tolcal-baseline-update makes it"),
        (["--tolcal-baseline=test_it.py"], "cannot be read as a baseline"),
        (["--tolcal-baseline-update"], "needs --tolcal-baseline=FILE"),
        (["--tolcal-patch=test_it.py"], "takes a file for a patch"),
    ],
)
def test_bad_flags_are_refused_before_any_test_runs(tmp_path, arguments, complaint):
    (tmp_path / "test_it.py").write_text("def test_it(): pass\n")
    result = run_pytest(*arguments, folder=tmp_path)
    assert result.returncode == pytest.ExitCode.USAGE_ERROR and complaint in result.stderr
    assert (tmp_path / "test_it.py").read_text() == "def test_it(): pass\n"


def test_a_path_after_the_flag_is_the_tests_and_pytorch_may_be_missing(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('no PyTorch here')")
    (tmp_path / "test_other.py").write_text("def test_it(): assert False")
    (tmp_path / "chosen").mkdir()
    (tmp_path / "chosen/conftest.py").write_text(
        "def pytest_addoption(parser): parser.addoption('--own')"
    )
    (tmp_path / "chosen/test_it.py").write_text("def test_it(): pass")
    result = run_pytest("--own=1", "--tolcal-audit", "chosen", folder=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "No test could be followed: no PyTorch here" in result.stdout


def test_the_page_is_self_contained_and_keeps_text_as_text():
    hostile = "<script src='x'>&\"é"
    figures = dict(atol=1.0, rtol=0.0, suggested_atol=1e-6, suggested_rtol=1e-6, resolution=1e-7)
    findings = [
        Finding(hostile, hostile, "wrong", kernel=hostile, report=hostile, **figures),
        Finding("a", "a.py:1", "right", test_resolution=0.5, largest=2.0, **figures),
        Finding("b", "b.py:1", "right", test_resolution=np.inf, largest=0.0, **figures),
        Finding("c", "c.py:1", reason=hostile),
    ]
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(page.render(findings, [hostile]))
    assert "".join(texts).count(hostile) == 6
    assert [tag for tag, _ in tags if tag in ("circle", "script", "link", "img")] == ["circle"]
    assert all(attributes.get("href", "#").startswith("#") for _, attributes in tags)
    json.dumps(as_json(findings, []), allow_nan=False)


def test_each_place_is_a_line_of_the_test(tmp_path):
    suite = """
        def check_pairs(*pairs):
            for a, b in pairs:
                assert_close(a, b, atol=0.1, rtol=0)
        def test_it():
            x = torch.randn(16, 64)
            check_pairs((silu(x), F.silu(x)), (silu(2 * x), F.silu(2 * x)))
            check_pairs((silu(x, 1.01), F.silu(x)), (Fused.apply(x, 1.01), F.silu(x)))
        """
    for helpers in "", "check_pairs":
        result, audit = audit_of(tmp_path, suite, "-o", f"tolcal_audit_helpers={helpers}")
        assert [place["counts"]["wrong"] for place in audit["places"]] == [2, 0]
        assert "plain PyTorch is off" in result.stdout and "function is off" in result.stdout


def test_what_is_not_seen_or_cannot_be_followed(tmp_path):
    suite = """
        def test_approx():
            assert Fused.apply(torch.ones(1), 1).item() == pytest.approx(0.731, abs=1e-3)
        def test_nothing():
            assert torch.ones(3).exp().shape == (3,)
        def test_numpy():
            x = np.linspace(0, 0.01, 9)
            np.testing.assert_allclose(np.sin(x), x, atol=0.1)
        def test_jax():
            y = jnp.arange(5.0)
            assert jnp.allclose(y * 1, y, atol=0.4, rtol=0)
        class TestIt(TestCase):
            def test_assert_equal(self):
                x = torch.randn(64)
                self.assertEqual(Fused.apply(x, 1.01), F.silu(x), atol=0.1, rtol=0)
        """
    imports = "import jax.numpy as jnp\nfrom torch.testing._internal.common_utils import TestCase\n"
    _, audit = audit_of(tmp_path, imports + textwrap.dedent(suite), "--tolcal-audit=audit.html")
    assert audit["unseen"] == ["test_it.py::test_approx"]
    assert "test_approx" in (tmp_path / "audit.html").read_text()
    by_pytorch, by_jax, by_numpy = audit["comparisons"]
    assert (by_pytorch["verdict"], by_pytorch["atol"]) == ("wrong", 0.1)
    assert by_jax["test_resolution"] == pytest.approx(0.1) and not by_jax["zeros_pass"]
    assert by_numpy["zeros_pass"] and by_numpy["verdict"] == "unjudged"


def test_a_conftest_that_runs_each_test_twice(tmp_path):
    (tmp_path / "conftest.py").write_text("def pytest_runtest_call(item):\n    item.runtest()\n")
    suite = """
        def test_it():
            x = torch.randn(64)
            y = torch.empty_like(x)
            ctypes.memmove(y.data_ptr(), silu(x, 1.00002).numpy().tobytes(), y.nbytes)
            assert_close(y, F.silu(x), atol=0.1, rtol=0)
        """
    for flags, verdict in ([], "undecided"), (["--tolcal-audit-reruns"], "wrong"):
        _, audit = audit_of(tmp_path, suite, *flags)
        assert [found["verdict"] for found in audit["comparisons"]] == [verdict] * 2


def test_correct_gradients_are_not_faulty_and_no_suggestion_is_useless(tmp_path):
    suite = """
        @pytest.mark.parametrize("op", [torch.softmax, torch.log_softmax])
        def test_a_saved_output(op):
            wide = torch.randn(24, 150, requires_grad=True)
            x = wide.detach().half().requires_grad_()
            actual, expected = (torch.autograd.grad(op(t, 1).sum(), t)[0] for t in (x, wide))
            assert_close(actual, expected.half(), atol=0.1, rtol=0)
        @pytest.mark.parametrize("seed", range(4))
        def test_a_step(seed):
            torch.manual_seed(seed)
            x, w = torch.randn(16, 128), (torch.randn(128, 128) / 11).requires_grad_()
            rounded = F.hardtanh((x.bfloat16() @ w.bfloat16()).float())
            sides = rounded, F.hardtanh(x.bfloat16().float() @ w)
            actual, expected = (torch.autograd.grad(y.sum(), w)[0] for y in sides)
            assert_close(actual.bfloat16(), expected.bfloat16(), atol=50, rtol=0)
        def test_four_bits():
            a, b = torch.randn(2, 64, 64)
            actual = a @ ((b * 2).round() / 2)
            assert_close(actual, a @ b, atol=9, rtol=0)
        def test_equal_by_construction():
            x = torch.randn(64, 999)
            actual, expected = x.exp().sum(1), x.exp().sum(1)
            assert_close(actual, expected, atol=0, rtol=0)
        """
    _, audit = audit_of(tmp_path, suite)
    for found in audit["comparisons"]:
        is_faulty = found["verdict"] in ("wrong", "imprecise")
        assert is_faulty == ("four_bits" in found["test"]), found
        assert (found["suggested_atol"] is None) == bool(found["obstacle"]) >= is_faulty
        assert found["obstacle"] or found["suggested_atol"] < found["largest"] / 2
    assert not any("flaky" in place["concerns"] for place in audit["places"])


# ---- The library's appraisal ----


def test_what_a_tolerance_catches():
    exact = np.array([0.001, -0.02, 0.5, np.nan, np.inf])
    arrays = dict(
        actual=exact.astype("f"), expected=exact, exact=exact, allowances=np.full(5, 1e-7)
    )
    resolution = appraise(arrays, atol=1e-3, rtol=1e-2).resolution
    for error, passes in ((0.99 * resolution, True), (1.01 * resolution, False)):
        assert np.allclose(exact * (1 + error), exact, 1e-2, 1e-3, equal_nan=True) == passes
    assert appraise(arrays, atol=0.3, rtol=0.5).zeros_pass
    assert not appraise(arrays, atol=0.3, rtol=0.5, is_relative_to_actual=True).zeros_pass
    assert not appraise(arrays, atol=0.2, rtol=0.5).zeros_pass
    for bad, complaint in (
        (dict(exact=None), "lacks exact"),
        (dict(noise=np.ones(2)), "noise differs in shape"),
        (dict(actual=np.arange(5)), "floating-point"),
    ):
        with pytest.raises(ValueError, match=complaint):
            appraise({**arrays, **bad})
    with pytest.raises(ValueError, match="0 or more"):
        appraise(arrays, atol=np.nan)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", CASES)
def test_suggested_tolerances_hold_on_fresh_seeds(name, dtype):
    seeds = Seeds(CASES[name], dtype, 100)
    atol, rtol = seeds.suggestion()
    assert seeds.fullest(atol, rtol).max() <= 1
    once_mended = appraise({**seeds.arrays, "actual": seeds.arrays["actual"] * 2}, is_faulty=True)
    assert seeds.fullest(once_mended.atol, once_mended.rtol).max() <= 1
    appraisal = appraise(seeds.arrays, atol=atol, rtol=rtol)
    assert appraisal.flake_chance < FLAKY
    assert appraisal.resolution < (1e-4 if dtype == torch.float32 else 8 * torch.finfo(dtype).eps)
    assert all(estimate >= FLAKY for estimate, true in seeds.chances() if true > 0.2)
