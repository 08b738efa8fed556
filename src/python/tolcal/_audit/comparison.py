"""One comparison that a test has made."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from .stack import Call, Stack

if TYPE_CHECKING:
    from .memory import Value

BY_HAND = "-"  # the comparer of sides that the test subtracts


class Unjudged(Exception):
    """Its message is the reason."""


def reason_for(error: BaseException) -> str:
    if isinstance(error, Unjudged):
        return str(error)
    return f"tolcal could not judge it: {type(error).__name__}: {' '.join(str(error).split())}"


class Tolerances(NamedTuple):
    atol: float
    rtol: float


class Glance(NamedTuple):
    """What the two sides' values alone show."""

    dtype: str  # the narrower one's
    resolution: float | None  # these two need the tolerances
    zeros_pass: bool | None
    largest: float
    difference: float
    has_no_numbers: bool


@dataclass(eq=False)
class Comparison:
    stack: Stack
    comparer: str  # the function's name
    tolerances: Tolerances | None
    spelt_at: Call | None = None  # where the sides are named, if not in the innermost call
    allows_outliers: bool = False  # it only counts the elements that are out of tolerance
    glance: Glance | None = None
    is_one_array: bool = False
    is_sampled: bool = True  # among the turns of a loop
    sides: "tuple[Value, Value] | None" = None
    reason: str = "its arrays are not PyTorch's, so they cannot be followed"  # if it has no sides
    held: bool = True

    @property
    def calls(self) -> tuple[Call, ...]:
        """From the test's own line inwards, without any decorator around the test."""
        calls = self.stack.calls
        tests = (i for i, call in enumerate(calls) if call.code.co_name.startswith("test"))
        return calls[next(tests, 0) :]
