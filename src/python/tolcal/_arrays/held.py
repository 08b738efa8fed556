"""What a function holds beside its arguments: in its closure, its globals or its object."""

import inspect
import sys
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .random_generators import is_generator
from .trees import ATOMS, attributes_of, is_any_array, items_of

DEPTH = 6  # enough for a closure that calls a helper, which holds an object with a list of modules
MOST_ITEMS = 64  # of a list or a dict; a longer one is data
LIBRARIES = frozenset("torch jax jaxlib numpy scipy triton tolcal _pytest unittest logging".split())


def is_module(x: object) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].nn.Module)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _variables_of(function: FunctionType) -> dict[str, Any]:
    code, scope = function.__code__, function.__globals__
    used = {name: scope[name] for name in _names_in(code) if name in scope}
    parameters = reversed(code.co_varnames[: code.co_argcount])
    used |= dict(zip(parameters, reversed(function.__defaults__ or ()), strict=False))
    used |= function.__kwdefaults__ or {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            used[name] = cell.cell_contents
        except ValueError:  # it has not been assigned yet
            continue
    return used


def _parts_of_module(module: Any) -> dict[str, Any]:
    parts = dict(module.named_parameters()) | dict(module.named_buffers())
    for path, inner in module.named_modules():
        for name, part in vars(inner).items():
            if not name.startswith("_") and not isinstance(part, ATOMS):
                parts[f"{path}.{name}".lstrip(".")] = part
    return {f".{name}": part for name, part in parts.items()}


def _parts(x: Any) -> dict[str, Any]:
    """By the text that reaches each from x. A function's own variables start a new name."""
    if (items := items_of(x)) is not None:
        return {f"[{key!r}]": part for key, part in islice(items, MOST_ITEMS)}
    if isinstance(x, ModuleType | type) or is_any_array(x) or is_generator(x):
        return {}
    if is_module(x):
        return _parts_of_module(x)
    if isinstance(x, partial):
        return {"": x.func, "args": x.args, **x.keywords}
    if inspect.ismethod(x):
        return {"": x.__self__, "method": x.__func__}
    home = x.__globals__.get("__name__") if isinstance(x, FunctionType) else type(x).__module__
    if str(home).partition(".")[0] in LIBRARIES:
        return {"": attributes_of(x).get("__wrapped__")}
    if isinstance(x, FunctionType):
        return _variables_of(x)
    return {f".{name}": part for name, part in islice(attributes_of(x).items(), MOST_ITEMS)}


def held_by(holder: Any) -> Iterator[tuple[str, Any]]:
    """Each object once, the nearest first, with a name for it such as "layer.weight"."""
    seen, pending = {id(holder): holder}, deque([("", holder, DEPTH)])
    while pending:
        name, x, depth = pending.popleft()
        for text, part in _parts(x).items():
            if id(part) in seen or isinstance(part, ATOMS):
                continue
            seen[id(part)] = part
            own = (name + text).lstrip(".") if text[:1] in ("", ".", "[") else text
            yield own, part
            if depth > 1:
                pending.append((own, part, depth - 1))
