"""Looking into modules, standing in for their calls, and putting their state back."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._arrays.kinds import have_same_bits, is_plain, write
from .._torch import private

Call = Callable[..., Any]


def is_opaque(module: nn.Module) -> bool:
    """A compiled module does not call its children, or would compile again if they were watched."""
    return isinstance(module, torch.jit.ScriptModule) or private.is_compiled(module)


def children_of(module: nn.Module) -> dict[str, nn.Module]:
    return {} if is_opaque(module) else dict(module.named_children())


def joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def visible_modules(model: nn.Module) -> dict[str, nn.Module]:
    """Each once, by its first path."""
    found: dict[int, tuple[str, nn.Module]] = {}
    pending = [("", model)]
    while pending:
        path, module = pending.pop()
        if id(module) not in found:
            found[id(module)] = path, module
            pending += [
                (joined(path, name), x) for name, x in reversed(children_of(module).items())
            ]
    return dict(found.values())


def tensors_of(module: nn.Module, recurse: bool = False) -> dict[str, Tensor]:
    """Its parameters and buffers."""
    return dict(module.named_parameters(recurse=recurse)) | dict(
        module.named_buffers(recurse=recurse)
    )


def home_of(module: nn.Module) -> Tensor | None:
    """A tensor of the type and the device that it computes in."""
    floats = (
        x for x in tensors_of(module, True).values() if x.is_floating_point() and x.itemsize > 1
    )
    return next(floats, None)


@contextmanager
def standing_in(module: nn.Module, stand_in: Call) -> Iterator[None]:
    """Calls of the module, with its hooks, go to `stand_in`, after the real call as its first
    argument."""
    name = private.name_of_call(module)
    own = vars(module).get(name)
    vars(module)[name] = partial(stand_in, getattr(module, name))
    try:
        yield
    finally:
        vars(module).pop(name, None)
        if own is not None:
            vars(module)[name] = own


class ModuleState:
    """What a call may change in some modules: their attributes, and their buffers' values."""

    def __init__(self, modules: Iterable[nn.Module]) -> None:
        self.names: list[tuple[Any, Any]] = []
        self.values: list[tuple[Tensor, Tensor]] = []
        for module in modules:
            public = [x for name, x in vars(module).items() if not name.startswith("_")]
            containers = (
                vars(module),
                *private.tensor_tables(module),
                *(x for x in public if type(x) in (list, dict)),
            )
            self.names += [(each, each.copy()) for each in containers]
            tensors = (
                *module.buffers(recurse=False),
                *(x for x in public if isinstance(x, Tensor)),
            )
            self.values += [(x, x.detach().clone()) for x in tensors if is_plain(x)]

    def restore(self) -> None:
        for container, before in self.names:
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(before)
        for x, before in self.values:
            if x.shape == before.shape and not have_same_bits(x, before):
                write(x, before)

    def __enter__(self) -> "ModuleState":
        return self

    def __exit__(self, *_: object) -> None:
        self.restore()
