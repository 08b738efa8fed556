"""Which side of a comparison is the kernel's."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from . import stack
from .comparison import Comparison, Unjudged
from .log import Log
from .memory import Value
from .source import spellings
from .steps import Step
from .trace import behind, last_steps

KERNEL_WORDS = frozenset("actual got kernel fused triton custom".split())
REFERENCE_WORDS = frozenset(
    "ref reference expected expect desired want wanted golden truth baseline naive eager".split()
)


@dataclass
class Side:
    value: Value
    steps: dict[Step, list[Value]]  # all that lie behind it
    own: list[Step]  # those that do not lie behind the other side too
    calls: set[stack.Call]  # that the test made for those
    text: str  # the argument, as the test spells it
    masks: set[Step] = field(default_factory=set)  # that it reads off the other side's result


def _masks_in(log: Log, steps: dict[Step, list[Value]], other: Value) -> set[Step]:
    """As in `kept = actual != 0`, from which a reference repeats the kernel's dropout."""
    flags = [s for s, ys in steps.items() if ys and all(y.place.dtype == torch.bool for y in ys)]
    if not flags:
        return set()
    others = behind(log, [other])
    last = last_steps(log, other, others)
    if not any(step.computes for step in last):
        return set()
    return {
        step
        for step in flags
        if step not in others and any(log.steps[t] in last for t in step.written_at.values())
    }


def _leaning(name: str) -> int:
    """1 if the words of a name speak of a kernel, and -1 if of a reference."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+", name)}
    is_reference = bool(words & REFERENCE_WORDS or re.search(r"torch_|_torch\b", name))
    return bool(words & KERNEL_WORDS) - is_reference


def _has_own_kernel(side: Side) -> bool:
    return any(step.is_opaque for step in side.own)


def _is_a_kernels_result(side: Side) -> bool:
    """The reference may use another result of the same launch, such as a dropout's mask."""
    has_kernel = any(step.is_opaque for step in side.steps)
    return has_kernel and not any(step.is_arithmetic for step in side.own)


def _is_wrapped(side: Side) -> bool:
    return any(step.stack.wrapper for step in side.own)


def _is_not_in_double(side: Side) -> bool:
    doubles = (torch.float64, torch.complex128)
    last = [step for step in side.own if not step.is_move][-1:]
    return not any(y.place.dtype in doubles for step in last for y in step.writes)


# The first of these that is greater for one side decides. If none is, the first is the kernel's.
SIGNS: list[Callable[[Side], int]] = [
    lambda side: not side.masks,
    _has_own_kernel,
    _is_a_kernels_result,
    _is_wrapped,
    lambda side: _leaning(side.text),
    _is_not_in_double,
    lambda side: any(y.place.storage.device.type != "cpu" for s in side.own for y in s.writes),
    lambda side: _leaning(" ".join(call.code.co_name for call in side.calls)),
    lambda side: bool(side.calls),  # the project's code, against ops that the test spells out
]


def kernel_and_reference(log: Log, comparison: Comparison) -> tuple[Side, Side]:
    assert comparison.sides
    values, texts = (
        comparison.sides,
        spellings(comparison.spelt_at or comparison.calls[-1], comparison.comparer),
    )
    histories = [behind(log, [value]) for value in values]
    masks = [_masks_in(log, steps, y) for steps, y in zip(histories, values[::-1], strict=True)]
    for i in (i for i in range(2) if masks[i]):
        histories[i] = behind(log, [values[i]], ends=masks[i])
    sides = []
    for i, steps in enumerate(histories):
        own = [step for step in steps if step not in histories[1 - i]]
        computing = (step for step in own if step.is_arithmetic)
        calls = {call for step in computing for call in stack.beyond(step.stack, comparison.stack)}
        sides.append(Side(values[i], steps, own, calls, texts[i], masks[i]))
    first, second = sides
    if _has_own_kernel(first) and _has_own_kernel(second):
        names = [next(s.name for s in reversed(side.own) if s.is_opaque) for side in sides]
        if names[0] == names[1] and names[0] not in ("an extension", "a compiled function"):
            raise Unjudged("a kernel is compared with itself, so there is no reference")
        raise Unjudged(f"neither side is plain PyTorch: {names[0]} is compared with {names[1]}")
    for sign in SIGNS:
        if sign(first) != sign(second):
            return (first, second) if sign(first) > sign(second) else (second, first)
    return first, second
