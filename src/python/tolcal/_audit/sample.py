"""Which of a place's many cases are judged.

The sample depends only on the tests' names. A case outside it is judged too if it stands out, since
following it shows that for far less than a verdict costs.
"""

import zlib
from collections.abc import Hashable, Iterable
from typing import Any

NOT_SAMPLED = "it is outside the sample (tolcal_audit_sample)"
STANDS_OUT = (
    "it is outside the sample, but its sides differ more than any that were judged here: "
    "audit it with tolcal_audit_sample=all"
)

# Judging a cheap case takes up to 70 times as long as the case, so this share adds about as much
# again.
ONE_IN = 64
# A second draw of the same noise is seldom this much larger, and a suggestion has about that room.
OUTLIER_FACTOR = 2
# Logging this many light steps takes about as long as pytest does over a test.
FEW_STEPS = 16


def function_of(test: str) -> str:
    return test.partition("[")[0]


def is_sampled_turn(turn: int, size: int | None) -> bool:
    """Of a loop, from 1: the first ones, and then the powers of two."""
    return size is None or turn <= size or turn.bit_count() == 1


def _hash_of(test: str) -> int:
    return zlib.crc32(test.encode(errors="replace"))


def _types_of(item: Any) -> tuple[str, ...]:
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return tuple(str(x) for x in values if "dtype" in type(x).__name__.lower())


class Sample:
    def __init__(self, size: int | None) -> None:
        self.size = size
        self.left_out: set[str] = set()
        self.slow_to_follow: set[str] = set()  # test functions
        self.largest: dict[Hashable, float] = {}  # difference that was judged, by place and type
        self.covered: dict[Hashable, set[Hashable]] = {}  # the code that ran in those cases

    def choose(self, items: Iterable[Any]) -> None:
        """Some cases of each test function, for each type among its parameters."""
        groups: dict[Hashable, list[str]] = {}
        for item in items if self.size else ():
            groups.setdefault((function_of(item.nodeid), _types_of(item)), []).append(item.nodeid)
        for tests in groups.values():
            count = (self.size or 0) + len(tests) // ONE_IN
            self.left_out.update(sorted(tests, key=_hash_of)[count:])

    def follows(self, test: str) -> bool:
        return test not in self.left_out or function_of(test) not in self.slow_to_follow

    def note_cost(self, test: str, steps: int, is_light: bool) -> None:
        if is_light and steps > FEW_STEPS:
            self.slow_to_follow.add(function_of(test))

    def stands_out(self, key: Hashable, difference: float, code: set[Hashable]) -> bool:
        is_larger = not difference <= OUTLIER_FACTOR * self.largest.get(key, -1)
        return is_larger or not code <= self.covered[key]

    def note_judged(self, key: Hashable, difference: float, code: set[Hashable]) -> None:
        self.largest[key] = max(self.largest.get(key, 0), difference)
        self.covered.setdefault(key, set()).update(code)
