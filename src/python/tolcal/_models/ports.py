"""Finding the part at fault in a model that hides its modules, by porting ever smaller parts."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import nn

from .arguments import Arguments
from .layers import Layer
from .modules import children_of, joined
from .walk import Walk
from .words import Words


class Ported(nn.Module):
    """What a port gives need only be callable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.functions = [function]  # in a list, so that a module among them is no child

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.functions[0](*args, **kwargs)


def apply_port(port: Callable[..., Any], module: nn.Module, arguments: Arguments) -> nn.Module:
    """An exporter needs an example, so a port with a second parameter is given the arguments."""
    parameters = inspect.signature(port).parameters.values()
    needed = [p for p in parameters if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]
    return Ported(
        port(module, *arguments.tree[: len(needed) - 1]) if len(needed) > 1 else port(module)
    )


def _parts_of(
    source: nn.Module, reference: nn.Module, path: str
) -> dict[str, tuple[nn.Module, nn.Module]]:
    """A list of layers is never called itself, so its members count instead."""
    parts: dict[str, tuple[nn.Module, nn.Module]] = {}
    theirs = children_of(reference)
    for name, child in children_of(source).items():
        if name in theirs and isinstance(child, nn.ModuleList | nn.ModuleDict):
            parts |= _parts_of(child, theirs[name], joined(path, name))
        elif name in theirs:
            parts[joined(path, name)] = child, theirs[name]
    return parts


def descend(
    source: nn.Module, reference: nn.Module, inputs: tuple[Any, Any], words: Words
) -> list[tuple[Layer, Walk]]:
    """The chain of parts that fail once they are ported, from the largest down."""
    assert words.port
    chain: list[tuple[Layer, Walk]] = []
    parts = _parts_of(source, reference, "")
    while parts:
        walk = Walk({"": (source, reference)} | parts, words)
        walk.port = partial(apply_port, words.port)
        walk.run(*inputs)
        failed = next((layer for layer in walk.layers if layer.has_failed), None)
        if failed is None:
            break
        chain.append((failed, walk))
        parts = _parts_of(*parts[failed.path], failed.path)
    return chain
