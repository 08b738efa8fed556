"""Cutting the reference out of the log: where do its inputs end, and its own steps begin?

The inputs are what the kernel was given. The cut matters, since a step counted as the reference's
is allowed its rounding, while one counted as an input must have been the same for the kernel.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from . import stack
from .comparison import Comparison, Unjudged
from .log import Log
from .memory import Storage, Value
from .replay import Replay
from .sides import Side, kernel_and_reference
from .steps import Origin, Step
from .trace import behind, last_steps


class ProvesNothing(Unjudged):
    """The comparison would hold whatever the kernel gave."""


@dataclass
class Recovered:
    kernel: str  # in words
    is_kernel_first: bool
    # The test's own values, each in the type that it was computed in.
    actual: Tensor
    expected: Tensor
    reference: Replay
    shared: set[Step]  # the steps on either side that made the inputs
    kernel_value: Value
    own: list[Step]  # the kernel's
    casts: set[torch.dtype]  # that the test makes for the kernel alone


def _is_blind(step: Step) -> bool:
    """Whether there is no telling what it read."""
    return step.origin in (Origin.UNSEEN, Origin.OUTSIDE)


def _in_reach(log: Log, reference: Side, blind: list[Step]) -> list[Step]:
    """The earliest of the reference's values that were there for an extension to read.

    It may have read later ones too. But to take those as inputs would hold it to their roundings.
    """
    start, end = min(step.since for step in blind), max(step.time for step in blind)
    steps = [step for step in reference.steps if step.time < end]
    last_writes = {y.place.storage: s for s in steps if s.time <= start for y in s.writes}
    later: set[Storage] = set()
    earliest = []
    for step in steps:
        storages = {y.place.storage for y in step.writes}
        is_there = any(
            storage.freed_at > start and (step.time > start or last_writes[storage] is step)
            for storage in storages
        )
        is_later = any(x.storage in later for x in step.reads)
        if is_there or is_later:
            later |= storages
        is_final = reference.value.place.storage in storages
        if is_there and not is_later and not is_final and step.origin is not Origin.OUTSIDE:
            earliest.append(step)
    return earliest


def _twin_key(step: Step) -> object:
    """Two steps with one key made the same input twice, as when a test clones it for each side, or
    seeds and draws it again. Equal arithmetic counts only if it is the same line of code."""
    values = tuple(y.digest for y in step.writes)
    return (values, step.stack.calls[-1:], step.name) if step.is_arithmetic else values


def _widens(step: Step) -> bool:
    sizes = [x.dtype.itemsize for x in step.reads]
    return step.is_move and min(sizes, default=16) < step.writes[0].place.dtype.itemsize


def _inputs(reference: Side, kernel: Side, given: Iterable[Step], twins: bool) -> set[Step]:
    """Those of the reference's steps whose results the kernel's side had too.

    `given` lie behind the kernel proper. Other steps of its side count only if they do not follow
    from those, since the test may scale or mask the kernel's output by the reference's.
    """
    given = set(given)
    had = {_twin_key(s): s for s in kernel.steps if not s.is_opaque} if twins else {}
    inputs = set(reference.masks)
    computed: set[Storage] = set()  # by the reference
    derived: set[Storage] = set()  # from what the kernel was given
    for step in reference.steps:
        storages = {y.place.storage for y in step.writes}
        reads = {x.storage for x in step.reads}
        twin = step if step in kernel.steps else None
        if not twin and had and not _widens(step):
            twin = had.get(_twin_key(step))
        is_given = step in given or twin in given
        if step in given or (twin and not reads & computed and (is_given or not reads & derived)):
            inputs.add(step)
        elif step.reads and step not in inputs:
            computed |= storages
        if reads & derived or (is_given and any(y.place.is_float for y in step.writes)):
            derived |= storages
    return inputs


def _cut(log: Log, kernel: Side, reference: Side) -> tuple[dict[Step, list[Value]], set[Step]]:
    """The steps that a replay needs, and all the steps that count as inputs."""
    proper = [step for step in kernel.steps if step.is_opaque or step.stack.wrapper]
    blind = [step for step in kernel.own if _is_blind(step)]
    if proper or blind:
        reached = _in_reach(log, reference, blind) if blind else []
        inputs = _inputs(reference, kernel, behind(log, steps=proper + reached), True)
        inputs |= {step for step in reference.steps if blind and step.origin is Origin.DRAW}
        if not blind and not any(step.reads_floats and not step.is_move for step in kernel.steps):
            # It has ignored its inputs, as a backward pass that returns zeros does.
            inputs |= {step for step in reference.steps if not step.reads}
        return behind(log, [reference.value], ends=inputs), inputs
    # A kernel in plain PyTorch may begin as the reference does, or even be the same throughout.
    # Then cut earlier, so that something is left.
    sources = [step for step in kernel.steps if not step.reads]
    for given, twins in ((kernel.steps, True), (kernel.steps, False), (sources, True)):
        inputs = _inputs(reference, kernel, given, twins)
        steps = behind(log, [reference.value], ends=inputs)
        if any(step.is_arithmetic for step in steps if step not in inputs):
            break
    return steps, inputs


def _draws_for_itself(steps: Iterable[Step], inputs: set[Step], comparison: Comparison) -> bool:
    """Whether one line of the test both draws and computes from the inputs, as with a dropout.
    Any other draw is an input, even if the kernel forgets to use it."""

    def line_of(step: Step) -> tuple[stack.Call, ...]:
        depth = len(step.stack.calls) - len(stack.beyond(step.stack, comparison.stack))
        return step.stack.calls[:depth]

    derived: set[Storage] = set()
    drawing, computing = set(), set()
    for step in steps:
        if step in inputs or any(x.storage in derived for x in step.reads):
            derived.update(y.place.storage for y in step.writes)
            if step.is_arithmetic and step not in inputs:
                computing.add(line_of(step))
        if step.origin is Origin.DRAW and step not in inputs:
            drawing.add(line_of(step))
            if step.reads_floats:
                return True
    return bool(drawing & computing)


def _require_a_reference(
    steps: dict[Step, list[Value]], inputs: set[Step], kernel: Side, comparison: Comparison
) -> None:
    own = [step for step in steps if step not in inputs]
    used = [step for step in steps if step in inputs]
    computes = any(step.is_arithmetic for step in own)
    for step in own:
        if step.is_opaque or step.origin is Origin.OUTSIDE:
            raise Unjudged(f"the expected values come from {step.name}, which cannot be replayed")
    is_kernel_stored = not any(
        step.is_arithmetic or step.is_opaque or _is_blind(step) for step in kernel.steps
    )
    is_reference_stored = not computes and any(step.origin is Origin.GIVEN for step in own)
    if (is_kernel_stored or is_reference_stored) and not used:
        raise Unjudged("one side holds stored values, such as golden ones: no op computed them")
    if is_kernel_stored and not computes:
        raise Unjudged("no op of the test computed either side")
    if not used:
        raise Unjudged("the two sides have no input in common")
    if not computes and any(step.is_opaque for step in used):
        raise Unjudged("the expected values are the kernel's own")
    if _draws_for_itself(steps, inputs, comparison):
        raise Unjudged("the reference draws random numbers that the kernel was not given")


def _is_the_tests(step: Step, comparison: Comparison) -> bool:
    return not step.stack.wrapper and not stack.beyond(step.stack, comparison.stack)


def _casts_for_the_kernel(kernel: Side, comparison: Comparison) -> dict[Storage, torch.dtype]:
    """Inputs that the test itself rounds for the kernel, though it gives the reference all bits."""
    casts = {}
    for step in kernel.own:
        if step.name in ("_to_copy", "copy_", "to") and _is_the_tests(step, comparison):
            x, y = step.reads[0], step.writes[0].place
            if x.is_float and y.is_float and y.dtype.itemsize < x.dtype.itemsize:
                casts[x.storage] = y.dtype
    return casts


def _before_widening(
    log: Log, side: Side, comparison: Comparison, types: set[torch.dtype]
) -> Tensor:
    """Undoes a widening before the comparison. One inside the kernel stays, since a kernel that
    rounds to a type that its reference never uses must not be excused for it."""
    y = side.value.tensor()
    tail = last_steps(log, side.value, side.steps)
    for step in (step for step in side.steps if step in tail and step.is_move):
        for x in step.reads:
            is_narrower = x.dtype.is_floating_point and x.dtype.itemsize < y.dtype.itemsize
            if is_narrower and (x.dtype in types or _is_the_tests(step, comparison)):
                narrow = y.to(x.dtype)
                if torch.equal(narrow.to(y.dtype).nan_to_num(), y.nan_to_num()):
                    y = narrow
    return y


def _stops_short_of_double(kernel: Side) -> bool:
    """A test may scale a kernel's result in f64, which must not hold the kernel to that type."""
    proper = (step for step in kernel.own if step.is_opaque or step.stack.wrapper)
    types = {y.place.dtype for step in proper for y in step.writes if y.place.is_float}
    return bool(types) and not types & {torch.float64, torch.complex128}


def _name_of(kernel: Side) -> str:
    steps = kernel.own[::-1] or [*kernel.steps][::-1]
    opaque = (step.name for step in steps if step.is_opaque or _is_blind(step))
    wrappers = (step.stack.wrapper for step in steps if step.stack.wrapper)
    return next(opaque, None) or next(wrappers, "plain PyTorch")


def _has_overwritten_the_input(log: Log, kernel: Side, reference: Side) -> bool:
    """Then the reference starts from the kernel's result."""
    if any(step.computes for step in kernel.own) or not any(s.computes for s in reference.own):
        return False
    last = last_steps(log, kernel.value, kernel.steps)
    read = behind(log, [reference.value], ends=last, only_floats=True)
    return any(step.computes and step.is_in_place and step in read for step in last)


def recover(log: Log, comparison: Comparison) -> Recovered:
    if not comparison.sides:
        raise Unjudged(comparison.reason)
    kernel, reference = kernel_and_reference(log, comparison)
    if _has_overwritten_the_input(log, kernel, reference):
        raise ProvesNothing("the kernel overwrote its input before the reference read it")
    steps, inputs = _cut(log, kernel, reference)
    _require_a_reference(steps, inputs, kernel, comparison)
    shapes = [[n for n in side.value.place.shape if n != 1] for side in (kernel, reference)]
    if shapes[0] != shapes[1]:
        raise Unjudged("the two sides differ in shape")
    casts = _casts_for_the_kernel(kernel, comparison)
    function = Replay(steps, inputs, reference.value, casts)
    actual, expected = (
        _before_widening(log, side, comparison, function.types) for side in (kernel, reference)
    )
    actual = actual.reshape(expected.shape)
    if actual.dtype == torch.float64 and _stops_short_of_double(kernel):
        actual = actual.float()
    keys = {_twin_key(step) for step in inputs}
    shared = inputs | {step for step in kernel.own if _twin_key(step) in keys}
    # The reference may read a mask that the kernel's last launch also gave.
    shared -= {step for step in last_steps(log, kernel.value, kernel.steps) if step.is_opaque}
    return Recovered(
        kernel=_name_of(kernel),
        is_kernel_first=kernel.value is comparison.sides[0],
        actual=actual,
        expected=expected,
        reference=function,
        shared=shared,
        kernel_value=kernel.value,
        own=[step for step in kernel.steps if step not in shared],
        casts=set(casts.values()),
    )
