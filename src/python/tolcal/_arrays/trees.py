"""The one walker of tuples, lists, mappings, dataclasses, and other objects that hold arrays."""

import copy
import dataclasses
import gc
import inspect
from collections import UserDict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from functools import lru_cache
from types import MappingProxyType, ModuleType
from typing import Any

import numpy as np

from .._binding.views import is_tensor
from .random_generators import is_generator

Path = tuple[Any, ...]  # keys, places and attributes, from the root down
IsLeaf = Callable[[Any], bool]

ATOMS = (type(None), bool, int, float, complex, str, bytes, slice, np.generic, np.dtype, Enum)
SEQUENCES = (tuple, list, deque)
MAPPINGS = (dict, UserDict, MappingProxyType)
DEEPEST = 6  # of objects within objects, in the search for an array


def is_any_array(x: object) -> bool:
    return isinstance(x, np.ndarray) or is_tensor(x) or hasattr(type(x), "__dlpack__")


def _is_never_a_container(x: object) -> bool:
    """A module or a function may hold weights, but it is passed on as it is."""
    is_code = isinstance(x, ModuleType) or callable(x)
    return isinstance(x, ATOMS) or is_any_array(x) or is_code or is_generator(x)


def attributes_of(x: object) -> dict[str, Any]:
    named = dict(getattr(x, "__dict__", {}))
    for kind in type(x).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if inspect.ismemberdescriptor(slot) and hasattr(x, name):
                named[name] = getattr(x, name)
    return named


def items_of(node: Any) -> Iterable[tuple[Any, Any]] | None:
    """Those of one of Python's own containers, or None."""
    if isinstance(node, SEQUENCES):
        return enumerate(node)
    return node.items() if isinstance(node, MAPPINGS) else None


def _reaches_an_array(x: Any, depth: int, parts: Callable[[Any], Iterable[Any]]) -> bool:
    if is_any_array(x) or _is_never_a_container(x) or not depth:
        return is_any_array(x)
    return any(_reaches_an_array(part, depth - 1, parts) for part in parts(x))


def _visible_parts(x: Any) -> list[Any]:
    items = items_of(x)
    return [part for _, part in (attributes_of(x).items() if items is None else items)]


@lru_cache(maxsize=256)
def _is_type_of_leaves(kind: type) -> bool:
    """Of most of an op's arguments. This is asked for each op that is followed or replayed."""
    is_pytorchs = kind.__module__ == "torch" and not issubclass(kind, SEQUENCES)
    return is_pytorchs or issubclass(kind, ATOMS) or hasattr(kind, "__dlpack__")


def _children(node: Any) -> Iterable[tuple[Any, Any]] | None:
    kind: type = type(node)
    if _is_type_of_leaves(kind):
        return None
    if (items := items_of(node)) is not None or _is_never_a_container(node):
        return items
    if dataclasses.is_dataclass(node) or _reaches_an_array(node, DEEPEST, _visible_parts):
        return attributes_of(node).items()
    return None


def _rebuilt(node: Any, items: list[tuple[Any, Any]]) -> Any:
    if isinstance(node, tuple):
        parts = [part for _, part in items]
        return node._make(parts) if hasattr(node, "_make") else type(node)(parts)
    if isinstance(node, MappingProxyType):
        return MappingProxyType(dict(items))
    if type(node) is dict:
        return dict(items)
    made, is_container = copy.copy(node), items_of(node) is not None
    for key, part in items:
        if is_container:
            made[key] = part
        else:
            object.__setattr__(made, key, part)
    return made


def paths_and_leaves(
    tree: Any, is_leaf: IsLeaf | None = None, path: Path = ()
) -> Iterator[tuple[Path, Any]]:
    children = None if is_leaf and is_leaf(tree) else _children(tree)
    if children is None:
        yield path, tree
    for key, child in children or ():
        yield from paths_and_leaves(child, is_leaf, (*path, key))


def leaves(tree: Any) -> list[Any]:
    """None is a leaf too."""
    return [leaf for _, leaf in paths_and_leaves(tree)]


def map_leaves(change: Callable[[Any], Any], tree: Any, is_leaf: IsLeaf | None = None) -> Any:
    """The containers are new ones, of the same types."""
    children = None if is_leaf and is_leaf(tree) else _children(tree)
    if children is None:
        return change(tree)
    if type(tree) in (tuple, list):
        return type(tree)([map_leaves(change, child, is_leaf) for child in tree])
    return _rebuilt(tree, [(key, map_leaves(change, child, is_leaf)) for key, child in children])


def map_only(kind: type, change: Callable[[Any], Any], tree: Any) -> Any:
    def is_one(x: object) -> bool:
        return isinstance(x, kind)

    return map_leaves(lambda x: change(x) if is_one(x) else x, tree, is_one)


def with_leaves(tree: Any, new: Iterable[Any]) -> Any:
    unused = iter(new)
    return map_leaves(lambda _: next(unused), tree)


def refuse_hidden_arrays(tree: Any) -> None:
    """An array that is not a leaf could be neither copied nor compared."""
    for x in leaves(tree):
        is_of_objects = isinstance(x, np.ndarray) and x.dtype.hasobject
        parts = x.flat if is_of_objects else () if _is_never_a_container(x) else [x]
        if isinstance(x, Iterator) or any(
            _reaches_an_array(y, DEEPEST, gc.get_referents) for y in parts
        ):
            raise TypeError(
                f"a {type(x).__name__} hides its arrays from tolcal. Put them in a tuple, "
                "a list, a dict or a dataclass."
            )


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def named_outputs(results: Any) -> dict[str, Any]:
    """Each output under its path, as "0" or "grads.x". One that stands alone has no name."""
    refuse_hidden_arrays(results)
    return {dotted(path): y for path, y in paths_and_leaves(results)}


def _has_keys(names: Iterable[str]) -> bool:
    return any(name and not name.replace(".", "").isdigit() for name in names)


def without_nones(named: Mapping[str, Any]) -> dict[str, Any]:
    return {name: y for name, y in named.items() if y is not None}


def paired_with(
    actual: Mapping[str, Any], results: Any, allows_none: bool = False
) -> dict[str, Any]:
    """A reference's outputs under the kernel's names. Keys pair by name, and places in order."""
    named = named_outputs(results)
    if named.keys() != actual.keys():
        are_by_key = _has_keys(named) and _has_keys(actual)
        if are_by_key or len(named) != len(actual):  # one side may leave out what it does not give
            actual, named = without_nones(actual), without_nones(named)
        if len(named) != len(actual) or (are_by_key and named.keys() != actual.keys()):
            raise ValueError(
                f"the kernel gave {len(actual)} outputs {list(actual)}, "
                f"but the reference gives {len(named)} {list(named)}"
            )
        if not are_by_key:
            named = dict(zip(actual, named.values(), strict=True))
    for name, y in actual.items():
        if (y is None) != (named[name] is None) and not allows_none:
            raise ValueError(f"output {name} is None on one side only")
    return {name: named[name] for name, y in actual.items() if y is not None}
