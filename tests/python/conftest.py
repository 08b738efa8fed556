"""Each test runs on every device that PyTorch has, unless it is marked `on_a_cpu`.

STAND_IN=1 adds the device of stand_in/. `-m on_a_device` picks the tests that use a device.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import stand_in
import torch

pytest_plugins = ["pytester"]

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
if os.environ.get("STAND_IN"):
    DEVICES.append(stand_in.register())


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "on_a_cpu: its tensors stand for another device's, or are few"
    )
    config.addinivalue_line("markers", "stand_in: it builds the stand-in device")
    config.addinivalue_line("markers", "on_a_device: it uses a device other than the CPU")


def pytest_generate_tests(metafunc):
    if len(DEVICES) > 1 and not metafunc.definition.get_closest_marker("on_a_cpu"):
        others = (pytest.param(name, marks=pytest.mark.on_a_device) for name in DEVICES[1:])
        metafunc.parametrize("default_device", ["cpu", *others], indirect=True)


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
