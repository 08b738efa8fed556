"""Running pytest with the audit, as a user would."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
HEAD = """
import ctypes
import numpy as np, pytest, torch, torch.nn.functional as F
from torch.testing import assert_close

@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)

def silu(x, gain=1):
    return x * gain * x.sigmoid()

class Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, gain):
        return silu(x, gain)
"""


def run_pytest(*arguments, folder=ROOT, **variables):
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    return subprocess.run(
        [*command, "-p", "no:tolcal", "-p", "tolcal._pytest", *map(str, arguments)],
        cwd=folder,
        env={**os.environ, "OMP_NUM_THREADS": "1", **variables},
        capture_output=True,
        text=True,
    )


def audit_of(folder, suite, *flags, status=0):
    """The run, and the audit's JSON. The suite comes after HEAD."""
    (folder / "test_it.py").write_text(HEAD + textwrap.dedent(suite))
    result = run_pytest("--tolcal-audit=audit.json", *flags, folder=folder)
    assert result.returncode == status, result.stdout + result.stderr
    return result, json.loads((folder / "audit.json").read_text())
