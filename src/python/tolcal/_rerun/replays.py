"""Playing a tape with a suspect's real roundings, to see if a kernel's errors appear."""

import math
from dataclasses import dataclass, replace

import torch

from .formats import in_tf32
from .operands import exact_of
from .plan import HAS_NO_ERROR
from .rule import Arguments, Kind
from .tape import Place, Step, Storage, Tape
from .trials import Outputs, Trial
from .values import Value, read, written

MOST_BLOCKS = 1 << 12  # of one sum, each of which is a call of its own


@dataclass(frozen=True)
class Site:
    """Where a kernel might round further than the function does: inputs, or a step's result."""

    text: str
    inputs: tuple[Place, ...] = ()
    step: int = -1


def sites_of(tape: Tape) -> list[Site]:
    """The likeliest come first: the inputs, and then the values that go into products."""
    read = {x.storage for step in tape.steps for x in step.inputs}
    wide = [x for x in tape.given if x in read and x.dtype.is_floating_point]
    wide = [x for x in wide if x.dtype.itemsize >= 4 and x.size > 1]
    named = tape.arguments.items()
    sites = [Site(f"the input {name}", (x,)) for name, x in named if x.storage in wide]
    if wide and (len(sites) != 1 or len(wide) > 1):
        sites.insert(0, Site("the inputs", tuple(map(Place.whole, wide))))
    factors = {step[name].storage for step in tape.steps for name in step.rule.factors}
    steps = [s for s in tape.steps if s.role.kind not in HAS_NO_ERROR and s.dtype.itemsize >= 4]
    steps.sort(key=lambda s: (s.result.storage not in factors, -s.result.storage.size, -s.number))
    return sites + [Site(f"the result of {step.line}", step=step.number) for step in steps]


class Replay(Trial):
    """With the function's own roundings. The judge makes the last one."""

    def unrounded(self, step: Step, arguments: Arguments) -> Outputs:
        return super().run(step, arguments)

    def run(self, step: Step, arguments: Arguments) -> Outputs:
        results = self.unrounded(step, arguments)
        if step.role.kind in HAS_NO_ERROR or step.role.is_final or step.dtype.itemsize >= 4:
            return results
        return [y and Value(y.exact.to(step.dtype).double()) for y in results]


class ExtraCast(Replay):
    def __init__(self, site: Site, narrow: torch.dtype) -> None:
        self.site, self.narrow = site, narrow

    def given(self, storage: Storage, x: Value) -> Value:
        for place in self.site.inputs:
            if place.storage is storage:
                rounded = read(x, place).exact.to(self.narrow).to(place.dtype)
                is_expanded = 0 in place.strides
                target = replace(place, index=place.offsets()) if is_expanded else place
                x = written(x, target, Value(rounded), is_spare=False)
        return x

    def unrounded(self, step: Step, arguments: Arguments) -> Outputs:
        results = super().unrounded(step, arguments)
        if step.number != self.site.step:
            return results
        return [y and Value(y.exact.to(self.narrow).double()) for y in results]


class InTf32(Replay):
    def __init__(self, truncates: bool) -> None:
        self.truncates = truncates

    def unrounded(self, step: Step, arguments: Arguments) -> Outputs:
        if step.role.kind is Kind.SUM and step.dtype == torch.float32:
            cut = {n: Value(in_tf32(arguments[n].exact, self.truncates)) for n in step.rule.factors}
            arguments = arguments | cut
        return super().unrounded(step, arguments)


@dataclass
class InParts(Replay):
    """Each sum has `split_k` parts that are rounded, or else blocks of `block` terms."""

    narrow: torch.dtype
    split_k: int
    block: int
    rounds_total: bool

    def _length(self, step: Step) -> int:
        """Of a part; 0 if the step is no sum that has two or more."""
        if step.role.kind is not Kind.SUM or not step.rule.stretches:
            return 0
        n = step.rule.stretches.count(step)
        length = self.block or math.ceil(n / self.split_k)
        return length if length < n <= MOST_BLOCKS * length else 0

    def bears_on(self, tape: Tape) -> bool:
        return any(map(self._length, tape.steps))

    def unrounded(self, step: Step, arguments: Arguments) -> Outputs:
        length, stretches = self._length(step), step.rule.stretches
        if not length or not stretches:
            return super().unrounded(step, arguments)
        total, exact = None, exact_of(arguments)
        for part in stretches.sums(step, exact, length):
            part = part.to(self.narrow).double() if self.split_k else part
            total = part if total is None else total + part
            total = total.to(self.narrow).double() if self.rounds_total else total
        assert total is not None
        return [Value(stretches.result(step, exact, total))]
