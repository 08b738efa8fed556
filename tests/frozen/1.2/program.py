"""A program written against release 1.2. Like all in this folder, it is never edited."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import tolcal

t = tolcal.tolerance(op="sum", n=256, order="serial", profile=Path(__file__).with_name("kept"))
assert isinstance(t, tolcal.Tolerance) and t.profile == "kept" and "fell-back" in t.notes
assert 0 < t.rms < t.atol < 1 and 0 < t.rtol < 1 and tolcal.__version__

x = torch.arange(32.0).reshape(4, 8).sin()
r = tolcal.check(x.softmax(1), torch.softmax, x, kwargs={"dim": 1}, strict=False, equal_nan=True, message="m")
assert isinstance(r, tolcal.Report) and r.passed and "m: passed" in r.text and r.details["passed"]
assert r.notes == set() and r.causes == [] and r.resolution < 1e-4 and r.headroom > 1
assert r.allowance.shape == r.reference.shape == (4, 8)

tolcal.assert_close(x.sum(0), x.numpy().astype(np.float64).sum(0), x, axes=0)
tolcal.assert_top_k(x.exp().topk(2, 0).indices, torch.exp, x, dim=0)
tolcal.assert_gradients(torch.tanh, torch.tanh, x)
assert not tolcal.check_top_k(x.argmin(1), torch.exp, x).passed
assert not tolcal.check_gradients(torch.tanh, torch.sin, x).passed
assert issubclass(tolcal.ToleranceWarning, Warning) and callable(tolcal.register)

assert r.passes == (True,) and r.relative_error < r.resolution < r.single_resolution and r.noise_headroom > 1
tolcal.assert_gradients(torch.sin, torch.sin, x, grad_outputs=torch.ones_like(x), nudge=True)
tolcal.assert_top_k(x.exp().topk(2), torch.exp, x)

before = tolcal.set_precision("reference")
tolcal.assert_kernel(torch.exp, torch.exp, x, gradients=True, vary=[2], poison=False)
tolcal.set_precision(before)
tolcal.assert_kernel(np.add, np.add, x.numpy(), x.numpy(), still=[1], precision=20)
k = tolcal.check_kernel(lambda x: x.exp() * 1.01, torch.exp, x, precision="tf32")
assert isinstance(k, tolcal.KernelReport) and k.verdict == "wrong" and not k.passed and not k.first.passed
assert k.noise < k.lasting < 0.02 and k.runs >= 7 and k.bits > 0 and k.variant is None and len(k.outputs) == 1
assert {"passed", "verdict", "runs", "outputs"} <= k.details.keys()

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "test_it.py").write_text(
        "import torch\n"
        "def test_it():\n"
        "    x = torch.randn(99)\n"
        "    actual, expected = x.sigmoid() * 1.001, 1 / (1 + (-x).exp())\n"
        "    torch.testing.assert_close(actual, expected, atol=0.01, rtol=0)\n"
    )
    flags = "-p no:tolcal -p tolcal._pytest --tolcal-audit=audit.json --tolcal-audit-fail".split()
    settings = "-o tolcal_audit_helpers= -o tolcal_audit_memory=512 -o tolcal_precision=f32".split()
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", *flags, *settings], cwd=folder, env=os.environ | {
        "PYTHONPATH": str(Path(tolcal.__file__).resolve().parents[1])})
    audit = json.loads(Path(folder, "audit.json").read_text())
(one,) = audit["comparisons"]
assert done.returncode == 1 and audit["counts"]["wrong"] == 1 and "wrong" in audit["places"][0]["concerns"]
assert (one["test"], one["place"], one["verdict"]) == ("test_it.py::test_it", "test_it.py:5", "wrong")
assert one["atol"] == 0.01 and one["resolution"] < one["test_resolution"] and not one["zeros_pass"]
assert {"suggested_atol", "suggested_rtol", "flake_chance", "kernel", "side", "dtype"} <= one.keys()

command = [os.environ["BUILD"] + "/tolcal", "probe", "--op", "sum", "--dtype", "f32", "--json", "--backend"]
found = json.loads(subprocess.check_output(
    [*command, f"python:{Path(__file__).with_name('device.py')}"], env=os.environ | {"PYTHON": sys.executable}))
assert (found["input_bits"], found["accumulator_bits"], found["rounding"]) == (24, 24, "nearest")
assert found["order"] == "serial" and not found["flushes"]
