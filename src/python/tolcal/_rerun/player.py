"""Playing a tape, on its own device."""

import math
from collections.abc import Callable

import torch

from .formats import without_autocast
from .rule import Kind
from .slices import Segment, Slice, in_segments
from .tape import Place, Step, Storage, Tape, with_parts
from .trials import Trial
from .values import Value, laid_out, read, written

Memory = dict[Storage, Value]
Tick = Callable[[int], None]  # is told how many values a step has computed

TEMPORARIES = 3  # of a result's size, that its step needs while it runs


def _bytes_of(step: Step, reruns: int) -> int:
    """That its results hold."""
    size = sum(y.storage.size for y in step.outputs if y)
    if step.role.kind is Kind.CAST:  # it shares its operand's memory
        return 0
    if not step.dtype.is_floating_point:
        return size * step.dtype.itemsize * (1 + reruns * step.role.varies)
    if not step.role.varies:
        is_moved = step.role.kind in (Kind.EXACT, Kind.FILL, Kind.WRITE)
        return size * (step.dtype.itemsize if is_moved else 8)
    return size * (8 + reruns * (4 if step.role.gives_coarse else 8))


def _room_for(part: Value, size: int) -> Value:
    reruns = None if part.reruns is None else part.reruns.new_empty(len(part.reruns), size)
    return Value(part.exact.new_empty(size), reruns)


def _put(room: Value, part: Value) -> None:
    room.exact[: len(part.exact)] = part.exact
    if room.reruns is not None and part.reruns is not None:
        room.reruns[:, : len(part.exact)] = part.reruns


def _shifted(x: Value, by: int) -> Value:
    return Value(x.exact[by:], None if x.reruns is None else x.reruns[:, by:])


class Program:
    """Steps in the order in which they are played. Each value is freed after its last use."""

    def __init__(self, steps: list[Step], kept: set[Storage]) -> None:
        self.parts = in_segments(steps)
        self.last_use: dict[Storage, Step | Segment | None] = {
            x.storage: part for part in self.parts for x in part.inputs
        }
        self.last_use.update(dict.fromkeys(kept))
        # A write may take over the memory of one before it, unless a cast may share that.
        self.spare = {step.result.storage for step in steps if step.rule.kind is Kind.WRITE}
        self.spare -= {x.storage for s in steps if s.rule.kind is Kind.CAST for x in s.inputs}
        self._slices: dict[tuple[int, int], tuple[Slice, Program]] = {}

    def _slice(self, segment: Segment, count: int) -> tuple[Slice, "Program"]:
        key = id(segment), count
        if key not in self._slices:
            piece = segment.slice(count)
            kept = {part for x, part in piece.parts.items() if x in self.last_use}
            self._slices[key] = piece, Program(piece.steps, kept)
        return self._slices[key]

    def _write(self, step: Step, memory: Memory) -> None:
        old, part = step["into"].storage, step["values"]
        is_spare = old in self.spare and self.last_use[old] is step and part.storage is not old
        new = written(memory[old], step["place"], read(memory[part.storage], part), is_spare)
        memory[step.result.storage] = new

    def _play_step(self, step: Step, memory: Memory, trial: Trial) -> None:
        arguments = with_parts(step.arguments, Place, lambda x: read(memory[x.storage], x))
        for place, y in zip(step.outputs, trial.run(step, arguments), strict=True):
            if place and y and place.storage in self.last_use:
                memory[place.storage] = laid_out(y, place)

    def _play_segment(self, segment: Segment, memory: Memory, trial: Trial, tick: Tick) -> None:
        most = segment.units_in_a_slice()
        outside = {x.storage: memory[x.storage] for x in segment.inputs}
        for first in range(0, segment.units, most):
            piece, program = self._slice(segment, min(most, segment.units - first))
            own = outside | {
                window: _shifted(memory[storage], first * stride)
                for window, (storage, stride) in piece.windows.items()
            }
            program.play(own, trial, tick)
            for x in segment.made & self.last_use.keys():
                part, start = own[piece.parts[x]], x.size // segment.units * first
                if not first:
                    memory[x] = _room_for(part, x.size)
                _put(_shifted(memory[x], start), part)

    def play(self, memory: Memory, trial: Trial, tick: Tick) -> None:
        for part in self.parts:
            if isinstance(part, Segment):
                self._play_segment(part, memory, trial, tick)
            else:
                if part.rule.kind is Kind.WRITE:
                    self._write(part, memory)
                else:
                    self._play_step(part, memory, trial)
                tick(part.result.storage.size)
            for x in part.inputs:
                if self.last_use[x.storage] is part:
                    memory.pop(x.storage, None)

    def peak(self, reruns: int) -> tuple[int, Step | None]:
        """The most bytes that are held at once, and the step that holds most of them."""
        live: dict[Storage, tuple[int, Step | None]] = {}
        peak: tuple[int, Step | None] = 0, None
        for part in self.parts:
            if isinstance(part, Segment):
                made = [s for s in part.steps if s.result.storage in self.last_use]
                working = self._slice(part, part.units_in_a_slice())[1].peak(reruns)
            else:
                made = [part]
                is_computed = part.role.varies and part.rule.kind is not Kind.WRITE
                working = (TEMPORARIES - 1) * _bytes_of(part, reruns) * is_computed, part
            live.update({s.result.storage: (_bytes_of(s, reruns), s) for s in made})
            total = working[0] + sum(size for size, _ in live.values())
            if total > peak[0]:
                peak = total, max(working, *live.values(), key=lambda held: held[0])[1]
            for x in part.inputs:
                if self.last_use[x.storage] is part:
                    live.pop(x.storage, None)
        return peak


class Player:
    def __init__(self, tape: Tape) -> None:
        """The tape has been planned."""
        self.tape = tape
        self.program = Program(tape.steps, {y.storage for y in tape.outputs})
        self.values_computed = sum(step.result.storage.size for step in tape.steps)
        read_in_all = sum(math.prod(x.shape) for step in tape.steps for x in step.inputs)
        self.cost = self.values_computed + read_in_all

    def play(self, trial: Trial, tick: Tick = lambda _: None) -> list[Value]:
        used = self.program.last_use
        memory = {
            storage: trial.given(storage, Value(x.to(storage.device)))
            for storage, x in self.tape.given.items()
            if storage in used
        }
        with torch.no_grad(), without_autocast(self.tape.device()):
            self.program.play(memory, trial, tick)
        return [read(memory[y.storage], y) for y in self.tape.outputs]
