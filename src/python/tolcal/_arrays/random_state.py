"""The one way to save random state."""

import pickle
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._binding.views import is_tensor
from .held import held_by
from .random_generators import Generator, as_generator, global_generators


def generators_held_by(*holders: object) -> list[Generator]:
    return list(filter(None, (as_generator(x) for _, x in held_by(holders))))


def _digest(state: Any) -> int:
    return zlib.crc32(bytes(state.tolist()) if is_tensor(state) else pickle.dumps(state))


class RandomState:
    """Of every global generator, and of those given, at one time."""

    def __init__(self, own: list[Generator] | None = None) -> None:
        self.saved = [(each, each.get_state()) for each in (*global_generators(), *(own or ()))]

    def restore(self) -> None:
        for generator, state in self.saved:
            generator.set_state(state)

    def has_advanced(self) -> bool:
        return any(_digest(each.get_state()) != _digest(state) for each, state in self.saved)

    def start_stream(self, stream: int) -> None:
        """Gives every generator other numbers, which depend on the saved state and on `stream`."""
        for generator, state in self.saved:
            generator.seed((_digest(state) * 0x9E3779B97F4A7C15 + stream * 0x632BE59B) % 2**63)

    def __enter__(self) -> "RandomState":
        return self

    def __exit__(self, *_: object) -> None:
        self.restore()


@contextmanager
def same_random_numbers(*holders: object) -> Iterator[None]:
    """Whatever runs next draws the numbers that were drawn inside: from the global generators, and
    from those that `holders` hold."""
    with RandomState(generators_held_by(*holders)):
        yield
