"""The comparisons of one test, as they are made."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arrays.copies import Layout
from .._arrays.kinds import is_jax
from .._binding.views import is_tensor
from . import stack
from .appraisal import glance_at
from .assertions import assertion_of
from .comparison import BY_HAND, Comparison, Tolerances
from .sample import NOT_SAMPLED, is_sampled_turn

if TYPE_CHECKING:
    from .follow import Follower
    from .steps import Step

Turn = tuple[tuple[str, int], ...]  # the files and lines that led to a comparison
TolerancesOf = Callable[[Any, Any], Tolerances | None]

# Where a comparison by hand has been seen, so that it is still counted when nothing is logged.
_by_hand: set[tuple[str, int, int]] = set()


def is_array(x: object) -> bool:
    return is_tensor(x) or isinstance(x, np.ndarray) or is_jax(x)


def holds_arrays(x: object) -> bool:
    if isinstance(x, Mapping):
        return True
    return isinstance(x, list | tuple) and any(is_array(y) or holds_arrays(y) for y in x)


def _is_float(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return bool(x) and _is_float(x[0])
    if is_array(x) or isinstance(x, np.generic):
        return "float" in str(x.dtype) or "complex" in str(x.dtype)
    return isinstance(x, float | complex)


def pairs_in(first: Any, second: Any) -> Iterator[tuple[Any, Any]]:
    """The pairs of floats in two trees."""
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        for key in first:
            yield from pairs_in(first[key], second.get(key))
    elif holds_arrays(first) and isinstance(second, list | tuple):
        for pair in zip(first, second, strict=False):
            yield from pairs_in(*pair)
    elif _is_float(first) or _is_float(second):
        yield first, second


def _are_one_array(first: Any, second: Any) -> bool:
    if not is_array(first) or not is_array(second) or 0 in first.shape:
        return False
    if first is second or is_jax(first) or is_jax(second):
        return first is second
    x, y = Layout.of(first), Layout.of(second)
    return bool(x.address) and (x.address, x.shape, x.strides) == (y.address, y.shape, y.strides)


class Notebook:
    def __init__(self, follower: "Follower | None", sample_size: int | None) -> None:
        self.follower, self.sample_size = follower, sample_size
        self.comparisons: list[Comparison] = []
        self.is_followed = True  # or else the follower rests throughout
        self.turns: Counter[Turn] = Counter()
        self.last: Turn = ()
        self.following: dict[Turn, Turn] = {}  # what came after each, the last time
        self.last_line = 0  # the test's furthest that has made a comparison

    def paused(self) -> AbstractContextManager[None]:
        return self.follower.paused() if self.follower else nullcontext()

    def _glance(self, comparison: Comparison, first: Any, second: Any) -> None:
        with suppress(Exception), ExitStack() as quietly:  # as for sparse tensors, or unlike shapes
            if self.follower:
                quietly.enter_context(self.follower.unobserved())
            quietly.enter_context(np.errstate(all="ignore"))
            comparison.is_one_array |= _are_one_array(first, second)
            comparison.glance = glance_at(first, second, comparison.tolerances)

    def _take_sides(self, comparison: Comparison, first: Any, second: Any) -> None:
        if follower := self.follower:
            from .operands import take_sides

            if follower.is_resting and (is_tensor(first) or is_tensor(second)):
                comparison.reason = NOT_SAMPLED
            if self.is_followed:
                arguments = follower.log, comparison, first, second, follower.is_resting
                follower.attempt_unobserved(take_sides, *arguments)
            comparison.reason = follower.failure or comparison.reason

    def prepare(
        self, name: str, pairs: list[tuple[Any, Any]], tolerances: TolerancesOf
    ) -> list[Comparison]:
        """Takes the sides' values. Nothing is noted until `add`."""
        here, made = stack.current(), []
        for pair in pairs if here.calls else ():
            made.append(Comparison(here, name, tolerances(*pair)))
            self._glance(made[-1], *pair)
            self._take_sides(made[-1], *pair)
        if self.follower:
            self.follower.log.exports.clear()
        return made

    def add(self, comparisons: list[Comparison]) -> None:
        if not comparisons:
            return
        turn = tuple((call.code.co_filename, call.line) for call in comparisons[0].stack.calls)
        self.turns[turn] += 1
        for comparison in comparisons:
            comparison.is_sampled = is_sampled_turn(self.turns[turn], self.sample_size)
        self.comparisons += comparisons
        self.following[self.last], self.last = turn, turn
        self.last_line = max(self.last_line, turn[0][1])
        if self.follower and self.is_followed:
            self._rest_or_wake(self.follower)

    def _rest_or_wake(self, follower: "Follower") -> None:
        """A loop of light ops is followed only up to a comparison that will be in the sample."""
        coming = self.following.get(self.last)
        is_wanted = not coming or is_sampled_turn(self.turns[coming] + 1, self.sample_size)
        if is_wanted or not follower.log.is_light:
            follower.wake()
        else:
            follower.rest((stack.project_frames()[-1], self.last_line))

    def _find_by_hand(self, follower: "Follower", reader: "Step") -> Comparison | None:
        from .by_hand import comparison_of, difference_behind

        found = difference_behind(follower.log, reader)
        assertion = found and assertion_of(stack.project_frames(), "item float")
        if not found or not assertion:
            return None
        comparison = comparison_of(follower.log, found, assertion, reader.stack)
        if comparison and comparison.sides:
            self._glance(comparison, *(side.tensor() for side in comparison.sides))
        return comparison

    def on_scalar(self, reader: "Step | None") -> None:
        """The test has read a tensor's one value. There is no step if nothing is being logged."""
        follower = self.follower
        assert follower
        comparison = reader and follower.attempt(self._find_by_hand, follower, reader)
        is_unlogged = follower.is_resting or follower.failure
        if not (comparison or (is_unlogged and _by_hand)) or not (frames := stack.project_frames()):
            return
        spot = frames[0].f_code.co_filename, frames[0].f_lineno, frames[0].f_lasti
        if comparison:
            _by_hand.add(spot)
            self.add([comparison])
        elif spot in _by_hand:
            reason = follower.failure or NOT_SAMPLED
            self.add([Comparison(stack.current(), BY_HAND, None, reason=reason)])
