"""Playing a tape in double, on its own device."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .._torch.kinds import Kind
from .._torch.precision import in_double, in_tf32
from .._torch.record import Place, Step, Tape
from .assumptions import Assumptions
from .noise import Noise
from .origins import factors_of
from .runners import Arguments, Exact, Rounded, Runner, runner_for


def _needed_steps(tape: Tape) -> list[Step]:
    wanted = {y.storage for y in tape.outputs}
    needed = []
    for step in reversed(tape.steps):
        if any(y and y.storage in wanted for y in step.outputs):
            needed.append(step)
            wanted.update(x.storage for x in step.inputs)
    return needed[::-1]


def _final_steps(tape: Tape, steps: list[Step], stored: list[torch.dtype | None]) -> set[Step]:
    """Those whose results are only moved on their way to outputs of their own type."""
    used = {y.storage for y, dtype in zip(tape.outputs, stored, strict=True) if y.dtype != dtype}
    final = set()
    for step in reversed(steps):
        if not any(y and y.storage in used for y in step.outputs):
            final.add(step)
        types = {x.dtype for x in (*step.inputs, *step.outputs) if x and x.dtype.is_floating_point}
        only_moves = (
            step.kind in (Kind.EXACT, Kind.CAST)
            and len(types) == 1
            and all(y and y.dtype in types for y in step.outputs)
        )
        if step not in final or not only_moves:
            used.update(x.storage for x in step.reads)
    return final


class Player:
    def __init__(self, tape: Tape, stored: list[torch.dtype | None]) -> None:
        """`stored` is the type of each of the kernel's outputs."""
        self.tape = tape
        steps = _needed_steps(tape)
        final = _final_steps(tape, steps, stored)
        varying = set(tape.written)
        self.runners = []
        for step in steps:
            runner = runner_for(step, step in final, any(x.storage in varying for x in step.inputs))
            touched = {x.storage for x in (*step.inputs, *step.outputs) if x}
            runner.may_share = isinstance(runner, Exact) and not touched & tape.written
            runner.varies |= bool(touched & tape.written)
            self.runners.append(runner)
            varying.update(y.storage for y in step.outputs if y and runner.varies)
        self.last_use = {x.storage: step for step in steps for x in step.inputs}
        for y in tape.outputs:
            self.last_use.pop(y.storage, None)
        self.memory: dict[int, Tensor] = {}
        # What no rerun changes is evaluated once; of that, reruns need these storages.
        read = [x for r in self.runners if r.varies for x in r.step.inputs] + tape.outputs
        self.needed = {x.storage for x in read} - varying
        self.settled: dict[int, Tensor] = {}

    def _read(self, place: Place) -> Tensor:
        base, own = self.memory[place.storage], self.tape.storages[place.storage].dtype
        if place.dtype != own:  # the function looks at the bits as another type
            base = base.to(own).view(torch.uint8).view(place.dtype)
        return place.within(base)

    def _write(self, step: Step, place: Place, y: Tensor) -> None:
        storage = self.tape.storages[place.storage]
        if step.name == "copy_":
            if place.dtype != storage.dtype:
                raise NotImplementedError(
                    "tolcal cannot rerun a write through a view of another type"
                )
        elif tuple(y.shape) != place.shape:
            raise NotImplementedError(f"the shape of {step.op}'s result depends on rounding")
        elif y.stride() == place.strides and y.numel() == storage.size and not place.offset:
            self.memory[place.storage] = y.as_strided((storage.size,), (1,))
            return
        else:
            self.memory[place.storage] = y.new_zeros(storage.size)
        place.within(self.memory[place.storage]).copy_(y)

    def _play(
        self, run: Callable[[Runner, Arguments], list[Any]], only_varying: bool = False
    ) -> list[Tensor]:
        self.memory = {
            number: in_double(x).clone() if number in self.tape.written else x
            for number, x in self.tape.given.items()
        }
        self.memory.update(self.settled if only_varying else {})
        for runner in (r for r in self.runners if r.varies or not only_varying):
            step = runner.step
            results = run(runner, tree_map_only(Place, self._read, (step.args, step.kwargs)))
            for place, y in zip(step.outputs, results, strict=True):
                if place:
                    self._write(step, place, y)
                    if place.storage in self.needed:
                        self.settled.setdefault(place.storage, self.memory[place.storage])
            for x in step.inputs:
                if self.last_use.get(x.storage) is step:
                    self.memory.pop(x.storage, None)
        return [in_double(self._read(y)) for y in self.tape.outputs]

    def reference(self, assumptions: Assumptions) -> list[Tensor]:
        return self._play(lambda runner, arguments: runner.reference(arguments, assumptions))

    def noisy(self, noise: Noise) -> list[Tensor]:
        return self._play(lambda runner, arguments: runner.noisy(arguments, noise), True)

    def sites(self) -> list[Runner]:
        """The steps whose results a kernel might round further than the function does."""
        return [r for r in self.runners if isinstance(r, Rounded) and r.dtype.itemsize >= 4]

    def replay(self, site: Runner, narrow: torch.dtype) -> list[Tensor]:
        def run(runner: Runner, arguments: Arguments) -> list[Any]:
            results = runner.replay(arguments)
            if runner is site:
                return [y if y is None else y.to(narrow).double() for y in results]
            return results

        return self._play(run)

    def replay_in_tf32(self, truncates: bool) -> list[Tensor]:
        def run(runner: Runner, arguments: Arguments) -> list[Any]:
            step = runner.step
            if step.kind is not Kind.PRODUCT or step.dtype != torch.float32:
                return runner.replay(arguments)
            factors = factors_of(step)
            args = tuple(
                in_tf32(x, truncates) if isinstance(place, Place) and place in factors else x
                for place, x in zip(step.args, arguments[0], strict=True)
            )
            return Runner.meaning(runner, (args, arguments[1]))

        return self._play(run)
