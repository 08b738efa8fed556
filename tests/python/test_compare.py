"""The fused ops of `tolcal compare`, against PyTorch's kernels."""

import os
import subprocess

import numpy as np
import pytest
import torch
import torch.nn.functional as F

pytestmark = pytest.mark.on_a_cpu
attention = F.scaled_dot_product_attention
HEADS = (2, 4, 9, 16), (2, 2, 33, 16), (2, 2, 33, 16)

# Flags, the kernel, and its inputs: a shape, or a function that draws one.
CASES = {
    "softmax": ("", lambda x: x.softmax(-1), (8, 100)),
    "layernorm": (
        "--eps 0.01",
        lambda x, w, b: F.layer_norm(x, (100,), w, b, 0.01),
        *((8, 100), (100,), (100,)),
    ),
    "rmsnorm": ("", lambda x, w: F.rms_norm(x, (100,), w, 1e-5), (8, 100), (100,)),
    "cross-entropy": (
        "",
        lambda x, t: F.cross_entropy(x.float(), t, reduction="none").to(x.dtype),
        *((40, 100), lambda: torch.randint(100, (40,))),
    ),
    "cumsum": ("", lambda x: x.cumsum(-1), (8, 100)),
    "conv2d": (
        "--stride 2,1 --padding 1 --dilation 1,2 --groups 2",
        lambda x, w, b: F.conv2d(x, w, b, (2, 1), 1, (1, 2), 2),
        *((2, 6, 9, 11), (4, 3, 3, 2), (4,)),
    ),
    "attention causal": (
        "--causal --softmax-scale 0.1",
        lambda *x: attention(*x, is_causal=True, scale=0.1, enable_gqa=True),
        *HEADS,
    ),
    "attention kept": (
        "",
        lambda *x: attention(*x, enable_gqa=True),
        *(*HEADS, lambda: torch.rand(9, 33) < 0.7),
    ),
    "attention added": ("", lambda *x: attention(*x, enable_gqa=True), *HEADS, (4, 9, 33)),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("name", CASES)
def test_a_fused_op_by_name(tmp_path, name, dtype):
    flags, kernel, *sources = CASES[name]
    inputs = [x() if callable(x) else torch.randn(x).to(dtype) for x in sources]
    command = [os.environ["BUILD"] + "/tolcal", "compare", "y.npy", "--strict", *flags.split()]
    command += ["--op", name.split()[0]]
    for flag, x in zip(("input", "input-b", "input-c", "mask"), inputs, strict=False):
        np.save(tmp_path / flag, x)
        command += [f"--{flag}", f"{flag}.npy"]
    for factor, status in ((1, 0), (1.01, 1)):
        np.save(tmp_path / "y", kernel(*inputs) * factor)
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
