"""A case, and the seeded source of its inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
Kernel = Callable[..., Tensor]

DTYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
DATA = ("zero-mean", "positive", "tiny", "outliers")


@dataclass(frozen=True)
class Case:
    """A reference, its inputs, and kernels that are called as `kernel(*inputs)`."""

    family: str
    label: str
    reference: Kernel
    inputs: tuple[Tensor, ...]
    settings: dict[str, Any]
    correct: dict[str, Kernel]
    broken: dict[str, Kernel]


def with_bugs(kernel: Kernel, bugs: Sequence[str]) -> dict[str, Kernel]:
    """One broken kernel for each name that `kernel` knows as its `bug` argument."""
    return {bug: partial(kernel, bug=bug) for bug in bugs}


@dataclass(frozen=True)
class Draw:
    """What a family needs to build one case."""

    dtype: torch.dtype
    data: str
    variant: str
    small: bool
    generator: torch.Generator

    @property
    def narrow(self) -> bool:
        return self.dtype != torch.float32

    def pick(self, options: Sequence[T]) -> T:
        """Spread options over types and kinds of data. The seed plays no part."""
        return options[(list(DTYPES).index(self.dtype) + DATA.index(self.data)) % len(options)]

    def shape(self, small: T, full: Sequence[T]) -> T:
        return small if self.small else self.pick(full)

    def label(self, *sizes: int) -> str:
        shape = "x".join(map(str, sizes))
        return f"{self.variant} {shape} {DTYPES[self.dtype]} {self.data}".strip()

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator)

    def values(
        self, *shape: int, outliers: str = "channels", axis: int = -1, offset: float = 0.0
    ) -> Tensor:
        """Activations. `outliers` is "channels", "entries" or "none"; `offset` lifts positives."""
        if self.data == "positive":
            return (offset + 0.01 + 2 * self.uniform(*shape)).to(self.dtype)
        x = self.normal(*shape)
        if self.data == "tiny":
            x *= 1e-3
        elif self.data == "outliers" and outliers == "channels":
            count = 1 + min(3, shape[axis] // 128)
            chosen = torch.randperm(shape[axis], generator=self.generator)[:count]
            x.movedim(axis, -1)[..., chosen] *= 30 + 70 * self.uniform(count)
        elif self.data == "outliers" and outliers == "entries":
            count = max(4, x.numel() // 2000)
            chosen = torch.randint(x.numel(), (count,), generator=self.generator)
            x.view(-1)[chosen.unique()] *= 30 + 70 * self.uniform(len(chosen.unique()))
        return x.to(self.dtype)

    def weight(self, *shape: int, signed: bool = False) -> Tensor:
        """Weights, outputs first, that keep the scale of the activations."""
        fan_in = torch.Size(shape[1:]).numel()
        if self.data == "positive" and not signed:
            return (self.uniform(*shape) * (2 / fan_in)).to(self.dtype)
        result: Tensor = (self.normal(*shape) * fan_in**-0.5).to(self.dtype)
        return result

    def gain(self, n: int) -> Tensor:
        return (0.5 + self.uniform(n)).to(self.dtype)

    def bias(self, n: int) -> Tensor:
        return self.values(n, outliers="none") * 0.25
