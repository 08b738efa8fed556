"""A module's arguments, as they were when it was called."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from torch import Tensor, nn

from .._arrays.kinds import is_plain
from .._arrays.random_generators import is_generator
from .._arrays.trees import ATOMS, Path, attributes_of, items_of, map_leaves, paths_and_leaves

DEEPEST_OBJECT = 6


def is_leaf(x: Any) -> bool:
    """A cache is not looked into here: its tensors are state, and no activations."""
    return items_of(x) is None and not dataclasses.is_dataclass(x)


def is_stateful(x: Any) -> bool:
    is_value = isinstance(x, (Tensor, *ATOMS)) or callable(x) or is_generator(x)
    return not is_value and bool(attributes_of(x))


def with_tensors(x: Any, change: Callable[[Tensor], Tensor], depth: int = DEEPEST_OBJECT) -> Any:
    """A copy of an object such as a cache, and of the objects inside it, whether or not they hold a
    tensor yet."""
    if isinstance(x, Tensor):
        return change(x)
    if items_of(x) is not None:
        return map_leaves(
            lambda part: with_tensors(part, change, depth), x, lambda part: items_of(part) is None
        )
    if not depth or not is_stateful(x):
        return x
    made = copy.copy(x)
    for name, part in attributes_of(x).items():
        if not isinstance(part, ATOMS):
            object.__setattr__(made, name, with_tensors(part, change, depth - 1))
    return made


def kind_of(x: Any) -> tuple[Any, ...] | None:
    """Tensors of one kind can stand for one another. Their lengths may differ, as those of an
    expert's tokens do."""
    if not isinstance(x, Tensor) or not is_plain(x):
        return None
    return x.ndim, x.is_floating_point() or x.is_complex() or x.dtype.itemsize == 1 and str(x.dtype)


@cache
def _positional_names(forward: Any) -> list[str]:
    try:
        parameters = inspect.signature(forward).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)][
        1:
    ]


class Arguments:
    """Each leaf has a name, such as ("position_embeddings", 0), however it was passed. The first
    argument is named 0, since two implementations seldom spell it alike."""

    def __init__(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tree = args, kwargs
        self.names = _positional_names(inspect.getattr_static(type(module), "forward"))
        self.leaves = {self._name(path): x for path, x in paths_and_leaves(self.tree, is_leaf)}

    def _name(self, path: Path) -> Path:
        key = path[1]
        if path[0] == 0 and 0 < key < len(self.names):
            key = self.names[key]
        return (0 if self.names[:1] == [key] else key, *path[2:])

    def replace(self, change: Callable[[Path, Any], Any]) -> "Arguments":
        self.leaves = {name: change(name, x) for name, x in self.leaves.items()}
        self.tree = self.with_leaves({})
        return self

    def with_leaves(self, changed: Mapping[Path, Any]) -> Any:
        new = (changed.get(name, x) for name, x in self.leaves.items())
        return map_leaves(lambda _: next(new), self.tree, is_leaf)

    def kinds(self) -> dict[Path, Any]:
        return {name: kind_of(x) or type(x) for name, x in self.leaves.items()}

    def frozen(self) -> "Arguments":
        """The call may change what it is given."""

        def clone(x: Tensor) -> Tensor:
            return x.detach().clone()

        return self.replace(lambda _, x: with_tensors(x, clone))


def tensors_in(results: Any) -> dict[Path, Tensor]:
    """A tensor that stands alone is named as the first of a tuple is."""
    named = paths_and_leaves(results, is_leaf)
    return {path or (0,): y for path, y in named if kind_of(y)}
