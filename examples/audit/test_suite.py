"""An ordinary suite, which passes and knows nothing of tolcal. Run it with --tolcal-audit."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import kernels


def assert_near(x, y, atol, rtol):
    excess = (x - y).abs() - (atol + rtol * y.abs())
    assert excess.max() <= 0


@pytest.mark.parametrize("width", [128, 1023])
def test_softmax(device, width):
    x = torch.randn(8, width, device=device)
    torch.testing.assert_close(kernels.softmax(x), x.softmax(-1), atol=1e-4, rtol=1e-4)


def test_wide_softmax(device):
    x = torch.randn(4, 4096, device=device).half()
    assert torch.allclose(x.softmax(-1), kernels.softmax(x), atol=5e-2)


@pytest.mark.parametrize("dtype, tolerance", [(torch.float32, 1e-5), (torch.float16, 2e-3)])
def test_swiglu(device, dtype, tolerance):
    gate, up = torch.randn(2, 16, 256, device=device).to(dtype)
    y, expected = kernels.swiglu(gate, up), F.silu(gate) * up
    torch.testing.assert_close(y.float().cpu(), expected.float().cpu(), atol=1e-5, rtol=tolerance)


def test_rms_norm(device):
    x = torch.randn(16, 512, device=device, requires_grad=True)
    weight = torch.rand(512, device=device, requires_grad=True)
    y, expected = kernels.RMSNorm.apply(x, weight), F.rms_norm(x, (512,), weight, 1e-6)
    assert_near(y, expected, atol=1e-5, rtol=1e-5)
    dy = torch.randn_like(y)
    dx, dw = torch.autograd.grad(y, (x, weight), dy)
    expected_dx, expected_dw = torch.autograd.grad(expected, (x, weight), dy)
    assert_near(dx, expected_dx, atol=1e-2, rtol=1e-2)
    assert_near(dw, expected_dw, atol=2e-5, rtol=1e-5)


def test_matmul(device):
    a, b = (torch.randn(shape, device=device).bfloat16() for shape in [(32, 2048), (2048, 32)])
    expected = (a.float() @ b.float()).bfloat16()
    torch.testing.assert_close(kernels.matmul(a, b), expected, atol=8, rtol=5e-2)


def test_gelu(device):
    x = torch.randn(1000, device=device)
    expected = F.gelu(x, approximate="tanh")
    np.testing.assert_allclose(kernels.gelu(x).cpu().numpy(), expected.cpu().numpy(), atol=1e-2)


def test_gelu_at_known_points(device):
    y = kernels.gelu(torch.tensor([-0.5, 0.1, 0.5], device=device))
    torch.testing.assert_close(y.cpu(), torch.tensor([-0.1543, 0.054, 0.3457]), atol=1e-3, rtol=0)


def test_row_sums():
    x = torch.randn(4, 1024, generator=torch.Generator().manual_seed(0))
    assert torch.allclose(kernels.row_sums(x), x.sum(-1))
