"""A stand-in for an accelerator, as PyTorch's device "standin". device.cpp says what it has."""

import contextlib
import fcntl
import os
import subprocess
import sys
import types
from pathlib import Path

import torch

NAME = "standin"
SOURCE = Path(__file__).with_name("device.cpp")


def _built():
    from torch.utils import cpp_extension

    folder = Path(os.environ.get("BUILD", SOURCE.parents[3] / "build"), "tests")
    folder.mkdir(parents=True, exist_ok=True)
    library = folder / f"torch-{torch.__version__}-stand-in.so"
    includes = [*cpp_extension.include_paths(), f"{sys.prefix}/include"]
    command = ["c++", "-std=c++20", "-shared", "-fPIC", "-Wall", "-Wextra", SOURCE, "-o", library]
    command += [f"-isystem{path}" for path in includes]
    command += [f"-L{path}" for path in cpp_extension.library_paths()]
    with SOURCE.open() as lock:  # against xdist's other workers
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists() or library.stat().st_mtime < SOURCE.stat().st_mtime:
            subprocess.run([*command, "-lc10", "-ltorch_cpu"], check=True)
    return library


def register(has_doubles=True):
    torch.ops.load_library(_built())
    ops = torch.ops.standin
    ops.allow_doubles(has_doubles)
    module = types.ModuleType(NAME)
    module.is_available = module.is_initialized = lambda: True
    module.device_count = lambda: 1
    module.current_device = lambda: 0
    module.device = lambda _: contextlib.nullcontext()
    module.synchronize = lambda device=None: None
    module._is_in_bad_fork = lambda: False
    module.get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
    module.get_rng_state = lambda device=None: ops.random_state()
    module.set_rng_state = lambda state, device=None: ops.set_random_state(state)
    module.manual_seed_all = lambda seed: ops.seed(seed % 2**63)
    torch.utils.rename_privateuse1_backend(NAME)
    torch._register_device_module(NAME, module)
    return NAME
