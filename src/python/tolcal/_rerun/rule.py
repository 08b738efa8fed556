"""All that is known of one op."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from .tape import Step
    from .terms import Terms

Arguments = dict[str, Any]  # by the names of the op's schema
Axes = dict[str, int | None]


class Kind(Enum):
    """Which kind of error an op has."""

    UNRECORDED = auto()  # a view; or a result that every rerun takes as given, such as a random one
    EXPANDED = auto()  # it is recorded as the ops of its meaning
    FILL = auto()  # one constant throughout
    WRITE = auto()  # new values for a part of a tensor
    EXACT = auto()  # it moves or picks values, or works on integers
    FIXED = auto()  # every rerun takes the reference's result
    CAST = auto()
    ROUNDING = auto()  # a cast to a type that may not hold the value
    FUNCTION = auto()
    KINK = auto()
    JUMP = auto()
    SUM = auto()  # a sum, a mean or a sum of products
    RUNNING_SUM = auto()
    FACTORS = auto()  # many values multiplied together


@dataclass(frozen=True)
class Stretches:
    """How to take a sum apart, for replaying one that is added in parts."""

    count: Callable[[Step], int]  # of its terms
    # Those of so many terms at a time, in double.
    sums: Callable[[Step, Arguments, int], Iterator[torch.Tensor]]
    result: Callable[[Step, Arguments, torch.Tensor], torch.Tensor]  # from the total of those


@dataclass(frozen=True)
class Rule:
    kind: Kind

    # ---- For the recorder ----

    # The rule for these arguments, where they change it; else None.
    variant: Callable[[Arguments], Rule | None] | None = None
    # What an EXPANDED op computes, in other ops. By default, PyTorch's decomposition.
    meaning: Callable[..., Any] | None = None
    respells: bool = False  # the meaning is the same call, as an op in place is an op and a copy
    runs_natively: bool = True  # PyTorch's kernel gives the result that the function goes on with
    needs_no_values: bool = False  # so a large one's meaning is traced on shapes alone
    updates: tuple[str, ...] = ()  # arguments that it writes to, though its schema does not say so
    prepare: Callable[[Arguments], Arguments] | None = None
    # Whether PyTorch's kernel on this device rounds each intermediate value to a 16-bit type.
    rounds_inside: Callable[[torch.device], bool] | None = None
    fill: Callable[[Arguments], Any] | None = None  # a FILL's value; None for unset memory
    # For an op that replaces some values of its first operand: their offsets, and the new values.
    written: Callable[[Arguments], tuple[torch.Tensor, torch.Tensor] | None] | None = None
    ranks: bool = False  # it gives the indices of the largest or smallest values

    # ---- For the player ----

    function: str = ""  # the library's op whose error it has: "exp", "mean", "dot"
    argument: str = "self"  # the operand of a function, a running sum or a run of factors
    # Replaces the op. It is given the operands in any type, and the type to work in.
    evaluate: Callable[[Step, Arguments, torch.dtype], Any] | None = None
    broadcasts: bool = False  # over a new first axis, so that one call serves many reruns
    # For an axis of the result, that of each operand which runs along with it, or None for an
    # operand that is needed whole. None instead of the dict if values mix along that axis.
    axes: Callable[[Step, int], Axes | None] | None = None
    # Each operand that holds indices, with the lowest that is allowed and the first that is not.
    indices: Callable[[Arguments], list[tuple[torch.Tensor, int, int]]] | None = None
    cancels: bool = False  # so that it matters just how f32 rounds its result
    underflows_early: bool = False  # it goes through an exponential that overflows first
    grid: torch.dtype | None = None  # the values that a JUMP goes between
    is_rounded: bool = False  # a KINK whose result need not be one of its operands

    # ---- For a SUM ----

    terms: Callable[[Step, Arguments, bool], list[Terms | None]] | None = None  # of each result
    stretches: Stretches | None = None
    factors: tuple[str, ...] = ()  # the operands that are multiplied together
    family: str = ""  # "matmul" or "convolution", which have a flag each for TF32
    is_serial: bool = True  # as products and atomics are; else the caller's `order` holds
    partials: Callable[[Step, int], int] | None = None  # the 16-bit parts that n terms are added in
