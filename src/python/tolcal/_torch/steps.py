"""Running a PyTorch function in double, or with a hook on each of its steps."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .._arrays.steps import Function, Hook
from .._arrays.trees import map_leaves
from . import private
from .devices import has_doubles
from .dispatch import as_if_unwatched, dispatching_to

WIDER = {
    torch.float16: torch.float64,
    torch.bfloat16: torch.float64,
    torch.float32: torch.float64,
    torch.complex32: torch.complex128,
    torch.complex64: torch.complex128,
}
CASTS = (Tensor.half, Tensor.bfloat16, Tensor.float)

# A kernel may well write these out, and round each part.
SPELLED_OUT = "silu gelu mish hardswish silu_backward gelu_backward".split()


def _widened(x: Any) -> Any:
    if isinstance(x, torch.dtype):
        return WIDER.get(x, x)
    if isinstance(x, torch.device):
        return x if x.type == "meta" or has_doubles(x) else torch.device("cpu")
    if isinstance(x, Tensor):
        x = x if x.is_cpu else x.to(_widened(x.device))
        return x.to(WIDER[x.dtype]) if x.dtype in WIDER else x
    return x


class InDouble(TorchFunctionMode):
    """Keeps a function's casts, captured weights and new tensors in double. Quantising stays.
    On a device that has no doubles, they move to the host."""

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


class _Calls(TorchFunctionMode):
    def __init__(self, hook: Hook) -> None:
        super().__init__()
        self.hook = hook

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return self.hook(partial(func, **(kwargs or {})), args)


def follow_calls(function: Function, arrays: list[Any], hook: Hook) -> Any:
    """The hook sees the calls as the function spells them, and must change nothing."""
    with _Calls(hook):
        return function(arrays)


class _Ops(private.TorchDispatchMode):
    def __init__(self, hook: Hook) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.hook = hook

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func.overloadpacket.__name__ in SPELLED_OUT and func in private.decomposition_table:
            with dispatching_to(self):
                return private.decomposition_table[func](*args, **kwargs)
        if not func.is_view and not private.is_mutable(func):
            return self.hook(lambda *operands: as_if_unwatched(func, operands, kwargs), args)
        is_in_place = func.overloadpacket.__name__.endswith("_") and isinstance(args[0], Tensor)
        if func.is_view or not is_in_place or torch.Tag.inplace_view in func.tags:
            return as_if_unwatched(func, args, kwargs)
        # The hook may hand over a rounded copy of the target, and may round what comes of it.
        return args[0].copy_(
            self.hook(lambda *operands: as_if_unwatched(func, operands, kwargs), args)
        )


def follow_ops(function: Function, arrays: list[Any], hook: Hook) -> Any:
    """The hook sees each op that computes, in a backward pass too, and may change its values."""
    with dispatching_to(_Ops(hook)):
        return function(arrays)
