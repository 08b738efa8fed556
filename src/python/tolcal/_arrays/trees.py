"""Arrays inside tuples, lists and dicts, with or without PyTorch."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    """A leaf that appears twice is changed once, so that it is still one object."""
    changed: dict[int, Any] = {}

    def visit(node: Any) -> Any:
        if type(node) is dict:
            return {key: visit(value) for key, value in node.items()}
        if isinstance(node, tuple) and hasattr(node, "_fields"):
            return type(node)(*map(visit, node))
        if type(node) in (tuple, list):
            return type(node)(map(visit, node))
        if id(node) not in changed:
            changed[id(node)] = change(node)
        return changed[id(node)]

    return visit(tree)


def _named_leaves(tree: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(tree, Mapping | tuple | list):
        for key, value in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from _named_leaves(value, f"{name}.{key}" if name else str(key))
    elif tree is not None:
        yield name, tree


def leaves(tree: Any) -> list[Any]:
    return [leaf for _, leaf in _named_leaves(tree, "")]


def named_outputs(results: Any) -> dict[str, Any]:
    """Each output under its path, as "0" or "grads.x". One that stands alone has no name."""
    return dict(_named_leaves(results, ""))


def paired_with(actual: Mapping[str, Any], results: Any) -> dict[str, Any]:
    """A reference's outputs under the kernel's names. Dicts pair by key, and others in order."""
    named = named_outputs(results)
    if named.keys() == actual.keys():
        return {name: named[name] for name in actual}

    def has_keys(names: Mapping[str, Any]) -> bool:
        return any(name and not name.replace(".", "").isdigit() for name in names)

    if len(named) != len(actual) or (has_keys(named) and has_keys(actual)):
        raise ValueError(
            f"the kernel gave {len(actual)} outputs {list(actual)}, "
            f"but the reference gives {len(named)} {list(named)}"
        )
    return dict(zip(actual, named.values(), strict=True))
