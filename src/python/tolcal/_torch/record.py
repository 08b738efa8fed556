"""Recording a function's ops, once, as it runs in its own types."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._arrays.trees import (
    Path,
    leaves,
    map_only,
    paths_and_leaves,
)
from .._rerun.tape import Tape
from .._rerun.touched import LARGE
from . import devices
from .calls import Calls
from .dispatch import dispatching_to, wraps_tensors
from .lines import Lines
from .memory import Memory
from .recorder import Call, Recorder
from .state import Ledger

Function = Callable[..., Any]


@dataclass(frozen=True)
class Recording:
    tape: Tape
    own: list[Tensor | None]  # the outputs that PyTorch's own kernels gave
    borrowed: list[Tensor]  # the tape is right for as long as these do not change


def argument_names(function: Function, count: int) -> list[str]:
    try:
        signature = inspect.signature(getattr(function, "forward", function))
        parameters = list(signature.parameters.values())
    except (TypeError, ValueError):  # PyTorch's built-in functions have none
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[i] if i < len(names) else f"inputs[{i}]" for i in range(count)]


def subscripted(path: Path) -> str:
    """As "weights['up'][0]"."""
    return str(path[0]) + "".join(f"[{key!r}]" for key in path[1:])


def _outputs_of(results: Any) -> list[Tensor]:
    outputs = [y for y in leaves(results) if y is not None]
    for y in outputs:
        if not isinstance(y, Tensor):
            raise TypeError(
                f"the reference returned a {type(y).__name__}; a function must compute tensors "
                "with PyTorch. For any other, use assert_kernel, or pass its result."
            )
        if wraps_tensors(type(y)):
            raise NotImplementedError(
                f"the reference returned a {type(y).__name__}, whose values are in tensors that it "
                "holds: return one of those, or convert it to a plain tensor"
            )
    return outputs


def _before_it_is_put_back(y: Tensor) -> Tensor | None:
    return y.clone() if y.numel() < LARGE else None


def record(
    function: Function,
    inputs: tuple[Any, ...],
    kwargs: dict[str, Any],
    *,
    arrange: Function = lambda results: results,
    doubles_are_exact: bool = False,
    watcher: Callable[[Call], None] | None = None,
) -> Recording:
    """`arrange` puts the function's results in the order of the kernel's."""
    named = dict(zip(argument_names(function, len(inputs)), inputs, strict=True)) | kwargs
    tensors = [(path, x) for path, x in paths_and_leaves(named) if isinstance(x, Tensor)]
    lacks_doubles = not all(devices.has_doubles(x.device) for _, x in tensors)
    memory, ledger = Memory(Tape(), torch.device("cpu") if lacks_doubles else None), Ledger()
    recorder = Recorder(memory, ledger, Lines(record.__code__), doubles_are_exact)
    recorder.watcher = watcher
    for path, x in tensors:
        if x.layout == torch.strided and not x.is_complex() and not wraps_tensors(type(x)):
            memory.tape.arguments[subscripted(path)] = memory.place_of(x)
    # The function may reshape its arguments in place, or make them require a gradient.
    args, kwargs = map_only(
        Tensor, lambda x: x.detach().requires_grad_(x.requires_grad), (inputs, kwargs)
    )
    with ledger.open(function, args, kwargs):
        with Calls(ledger), dispatching_to(recorder):
            results = function(*args, **kwargs)
        outputs = [y.detach() for y in _outputs_of(arrange(results))]
        memory.tape.outputs = [memory.place_of(y) for y in outputs]
        own = [y if memory.is_the_functions(y) else _before_it_is_put_back(y) for y in outputs]
    return Recording(memory.tape, own, memory.borrowed)
