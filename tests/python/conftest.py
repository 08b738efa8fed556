"""Each test runs on every device that PyTorch has, unless it is marked `on_a_cpu`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

pytest_plugins = ["pytester"]

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "on_a_cpu: its tensors stand for another device's, or are few"
    )


def pytest_generate_tests(metafunc):
    if len(DEVICES) > 1 and not metafunc.definition.get_closest_marker("on_a_cpu"):
        metafunc.parametrize("default_device", DEVICES, indirect=True)


@pytest.fixture(autouse=True)
def default_device(request):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    device = getattr(request, "param", "cpu")
    torch.set_default_device(None if device == "cpu" else device)
    yield device
    torch.set_default_device(None)


@pytest.fixture
def command():
    return Path(os.environ.get("BUILD", Path(__file__).parents[2] / "build"), "tolcal").resolve()


@pytest.fixture
def run(command, tmp_path):
    """Runs the tolcal command in the test's own folder, and holds it to an exit status."""

    def run(line, status=0, python=sys.executable):
        environment = {**os.environ, "PYTHON": python, "OMP_NUM_THREADS": "1"}
        done = subprocess.run(
            [command, *line.split()], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run
