"""The audit in a project's CI: its sample, its baseline, its patch and its exit status."""

import json
import subprocess
from dataclasses import replace

import pytest
from auditing import audit_of, run_pytest
from tolcal._audit.baseline import Baseline
from tolcal._audit.findings import Finding

pytestmark = pytest.mark.on_a_cpu

MANY = """
    @pytest.mark.parametrize("n", range(10, 210))
    def test_cases(n):
        x = torch.randn(4, n)
        assert_close(Fused.apply(x, 1.001 if n == 137 else 1), F.silu(x), atol=0.01, rtol=0)
    def test_loop():
        for n in range(10, 110):
            x = torch.randn(4, n)
            assert (silu(x) - F.silu(x)).abs().max() < 0.01
        assert torch.allclose(silu(x + 1, 1.001), F.silu(x + 1), atol=0.01)
    """


def test_a_sample_is_judged_and_so_is_a_case_that_stands_out(tmp_path):
    runs = [audit_of(tmp_path, MANY, *flags)[1]["comparisons"] for flags in ([], ["-n2"])]
    assert [found["sampled"] for found in runs[0]] == [found["sampled"] for found in runs[1]]
    for found in runs:
        assert len(found) == 301
        assert 20 <= sum(each["verdict"] != "unjudged" for each in found) < 40
        wrong = [each["test"].partition("::")[2] for each in found if each["verdict"] == "wrong"]
        assert wrong == ["test_cases[137]", "test_loop"]


def test_a_gate_that_judged_nothing_fails(tmp_path):
    result, _ = audit_of(tmp_path, "def test_it(): pass", "--tolcal-audit-fail", status=1)
    assert "no comparison was judged" in result.stdout


def test_a_bad_marker_is_refused(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import pytest\n@pytest.mark.tolcal(aproximation=1)\ndef test_it(): pass\n"
    )
    result = run_pytest("--tolcal-audit", folder=tmp_path)
    assert result.returncode == pytest.ExitCode.USAGE_ERROR and "test_it" in result.stderr


KNOWN = """
    def test_known():
        x = torch.randn(64)
        assert_close(Fused.apply(x, 1.001), F.silu(x), atol=1e-2, rtol=0)
    def test_sound():
        x = torch.randn(64)
        assert_close(Fused.apply(x, 1), F.silu(x), atol=1e-4, rtol=0)
    """


def test_a_baseline_survives_moved_lines_and_partial_runs(tmp_path):
    flag, path = "--tolcal-baseline=baseline.json", tmp_path / "baseline.json"
    audit_of(tmp_path, KNOWN, flag, "--tolcal-baseline-update")
    text = path.read_text()
    audit_of(tmp_path, "\n\n" + KNOWN, flag, "--tolcal-baseline-update", "-k", "sound")
    assert path.read_text() == text
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    audit_of(tmp_path, "\n\n" + KNOWN, flag, "--tolcal-audit-fail")
    changed = KNOWN.replace("1e-2", "2e-2").replace("def test_sound", "def no_more")
    result, _ = audit_of(tmp_path, changed, flag, status=1)
    assert "atol=0.02, rtol=0 is looser" in result.stdout
    assert "test_sound: 0 comparisons were judged, and before 1" in result.stdout


BEFORE = [
    Finding("t.py::a[1]", "t.py:3", "wrong", atol=1e-2, rtol=0, source="f(x)"),
    Finding("t.py::a[2]", "t.py:3", "right", atol=1e-5, rtol=0, source="f(x)"),
]


@pytest.mark.parametrize(
    "changes, news",
    [
        ({"place": "t.py:9", "verdict": "noisy", "atol": 1e-6}, None),
        ({"verdict": "imprecise"}, "a[2] is now imprecise"),
        ({"zeros_pass": True}, "zeros would now pass"),
        ({"atol": 1e-3}, "looser"),
        ({"rtol": 1e-3}, "looser"),
        ({"verdict": "undecided"}, "1 comparisons were judged, and before 2"),
    ],
)
def test_only_news_fails(tmp_path, changes, news):
    path = tmp_path / "baseline.json"
    path.write_text(Baseline(path, False).updated(BEFORE, lambda _: True, ""))
    found = Baseline(path, True).news([BEFORE[0], replace(BEFORE[1], **changes)], lambda _: True)
    assert [news in line for line in found] == [True] * bool(news)


@pytest.mark.parametrize(
    "tests", [[], {"a": 1}, {"a": {"judged": 1, "places": {"f": {"faulty": 3}}}}]
)
def test_a_damaged_baseline_is_refused(tmp_path, tests):
    path = tmp_path / "baseline.json"
    path.write_text(json.dumps({"format": "tolcal-baseline-1", "selection": "", "tests": tests}))
    with pytest.raises(ValueError, match="damaged"):
        Baseline(path, True)


def test_the_patch_applies_and_leaves_nothing_loose(tmp_path):
    suite = """
        def check(actual, expected, atol, rtol):
            assert_close(actual, expected, atol=atol, rtol=rtol)
        @pytest.mark.parametrize("n", [64, 999])
        def test_it(n):
            x, loose = torch.randn(n), 0.1
            assert "é" and torch.allclose(silu(x), F.silu(x), atol=0.1)
            check(
                silu(x), F.silu(x), rtol=1e-1,
                atol=.1)
            assert_close(silu(x, 1.001), F.silu(x), atol=0.1, rtol=0.1)
            assert_close(silu(x), F.silu(x), atol=loose, rtol=0)"""
    result, _ = audit_of(tmp_path, suite, "--tolcal-patch=new.patch")
    assert "for 2 calls" in result.stdout
    subprocess.run(["git", "apply", "new.patch"], cwd=tmp_path, check=True)
    assert run_pytest("--tolcal-audit=audit.json", folder=tmp_path).returncode == 0
    places = json.loads((tmp_path / "audit.json").read_text())["places"]
    assert [place["concerns"] for place in places] == [["wrong"], ["loose"], [], []]


def test_a_librarys_check_of_its_arguments_is_no_comparison(tmp_path):
    suite = """
        def guarded(x, y):
            if not torch.equal(x, y):
                raise RuntimeError("they must be equal")
            return silu(x)
        def test_it():
            x = torch.randn(4, 99)
            assert_close(guarded(x, x), F.silu(x))
            if not torch.equal(x, x):
                raise AssertionError
        """
    found = audit_of(tmp_path, suite)[1]["comparisons"]
    assert [each["proves_nothing"] for each in found] == [False, True]


def test_no_suggestion_that_an_unjudged_case_would_fail(tmp_path):
    suite = """
    @pytest.mark.parametrize("is_stored", [False, True])
    def test_it(is_stored):
        x = torch.randn(8, 64)
        expected = torch.from_numpy(F.silu(x).numpy().round(3)) if is_stored else F.silu(x)
        assert_close(Fused.apply(x, 1), expected, atol=0.01, rtol=0)
    """
    result, audit = audit_of(tmp_path, suite, "--tolcal-patch=fix.patch")
    judged, stored = audit["comparisons"]
    assert judged["suggested_atol"] < 1e-5 < stored["difference"]
    (row,) = audit["places"][0]["types"]
    assert row["suggested_atol"] is None and "was not judged" in row["obstacle"]
    assert "use atol" not in result.stdout
