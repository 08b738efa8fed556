"""A call's inputs, and the variants of them that the kernel is run on."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from .._arrays.kinds import copies, is_array, is_inexact, nudge_in_place, real_parts, with_values
from .._arrays.trees import leaves, map_leaves
from .._binding import c
from .._binding.views import is_tensor

SEEDS = "grad_outputs"  # the keyword under which the gradients of the outputs are an input


@dataclass(frozen=True)
class Inputs:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    still: tuple[int | str, ...] = ()  # positions and keywords

    def call(self, function: Callable[..., Any]) -> Any:
        """On copies, which the function may overwrite."""
        args, kwargs = copies((self.args, self.kwargs))
        return function(*args, **kwargs)

    def arrays(self) -> list[Any]:
        return [x for x in leaves((self.args, self.kwargs)) if is_array(x)]

    def _held(self) -> list[Any]:
        return leaves([self.args[k] if isinstance(k, int) else self.kwargs[k] for k in self.still])

    def changed(self, change: Callable[[Any], Any]) -> "Inputs":
        """Copies, in which `change` has made new values for each float array that may move."""
        originals = leaves((self.args, self.kwargs))
        tree = copies((self.args, self.kwargs))
        held = {id(x) for x in self._held()}
        # Views may overlap, so the new values come from the originals and never from a copy.
        sources = {id(copy): x for copy, x in zip(leaves(tree), originals, strict=True)}

        def visit(copy: Any) -> Any:
            original = sources.get(id(copy))
            if not is_inexact(original) or id(original) in held:
                return copy
            return with_values(copy, original, change)

        args, kwargs = map_leaves(visit, tree)
        return replace(self, args=args, kwargs=kwargs)

    def nudged(self, nudging: c.Nudging) -> "Inputs":
        return self.changed(lambda x: nudge_in_place(x, nudging)) if nudging.run else self

    def scaled(self, factor: float) -> "Inputs":
        def scale(x: Any) -> Any:
            parts = real_parts(x)
            wide = parts.double() if is_tensor(x) else parts.astype(float)
            parts[...] = wide * factor
            return x

        seeds = (SEEDS,) if SEEDS in self.kwargs else ()
        scaled = replace(self, still=self.still + seeds).changed(scale)
        return replace(scaled, still=self.still)

    def describe_still(self) -> str:
        return ", ".join(f"input {key}" for key in self.still)


def _position_of(name: str, functions: Iterable[Callable[..., Any]]) -> int | None:
    for function in functions:
        try:
            names = list(inspect.signature(getattr(function, "forward", function)).parameters)
        except (TypeError, ValueError):  # a builtin has no signature
            continue
        if name in names:
            return names.index(name)
    return None


def held_still(inputs: Inputs, still: Any, functions: Iterable[Callable[..., Any]]) -> Inputs:
    """`still` gives inputs by position, by name, or as they are: one, or a list of them."""
    given: dict[int | str, Any] = dict([*enumerate(inputs.args), *inputs.kwargs.items()])
    keys: list[int | str] = []
    for one in still if isinstance(still, list | tuple | set | range) else [still]:
        key: int | str | None
        if isinstance(one, str):
            key = one if one in given else _position_of(one, functions)
        elif isinstance(one, int) and not isinstance(one, bool):
            key = one + len(inputs.args) if one < 0 else one
        else:
            key = next((k for k, x in given.items() if x is one), None)
        if key is None or key not in given:
            shown = "an array" if is_array(one) else repr(one)
            raise ValueError(f"still names {shown}, which is not among the inputs {list(given)}")
        keys.append(key)
    return replace(inputs, still=tuple(dict.fromkeys(keys)))
