"""A problem for judge.py: a reference, and one example of its inputs."""

import torch


def reference(x: torch.Tensor) -> torch.Tensor:
    return x.relu()


def inputs() -> tuple[torch.Tensor, ...]:
    return (torch.randn(16, 64),)
