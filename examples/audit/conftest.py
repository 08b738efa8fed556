"""Without a GPU, Triton's interpreter runs the kernels."""

import os

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture
def device():
    torch.manual_seed(0)
    return "cuda" if torch.cuda.is_available() else "cpu"
