"""Comparisons that a test spells out, such as `(a - b).abs().max() < t`, or counts of `isclose`.

When the test reads a scalar, the log is searched for the subtraction that the scalar sums up.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from .assertions import Assertion
from .comparison import BY_HAND, Comparison, Tolerances
from .log import Log
from .memory import Place
from .stack import Stack
from .steps import MOVES, Origin, Step

LONGEST_CHAIN = 24
SMALLER, LARGER = {"lt", "le"}, {"gt", "ge"}
MAGNITUDES = set("abs pow square linalg_vector_norm norm".split())
DISTANCES = set("mse_loss l1_loss dist isclose".split())  # these subtract for themselves
# Through these, a bound on the result is one on every element.
EXTREMES = set("abs max amax nan_to_num".split()) | MOVES
COUNTS = set("sum mean count_nonzero nonzero".split())
LOGIC = set(
    "all any bitwise_not bitwise_and bitwise_or logical_not logical_and logical_or eq ne".split()
)
OTHERS = set("sqrt div mul add where masked_fill maximum median quantile".split())
FOLLOWED = SMALLER | LARGER | MAGNITUDES | EXTREMES | COUNTS | LOGIC | OTHERS


class Link(NamedTuple):
    step: Step
    operand: int  # the argument that leads on to the subtraction

    @property
    def name(self) -> str:
        return _name_of(self.step)

    @property
    def other(self) -> Any:
        """The other of its two operands."""
        return self.step.arguments[0][1 - self.operand]

    @property
    def bounds_floats(self) -> bool:
        return self.name in SMALLER | LARGER and self.step.arguments[0][self.operand].is_float


Chain = list[Link]  # from the scalar back to the subtraction


def _name_of(step: Step) -> str:
    return step.name.removesuffix("_") if step.origin is Origin.OP else ""


def _writer(log: Log, step: Step, x: Any) -> Step | None:
    is_read = isinstance(x, Place) and x in step.written_at
    return log.steps[step.written_at[x]] if is_read else None


def _subtracts(step: Step) -> bool:
    if _name_of(step) not in DISTANCES | {"sub"} or len(step.reads) < 2:
        return False
    x, y = step.reads[:2]
    return x.is_float and y.is_float and x.shape == y.shape


def _chains(log: Log, step: Step, chain: Chain, seen: set[Step]) -> Iterator[Chain]:
    name = _name_of(step)
    if _subtracts(step):
        is_squared = bool(chain) and chain[-1].name == "mul" and len(set(chain[-1].step.reads)) == 1
        if name != "sub" or is_squared or any(link.name in MAGNITUDES for link in chain[-3:]):
            yield [*chain, Link(step, 0)]
        return
    is_followed = name in FOLLOWED and not (name in ("eq", "ne") and step.reads_floats)
    if not is_followed or len(chain) >= LONGEST_CHAIN or step in seen:
        return
    seen.add(step)
    operands = step.arguments[0][: 1 if name == "div" else 3]
    for i, x in enumerate(operands):
        for each in x if isinstance(x, list) and name in ("stack", "cat") else [x]:
            if writer := _writer(log, step, each):
                yield from _chains(log, writer, [*chain, Link(step, i)], seen)


def _as_bound(log: Log, step: Step, x: Any) -> Tolerances | None:
    """Reads one of a step's operands as atol + rtol * |some tensor|."""
    if isinstance(x, int | float):
        return Tolerances(float(x), 0)
    writer = _writer(log, step, x)
    if writer is None:
        return None
    if x.count == 1:
        value = log.value_read_by(step, x)
        return Tolerances(abs(value.tensor().item()), 0) if value else None
    name = _name_of(writer)
    operands: Any = writer.arguments[0] if name else ()
    if name == "abs":  # isclose takes the magnitude of rtol times a side
        inner = _writer(log, writer, operands[0])
        factor = (
            inner.arguments[0][1]
            if inner and inner.stack == writer.stack and _name_of(inner) == "mul"
            else 1
        )
        return Tolerances(0, abs(factor)) if isinstance(factor, int | float) else None
    if name not in ("add", "mul", "clamp", "clamp_min"):
        return None
    a, b = (_as_bound(log, writer, each) for each in (*operands, None)[:2])
    if a is None or b is None:
        return None
    if name != "mul":
        return Tolerances(a.atol + b.atol, a.rtol + b.rtol)
    a, b = (b, a) if b.rtol else (a, b)
    return None if b.rtol else Tolerances(a.atol * b.atol, a.rtol * b.atol)


def _tolerances(log: Log, limit: Tolerances | None, inner: Chain) -> Tolerances | None:
    """A limit on a mean or a norm is none on the elements."""
    for link in inner[:-1]:
        divisor = _as_bound(log, link.step, link.other) if link.name == "div" else None
        if limit and divisor and not limit.rtol:
            limit = Tolerances(limit.atol * divisor.atol, limit.atol * divisor.rtol)
        elif link.name not in EXTREMES:
            return None
    return limit if inner[-1].name == "sub" else None


def _share_within(link: Link) -> float:
    """Of the elements that an ordering or an isclose looked at."""
    is_true = float(link.step.writes[0].tensor().double().mean())
    says_within = link.name == "isclose" or (link.name in SMALLER) == (link.operand == 0)
    return is_true if says_within else 1 - is_true


class Found(NamedTuple):
    """A chain, and the link in it that compares the difference with a limit, if any."""

    chain: Chain
    bound: int | None

    @staticmethod
    def of(chain: Chain) -> "Found":
        bounds = (i for i, x in enumerate(chain) if x.bounds_floats or x.name == "isclose")
        return Found(chain, max(bounds, default=None))

    @property
    def is_counted(self) -> bool:
        return any(link.name in COUNTS for link in self.chain[: self.bound or 0])

    @property
    def holds(self) -> bool:
        """A test that counts the elements outside its tolerance allows a minority of them."""
        share = 1.0 if self.bound is None else _share_within(self.chain[self.bound])
        return share > 0.5 if self.is_counted else share == 1


def difference_behind(log: Log, reader: Step) -> Found | None:
    """In FlashAttention's rule both sides of the ordering are differences. The smaller is meant."""
    writer = _writer(log, reader, reader.reads[0]) if reader.reads else None
    found = [Found.of(chain) for chain in _chains(log, writer, [], set())] if writer else []
    return next((each for each in found if each.holds), found[0] if found else None)


def comparison_of(log: Log, found: Found, assertion: Assertion, here: Stack) -> Comparison | None:
    chain, bound, last = found.chain, found.bound, found.chain[-1].step
    if assertion.is_yardstick and bound is None:
        return None
    if chain[-1].name == "isclose":
        given: list[float] = list(last.arguments[0][2:4])
        rtol, atol = given + [1e-5, 1e-8][len(given) :]
        tolerances: Tolerances | None = Tolerances(atol, rtol)
    elif bound is None:
        limit = None if assertion.limit is None else Tolerances(assertion.limit, 0)
        tolerances = _tolerances(log, limit, chain)
    else:
        limit = _as_bound(log, chain[bound].step, chain[bound].other)
        tolerances = _tolerances(log, limit, chain[bound + 1 :])
    first, second = (log.value_read_by(last, x) for x in last.reads[:2])
    if not first or not second or not last.stack.calls:
        return None
    held = found.holds
    if bound is None and tolerances:
        left, right = (x.tensor().to(torch.complex128) for x in (first, second))
        held = torch.allclose(left, right, rtol=tolerances.rtol, atol=tolerances.atol)
    return Comparison(
        stack=here,
        comparer=BY_HAND,
        tolerances=tolerances,
        spelt_at=last.stack.calls[-1],
        allows_outliers=found.is_counted,
        is_one_array=first.place == second.place,
        sides=(first, second),
        held=held,
    )
