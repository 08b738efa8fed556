"""A call's inputs, as the library sees them and as a function gets them."""

import ctypes
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._arrays.copies import ALIGNMENT, Buffers, Layout, copy_of_any
from .._arrays.kinds import is_array, is_complex, is_jax, is_plain, real_parts
from .._arrays.trees import Path, dotted, paths_and_leaves, refuse_hidden_arrays, with_leaves
from .._binding import c
from .._binding.views import View, is_tensor, view_of

SEEDS = "grad_outputs"  # the keyword under which the gradients of the outputs are an input
Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(frozen=True)
class Values:
    """The inputs of one run. The arrays may have any strides, and lie anywhere."""

    arrays: list[Any]
    layouts: list[Layout]
    lengths: list[int]


def name_of(path: Path) -> str:
    """A path starts with 0 for the positional arguments, and with 1 for the keywords."""
    return f"input {dotted(path[1:])}"


class Inputs:
    def __init__(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        still: Sequence[int | str] = (),
        has_lengths: bool = False,
    ) -> None:
        """With `has_lengths`, a Python integer may be the length of an axis, and follows it."""
        self.args, self.kwargs, self.still = args, kwargs, still
        refuse_hidden_arrays((args, kwargs))
        self.leaves = list(paths_and_leaves((args, kwargs)))
        self.paths: dict[int, list[Path]] = {}  # of each plain array, which may appear twice
        arrays = {}
        for path, x in self.leaves:
            if is_array(x) and is_plain(x):
                arrays[id(x)] = x
                self.paths.setdefault(id(x), []).append(path)
        self.arrays = list(arrays.values())
        lengths = {
            path: x for path, x in self.leaves if has_lengths and type(x) is int and 1 < x < 2**63
        }
        self.length_paths = [path for path in lengths if path[1] not in still]
        self.given = Values(
            self.arrays,
            [Layout.of(x) for x in self.arrays],
            [lengths[p] for p in self.length_paths],
        )

    def name(self, i: int) -> str:
        return name_of(self.paths[id(self.arrays[i])][0])

    def arguments(self, arrays: Sequence[Any], values: Values) -> Arguments:
        """New containers around those arrays."""
        made = dict(zip(self.paths, arrays, strict=True))
        lengths = dict(zip(self.length_paths, values.lengths, strict=True))
        new = (
            made[id(x)] if id(x) in made else lengths.get(path) or copy_of_any(x)
            for path, x in self.leaves
        )
        arguments: Arguments = with_leaves((self.args, self.kwargs), new)
        return arguments

    def copies(self, values: Values) -> list[Any]:
        return Buffers(values.layouts).filled(values.arrays)

    # ---- For the library ----

    @cached_property
    def views(self) -> list[View]:
        arrays = [real_parts(np.asarray(x) if is_jax(x) else x) for x in self.arrays]
        return [view_of(x) for x in (*arrays, *map(np.int64, self.given.lengths))]

    def uses(self) -> list[c.InputUse]:
        uses = []
        for i, x in enumerate(self.arrays):
            keys = {path[1] for path in self.paths[id(x)]}
            role = c.STILL if keys & set(self.still) else c.SEED if SEEDS in keys else c.ARGUMENT
            uses.append(c.InputUse(self.name(i).encode(), role, is_complex(x)))
        return uses + [c.InputUse(name_of(path).encode()) for path in self.length_paths]

    def _layout(self, i: int, wanted: c.Array) -> Layout:
        given, own = self.given.layouts[i], self.views[i].struct
        if (wanted.shape[:], wanted.strides[:]) == (own.shape[:], _strides_of(own)):
            return given
        rank, x = len(given.shape), self.arrays[i]
        size = x.dtype.itemsize // (1 + is_complex(x))
        strides = tuple(stride * size for stride in wanted.strides[:rank])
        return replace(
            given,
            shape=tuple(wanted.shape[:rank]),
            strides=strides,
            address=given.address % ALIGNMENT,
            is_apart=True,
        )

    def values_of(self, arrays: Any, layouts: Any) -> Values:
        """From the library's arrays, whose memory the result may view."""
        count = len(self.arrays)
        made = [
            x
            if (arrays[i].data or 0) == (self.views[i].struct.data or 0) or 0 in x.shape
            else _viewed(arrays[i], x)
            for i, x in enumerate(self.arrays)
        ]
        lengths = [
            ctypes.c_int64.from_address(arrays[i].data).value for i in range(count, len(self.views))
        ]
        if not layouts:
            return Values(made, self.given.layouts, lengths)
        return Values(made, [self._layout(i, layouts[i]) for i in range(count)], lengths)


def _strides_of(array: c.Array) -> list[int]:
    """As the library fills them in."""
    strides = list(array.strides)
    if not any(strides):
        for axis in range(array.rank):
            strides[axis] = int(np.prod(array.shape[axis + 1 : array.rank]))
    return strides


def _viewed(array: c.Array, like: Any) -> Any:
    """The library's memory, as an array on the host with the type and framework of `like`."""
    size = like.dtype.itemsize // (1 + is_complex(like))
    shape = tuple(array.shape[: like.ndim])
    layout = Layout(like, shape, tuple(s * size for s in array.strides[: like.ndim]), array.data)
    low, high = layout.span
    memory = np.frombuffer((ctypes.c_ubyte * (high - low)).from_address(low), np.uint8)
    if not is_tensor(like):
        return np.ndarray(
            shape, like.dtype.newbyteorder("="), memory, array.data - low, layout.strides
        )
    flat = sys.modules["torch"].from_numpy(memory).view(like.dtype)
    return flat.as_strided(shape, [stride // like.itemsize for stride in layout.strides])


def _position_of(name: str, functions: Iterable[Callable[..., Any]]) -> int | None:
    for function in functions:
        try:
            names = list(inspect.signature(getattr(function, "forward", function)).parameters)
        except (TypeError, ValueError):  # a builtin has no signature
            continue
        if name in names:
            return names.index(name)
    return None


def keys_held_still(
    arguments: Arguments, still: Any, functions: Iterable[Callable[..., Any]]
) -> list[int | str]:
    """`still` gives inputs by position, by name, or as they are: one, or a list of them."""
    args, kwargs = arguments
    given: dict[int | str, Any] = dict([*enumerate(args), *kwargs.items()])
    keys: list[int | str] = []
    for one in still if isinstance(still, list | tuple | set | range) else [still]:
        key: int | str | None
        if isinstance(one, str):
            key = one if one in given else _position_of(one, functions)
        elif isinstance(one, int) and not isinstance(one, bool):
            key = one + len(args) if one < 0 else one
        else:
            key = next((k for k, x in given.items() if x is one), None)
        if key is None or key not in given:
            shown = "an array" if is_array(one) else repr(one)
            raise ValueError(f"still names {shown}, which is not among the inputs {list(given)}")
        keys.append(key)
    return keys
