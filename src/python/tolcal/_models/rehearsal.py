"""Running each model once, to learn its calls. Nothing is kept that grows with a layer's width."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._arrays.random_state import RandomState
from .._arrays.trees import ATOMS, Path, map_leaves
from .arguments import Arguments, is_leaf, is_stateful, kind_of, tensors_in, with_tensors
from .modules import Call, ModuleState, standing_in
from .rankings import Rankings

SAMPLED = 512  # values of each output, which give its accumulated error to within a few percent


class Like:
    """Stands for a tensor or a cache that the tested model's call will supply."""

    def __init__(
        self, dtype: torch.dtype | None = None, device: torch.device | None = None
    ) -> None:
        self.dtype, self.device = dtype, device

    def __call__(self, x: Tensor) -> Tensor:
        """Converts that one."""
        return x.to(self.device, self.dtype if x.is_floating_point() or x.is_complex() else None)


@dataclass
class Rehearsed:
    kinds: dict[Path, Any]
    arguments: Arguments | None = None  # of the reference
    attributes: dict[str, Any] = field(default_factory=dict)  # its counters and settings
    children: Counter[str] = field(default_factory=Counter)  # the paired ones that it called
    results: Any = None  # with a Like for each tensor
    sample: Tensor | None = None
    ranks: bool = False  # its own code takes a top-k


def _without_values(y: Any) -> Any:
    if isinstance(y, Tensor):
        return Like(y.dtype, y.device)
    return None if is_stateful(y) else y


def sample_of(results: Any) -> Tensor | None:
    """Of the first output of floats."""
    y = next((y for y in tensors_in(results).values() if y.is_floating_point() and y.numel()), None)
    if y is None:
        return None
    places = torch.arange(min(SAMPLED, y.numel()), device="cpu") * 2654435761 % y.numel()
    return y.detach().reshape(-1)[places.to(y.device)].cpu().float()


class Rehearsal:
    def __init__(self, modules: Mapping[str, nn.Module], tested: "Rehearsal | None" = None) -> None:
        """`modules` has the paired ones, by their paths in the tested model. The reference's
        rehearsal is given that of the `tested` one."""
        self.modules, self.tested = modules, tested
        self.calls: dict[str, list[Rehearsed]] = defaultdict(list)
        self.open: list[Rehearsed] = []
        self.rankings = Rankings()

    def call(self, path: str, number: int) -> Rehearsed | None:
        """The nearest, if this model made fewer calls."""
        calls = self.calls.get(path)
        return calls[min(number, len(calls) - 1)] if calls else None

    def _own_arguments(self, path: str, arguments: Arguments) -> Arguments:
        assert self.tested
        other = self.tested.call(path, len(self.calls[path]))

        def keep(name: Path, x: Any) -> Any:
            if other and kind_of(x) and other.kinds.get(name) == kind_of(x):
                return Like(x.dtype, x.device)
            if other and is_stateful(x) and other.kinds.get(name) is type(x):
                return Like()
            return x if isinstance(x, Tensor) else with_tensors(x, Tensor.clone)

        return arguments.replace(keep)

    def _watched(self, path: str, real: Call, /, *args: Any, **kwargs: Any) -> Any:
        module = self.modules[path]
        arguments = Arguments(module, args, kwargs)
        call = Rehearsed(arguments.kinds())
        if self.tested:
            call.arguments = self._own_arguments(path, arguments)
            call.attributes = {
                k: x for k, x in vars(module).items() if isinstance(x, ATOMS) and k[0] != "_"
            }
        if self.open:
            self.open[-1].children[path] += 1
            self.open[-1].ranks |= bool(self.rankings.made)
        self.rankings.made.clear()
        self.calls[path].append(call)
        self.open.append(call)
        results = real(*args, **kwargs)
        self.open.pop()
        call.ranks |= bool(self.rankings.made)
        self.rankings.made.clear()
        if self.tested:
            call.sample = sample_of(results)
            call.results = map_leaves(_without_values, results, is_leaf)
        return results

    def run(self, model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Rehearsal":
        with ExitStack() as undo, torch.no_grad():
            undo.enter_context(ModuleState(model.modules()))
            undo.enter_context(RandomState())
            for path, module in self.modules.items():
                undo.enter_context(standing_in(module, partial(self._watched, path)))
            if self.tested:
                undo.enter_context(self.rankings)
            args, kwargs = Arguments(model, args, kwargs).frozen().tree
            model(*args, **kwargs)
        return self
