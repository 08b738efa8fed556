"""What a function holds beside its arguments: in its closure, its globals or its object."""

import inspect
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from torch import nn

DEPTH = 4  # enough for a closure that calls a helper, which holds a list of modules
MOST_ITEMS = 64  # of a list or a dict; a longer one is data


def _parts(x: Any) -> dict[str, Any]:
    """By the text that reaches each from x. A function's own variables start a new name."""
    if isinstance(x, nn.Module):
        own = {f".{name}": part for name, part in vars(x).items() if not name.startswith("_")}
        return {f".{name}": part for name, part in x.named_parameters()} | own
    if isinstance(x, partial):
        return {"": x.func, "args": x.args, **x.keywords}
    if inspect.ismethod(x):
        return {"": x.__self__}
    if inspect.isfunction(x) and not str(x.__module__).startswith("torch."):
        used = {name: x.__globals__[name] for name in x.__code__.co_names if name in x.__globals__}
        for name, cell in zip(x.__code__.co_freevars, x.__closure__ or (), strict=True):
            try:
                used[name] = cell.cell_contents
            except ValueError:  # it has not been assigned yet
                continue
        return used
    if isinstance(x, list | tuple):
        return {f"[{i}]": part for i, part in enumerate(x[:MOST_ITEMS])}
    if isinstance(x, dict):
        items = islice(x.items(), MOST_ITEMS)
        return {f"[{key!r}]": part for key, part in items if isinstance(key, str)}
    return {}


def held_by(x: Any, name: str = "", depth: int = DEPTH) -> Iterator[tuple[str, Any]]:
    """Each object with a name for it, such as "layer.weight"."""
    for text, part in _parts(x).items():
        own = (name + text).lstrip(".") if text[:1] in ("", ".", "[") else text
        yield own, part
        if depth > 1:
            yield from held_by(part, own, depth - 1)
