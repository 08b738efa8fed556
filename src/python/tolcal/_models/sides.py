"""One call of a module, as a kernel and a reference for the judge.

Both are functions of the call's activations and of its children's results, which are replayed. Both
give the module's results, what it hands to each child, and any state that it changes. So only the
module's own code is judged.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._arrays.kinds import have_same_bits
from .._arrays.trees import Path, dotted, map_leaves, paths_and_leaves
from .._torch import private
from .arguments import Arguments, is_leaf, is_stateful, kind_of, tensors_in, with_tensors
from .modules import Call, ModuleState, standing_in
from .rehearsal import Like

# A mask's fill is the least number of its type, and so differs between the sides. This is half of
# f16's.
MASKED = -(2.0**15)
# A stack of layers passes each result on untouched. Where it does more, so many layers show how.
MOST_HANDED_OVER = 32


class Diverges(Exception):
    """The sides differ in what they do, as when one calls a child otherwise than the other."""


@dataclass
class Replayed:
    """One call of a child, on one side."""

    results: Any  # with a Like for each tensor
    sources: dict[Path, str]  # the input that each of those takes its values from
    shape: torch.Size | None  # of its first argument


@dataclass
class Side:
    module: nn.Module
    arguments: Arguments  # with a Like for each activation
    sources: dict[Path, str]
    children: dict[str, tuple[nn.Module, list[Replayed]]]
    state: ModuleState  # from before the call, of the modules whose code runs
    buffers: list[tuple[str, nn.Module, str]]  # that it changes: a name, the owner, its own name
    rewritten: set[int]  # the ids of the tensors in its caches that the call writes in place
    surroundings: list[Callable[[], AbstractContextManager[Any]]] = field(default_factory=list)
    parameters: dict[str, tuple[nn.Module, str, Like]] = field(default_factory=dict)  # as inputs
    select: Callable[[Tensor], Tensor] | None = None  # the part of its result that is judged
    wanted: list[str] | None = None  # the outputs that are judged

    def _replay(
        self,
        path: str,
        inputs: dict[str, Tensor],
        outputs: dict[str, Any],
        made: Counter[str],
        passed: dict[int, Any],
        /,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        child, calls = self.children[path]
        number = made[path]
        made[path] += 1
        given = Arguments(child, args, kwargs).leaves
        first = given.get((0,))
        if number >= len(calls) or (
            isinstance(first, Tensor) and calls[number].shape not in (None, first.shape)
        ):
            raise Diverges(f"the two call {path} on other shapes, or not as often")
        label = path if len(calls) == 1 else f"{path}#{number}"
        for name, x in given.items():
            if kind_of(x):
                outputs[f"argument {dotted(name)} of {label}"] = _handed_over(x, passed)
        named = iter(paths_and_leaves(calls[number].results, is_leaf))

        def result(like: Any) -> Any:
            source = calls[number].sources.get(next(named)[0] or (0,))
            if not isinstance(like, Like):
                return like
            return None if source is None else _marked(like(inputs[source]).clone(), source, passed)

        return map_leaves(result, calls[number].results, is_leaf)

    @contextmanager
    def _prepared(
        self, inputs: dict[str, Tensor], outputs: dict[str, Any], passed: dict[int, Any]
    ) -> Iterator[None]:
        made: Counter[str] = Counter()
        with ExitStack() as undo:
            undo.callback(self.state.restore)
            for path, (child, _) in self.children.items():
                replay: Call = partial(self._replay, path, inputs, outputs, made, passed)
                undo.enter_context(standing_in(child, partial(_instead, replay)))
            for source, (owner, name, like) in self.parameters.items():
                private.tensor_tables(owner)[0][name] = like(inputs[source])
            for _, owner, name in self.buffers:
                private.tensor_tables(owner)[1][name] = getattr(owner, name).clone()
            for surrounding in self.surroundings:
                undo.enter_context(surrounding())
            yield

    def _own_copy(self, x: Tensor) -> Tensor:
        return x.clone() if id(x) in self.rewritten else x

    def __call__(self, **inputs: Tensor) -> dict[str, Any]:
        outputs: dict[str, Any] = {}
        passed: dict[int, Any] = {}
        given = {}
        for name, x in self.arguments.leaves.items():
            if name in self.sources:
                given[name] = _marked(
                    x(inputs[self.sources[name]]).clone(), self.sources[name], passed
                )
            elif is_stateful(x):
                given[name] = with_tensors(x, self._own_copy)
        caches = {name: x for name, x in given.items() if name not in self.sources}
        before = {path: x for path, x in paths_and_leaves(self.arguments.leaves) if caches}
        args, kwargs = self.arguments.with_leaves(given)
        with self._prepared(inputs, outputs, passed):
            results = tensors_in(self.module(*args, **kwargs))
            state = {name: getattr(owner, own) for name, owner, own in self.buffers}
        for path, y in paths_and_leaves(caches):
            if kind_of(y) and y.numel() and y is not before.get(path):
                state[dotted((*path[0], *path[1:]))] = y
        named = {
            f"result {dotted(name)}": _handed_over(
                self.select(y) if self.select else y, passed, False
            )
            for name, y in results.items()
        }
        found = named | state | outputs
        return (
            found
            if self.wanted is None
            else {name: _as_tensor(found[name]) for name in self.wanted}
        )


@dataclass(frozen=True, eq=False)
class Untouched:
    """An input that is handed on as it came."""

    source: str
    tensor: Tensor


def _instead(replay: Call, _real: Call, /, *args: Any, **kwargs: Any) -> Any:
    return replay(*args, **kwargs)


def _marked(x: Tensor, source: str, passed: dict[int, Any]) -> Tensor:
    passed[id(x)] = Untouched(source, x), private.version_of(x)
    return x


def _handed_over(x: Tensor, passed: dict[int, Any], may_be_a_mask: bool = True) -> Any:
    is_mask = may_be_a_mask and x.is_floating_point() and x.itemsize > 1 and _is_a_mask(x)
    kept = x > MASKED if is_mask else x.clone()
    untouched, version = passed.get(id(x), (None, None))
    return (
        Untouched(untouched.source, kept)
        if untouched and version == private.version_of(x)
        else kept
    )


def _is_a_mask(x: Tensor) -> bool:
    with private.unwatched():
        is_masked = x <= MASKED
        return bool(is_masked.any()) and bool((is_masked | (x == 0)).all())


def _as_tensor(y: Any) -> Tensor:
    tensor: Tensor = y.tensor if isinstance(y, Untouched) else y
    return tensor


def choose_outputs(tested: dict[str, Any], reference: dict[str, Any]) -> list[str]:
    """Those that both sides give, and that they do not both pass on untouched."""
    chosen, handed_over = [], 0
    for name, y in tested.items():
        z = reference.get(name)
        if z is None or (
            isinstance(y, Untouched) and isinstance(z, Untouched) and y.source == z.source
        ):
            continue
        y, z = _as_tensor(y), _as_tensor(z)
        is_result = name.startswith("result")
        if is_result and y.shape != z.shape:
            raise Diverges(
                f"its {name} has the shape {list(y.shape)}, and the reference's {list(z.shape)}"
            )
        if y.shape != z.shape or kind_of(y) != kind_of(z) or not y.numel():
            continue
        if not y.is_floating_point() and have_same_bits(y.cpu(), z.cpu()):
            continue
        handed_over += not is_result
        if is_result or handed_over <= MOST_HANDED_OVER:
            chosen.append(name)
    return chosen


@contextmanager
def autocasting(states: list[tuple[str, torch.dtype | None]]) -> Iterator[None]:
    """For each type of device, the type to cast to, or None for no autocast."""
    with ExitStack() as stack:
        for device, dtype in states:
            stack.enter_context(
                torch.autocast(device, dtype, enabled=dtype is not None, cache_enabled=False)
            )
        yield
