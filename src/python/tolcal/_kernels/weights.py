"""Nudging the arrays that modules and closures hold, and putting them back."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from .._arrays.copies import Layout
from .._arrays.held import held_by
from .._arrays.kinds import (
    dense_on_host,
    is_complex,
    is_inexact,
    is_jax,
    is_plain,
    nudge_in_place,
    type_name,
    write,
)
from .._binding import c
from .._binding.views import is_tensor
from .._binding.words import word_value

Fingerprint = tuple[int, int, int]
SIXTEEN_BITS = "bfloat16", "float16"  # the coarser first


def arrays_held_by(holders: Sequence[object]) -> dict[str, Any]:
    """Those of floats that can be written, by name."""
    found: dict[str, Any] = {}
    for name, x in held_by(tuple(holders)):
        is_writable = is_tensor(x) or (isinstance(x, np.ndarray) and x.flags.writeable)
        if is_writable and is_plain(x) and is_inexact(x) and not is_complex(x) and 0 not in x.shape:
            found[name if name not in found else f"{name} ({len(found)})"] = x
    return found


def share_memory(x: Any, y: Any) -> bool:
    mine, theirs = Layout.of(x), Layout.of(y)
    are_together = mine.device == theirs.device or {mine.device, theirs.device} == {"", "cpu"}
    return are_together and mine.span[0] < theirs.span[1] and theirs.span[0] < mine.span[1]


def fingerprint(x: Any, name: str) -> Fingerprint:
    """Equal for arrays whose casts to a 16-bit type hold the same magnitudes, in any order. The
    fingerprints of the parts of an array add up to its own."""
    if is_tensor(x):
        torch = sys.modules["torch"]
        bits = x.detach().to(getattr(torch, name)).view(torch.int16).cpu().numpy()
    else:
        with np.errstate(all="ignore"):
            bits = x.astype(
                name if name == "float16" or "ml_dtypes" in sys.modules else "float16"
            ).view(np.int16)
    counts = np.bincount(bits.reshape(-1) & 0x7FFF)
    magnitudes = np.arange(len(counts))
    return int(counts.sum()), int(counts @ magnitudes), int(counts @ magnitudes**2)


class Weights:
    def __init__(
        self, kernel: Sequence[object], reference: Sequence[object], inputs: Sequence[Any]
    ) -> None:
        """The first two are what each side holds. A closure may hold an input too, which is no
        weight."""
        self.holders, self.inputs = (kernel, reference), [x for x in inputs if not is_jax(x)]

    @cached_property
    def sides(self) -> tuple[list[Any], list[Any]]:
        kernels, references = (
            [
                x
                for x in arrays_held_by(each).values()
                if not any(share_memory(x, y) for y in self.inputs)
            ]
            for each in self.holders
        )
        return kernels, references

    @cached_property
    def shared(self) -> dict[int, tuple[Any, str | None]]:
        """By id, the weights of both sides, each with the 16-bit type of the kernel's copy if
        any."""
        kernels, references = self.sides
        found: dict[int, tuple[Any, str | None]] = {}
        for x in kernels:
            for y in (y for y in references if share_memory(x, y)):
                found |= {id(x): (x, None), id(y): (y, None)}
        for name in SIXTEEN_BITS:
            narrow = [x for x in kernels if type_name(x) == name and id(x) not in found]
            found |= self._copies(narrow, [y for y in references if id(y) not in found], name, name)
        ours, theirs = (
            [x for x in side if id(x) not in found and x.dtype.itemsize > 2] for side in self.sides
        )
        return found | self._copies(ours, theirs, "float16", None)

    @staticmethod
    def _copies(
        kernels: list[Any], references: list[Any], name: str, cast: str | None
    ) -> dict[int, tuple[Any, str | None]]:
        """Those with a partner; and all the others, if they are the same values cut up
        otherwise."""
        if not kernels or not references:
            return {}
        sides = [[(x, fingerprint(x, name)) for x in side] for side in (kernels, references)]
        both = {mark for _, mark in sides[0]} & {mark for _, mark in sides[1]}
        rests = [
            np.sum([mark for _, mark in side if mark not in both], 0).tolist() for side in sides
        ]
        return {
            id(x): (x, cast)
            for side in sides
            for x, mark in side
            if mark in both or rests[0] == rests[1]
        }

    def _chosen(self, how: c.WeightNudging) -> list[tuple[Any, int]]:
        """Each weight that is to move, with the type that it moves through."""
        if how.unshared:
            return [(y, how.through) for y in self.sides[1] if id(y) not in self.shared]
        is_coarsest = how.through == word_value("dtype", SIXTEEN_BITS[0])
        chosen = [
            (x, word_value("dtype", cast) if cast and not is_coarsest else how.through)
            for x, cast in self.shared.values()
        ]
        return [
            (x, through) for x, through in chosen if through or how.size or x.dtype.itemsize < 4
        ]

    def count(self, how: c.WeightNudging) -> int:
        """How many of the reference's would move."""
        references = set(map(id, self.sides[1]))
        return sum(id(x) in references for x, _ in self._chosen(how))

    @contextmanager
    def nudged(self, how: c.WeightNudging) -> Iterator[None]:
        chosen = self._chosen(how) if how.run else []
        originals = [dense_on_host(x) for x, _ in chosen]  # all first, since views may overlap
        with ExitStack() as undo:
            for (x, through), original in zip(chosen, originals, strict=True):
                undo.callback(write, x, original)
                own = c.WeightNudging(run=how.run, through=through, size=how.size)
                write(x, nudge_in_place(dense_on_host(original), own))
            yield
