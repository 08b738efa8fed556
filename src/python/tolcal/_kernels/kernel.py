"""Calling the kernel under test: in the same guarded buffers each time, and on fresh memory."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from .._arrays.copies import Buffers
from .._arrays.kinds import is_array, kept
from .._arrays.random_state import RandomState, generators_held_by
from .._arrays.trees import Path, named_outputs, paired_with
from .inputs import Inputs, Values, name_of
from .state import State, arrays_in, changed_paths


@dataclass(frozen=True)
class Result:
    outputs: dict[str, Any]  # each a copy, or None
    state: dict[str, Any]
    overrun: str = ""
    changed: Sequence[Path] = ()  # the inputs that it wrote to
    aliased: Sequence[str] = ()  # the outputs that lie in an input's memory


class Kernel:
    def __init__(
        self, function: Callable[..., Any], holders: Sequence[object], inputs: Inputs, poison: bool
    ) -> None:
        self.function, self.holders, self.inputs, self.poison = function, holders, inputs, poison
        self.generators = generators_held_by(*holders)
        self.buffers: Buffers | None = None

    def _buffers_for(self, values: Values) -> Buffers:
        if self.buffers is None or self.buffers.layouts is not values.layouts:
            self.buffers = Buffers(values.layouts, is_guarded=True)
        return self.buffers

    def call(self, values: Values, state: State, run: int = 0, stream: int = 0) -> Result:
        """Stream 0 is the random numbers that the reference is given too. Each other is a fresh
        one. Runs 0 and 1 have a guard pattern each, and later ones are not looked at."""
        buffers, is_watched = self._buffers_for(values), run <= 1
        args, kwargs = self.inputs.arguments(buffers.filled(values.arrays, run == 1), values)
        fresh = None
        with state.put_back(0):
            with RandomState(self.generators) as random, ExitStack() as surroundings:
                if stream:
                    random.start_stream(stream)
                if self.poison and "torch" in sys.modules:
                    from .._torch.api import FreshMemory

                    fresh = FreshMemory(run == 1, is_watched)
                    surroundings.enter_context(fresh.watching())
                outputs = named_outputs(self.function(*args, **kwargs))
            written = {name: kept(y) for name, y in state.read((args, kwargs), 0).items()}
        copies = {name: None if y is None else kept(y) for name, y in outputs.items()}
        if not is_watched:
            return Result(copies, written)
        spoilt = [
            f"output {name}".strip()
            for name, y in outputs.items()
            if fresh and fresh.has_overrun(y)
        ]
        if (i := buffers.overrun()) is not None:
            spoilt.append(self.inputs.name(i))
        before = arrays_in(self.inputs.arguments(values.arrays, values))
        aliased = [name for name, y in outputs.items() if is_array(y) and buffers.holds(y)]
        return Result(
            copies, written, ", ".join(spoilt), changed_paths(before, (args, kwargs)), aliased
        )


def in_order(result: Result, layout: dict[str, Any], state: State) -> list[Any]:
    """Its outputs, as the first call named them, and then its state."""
    outputs = paired_with(layout, result.outputs)
    return [*outputs.values(), *(result.state[name] for name in state.names())]


def changed_by_it_alone(result: Result, state: State) -> str:
    return ", ".join(
        name_of(path) for path in result.changed if path not in (*state.paths, *state.returned)
    )
