"""What is particular to PyTorch: fresh memory, and a function in double that cannot be traced."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .._arrays.trees import leaves, map_leaves
from .._torch.api import check, copies, exact, leaving_no_trace
from .._torch.state import same_random_numbers

__all__ = [
    "InDouble",
    "Rounding",
    "Watcher",
    "around_kernel",
    "check",
    "copies",
    "exact",
    "leaving_no_trace",
]

WIDER = {
    torch.float16: torch.float64,
    torch.bfloat16: torch.float64,
    torch.float32: torch.float64,
    torch.complex32: torch.complex128,
    torch.complex64: torch.complex128,
}
CASTS = (Tensor.half, Tensor.bfloat16, Tensor.float)

# The flags below are the whole process's, so only one thread may have them changed.
_flags = threading.RLock()


def _widened(x: Any) -> Any:
    if isinstance(x, torch.dtype):
        return WIDER.get(x, x)
    if isinstance(x, Tensor) and x.dtype in WIDER:
        return x.to(WIDER[x.dtype])
    return x


class InDouble(TorchFunctionMode):
    """Keeps a function's casts, captured weights and new tensors in double. Quantising stays."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in (torch.autograd.grad, torch.autograd.backward, Tensor.backward):
            return func(*args, **(kwargs or {}))  # these name their leaves, which a copy is not
        if getattr(func, "__name__", "") in ("__get__", "__set__"):
            return func(*args, **(kwargs or {}))
        args, kwargs = map_leaves(_widened, (args, kwargs or {}))
        if func in CASTS:
            return args[0].double()
        return map_leaves(_widened, func(*args, **kwargs))


class Rounding(TorchFunctionMode):
    """Rounds each op's result to a 16-bit type, but leaves it in its own."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.dtype = {"f16": torch.float16, "bf16": torch.bfloat16}[name]

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        y = func(*args, **(kwargs or {}))
        # A view, or the result of an op that works in place, must stay what it is.
        is_new = isinstance(y, Tensor) and y._base is None and not any(y is x for x in args)
        return y.to(self.dtype).to(y.dtype) if is_new and y.is_floating_point() else y


@contextmanager
def filling_with_nan() -> Iterator[None]:
    """torch.empty and its kin give NaN. PyTorch does that only in its deterministic mode."""
    fill = torch.utils.deterministic
    with _flags, warnings.catch_warnings():
        was_on = torch.are_deterministic_algorithms_enabled()
        only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
        was_filling = fill.fill_uninitialized_memory  # type: ignore[attr-defined]
        if not was_on:
            warnings.filterwarnings("ignore", ".*[dD]eterministic")
        # The public setter also changes what torch.compile generates, and so the kernel itself.
        torch._C._set_deterministic_algorithms(True, warn_only=only_warned or not was_on)
        fill.fill_uninitialized_memory = True  # type: ignore[attr-defined]
        try:
            yield
        finally:
            torch._C._set_deterministic_algorithms(was_on, warn_only=only_warned)
            fill.fill_uninitialized_memory = was_filling  # type: ignore[attr-defined]


def _float_sizes(tree: Any) -> list[int]:
    return [x.itemsize for x in leaves(tree) if isinstance(x, Tensor) and x.is_floating_point()]


def _generators() -> list[torch.Generator]:
    return [torch.default_generator, *torch.cuda.default_generators]


class Watcher(TorchFunctionMode):
    """Watches a reference for two things that bear on how its kernel is judged."""

    def __init__(self) -> None:
        super().__init__()
        self.upcasts = False
        self._states = [generator.get_state() for generator in _generators()]

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        results = func(*args, **(kwargs or {}))
        if 2 in _float_sizes((args, kwargs)) and max(_float_sizes(results), default=0) > 2:
            self.upcasts = True
        return results

    def has_drawn_random_numbers(self) -> bool:
        pairs = zip(_generators(), self._states, strict=False)
        return any(not generator.get_state().equal(state) for generator, state in pairs)


@contextmanager
def around_kernel(poison: bool, stream: int, *holders: object) -> Iterator[None]:
    """Stream 0 is the random numbers that the reference is given too. Each other is a fresh one."""
    with same_random_numbers(*holders), filling_with_nan() if poison else nullcontext():
        if stream:
            seed = int(torch.randint(2**62, (), device="cpu")) + stream
            for generator in _generators():
                generator.manual_seed(seed * 0x9E3779B97F4A7C15 % 2**64)
        yield
